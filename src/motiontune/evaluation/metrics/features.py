"""Frozen encoders as readers, for the metrics on learned features."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from motiontune.cache import Arrays
from motiontune.evaluation.metrics.interface import Reader, Resources


def encoder_reader(name: str) -> Callable[[Resources], Reader]:
    """A reader of `features`, by the class of this name in `perception.encoders`."""

    def start(resources: Resources) -> Reader:
        from motiontune.perception import encoders  # It imports torch.

        encoder: encoders.Encoder = getattr(encoders, name)(resources.weights, resources.device)
        return Reader(
            key=encoder.key,
            prepare=lambda video, _: encoder.crop(video.frames),
            finish=lambda clips: [{"features": features} for features in encoder(clips)],
            batch=encoder.batch,
        )

    return start


def stack(readings: Sequence[Arrays]) -> NDArray[np.float64]:
    """`(videos, width)`."""
    return np.array([reading["features"] for reading in readings], np.float64)
