"""Metrics for the simulated world only: the block's shape, permanence and motion, from pixels.

A video's prompt is the `.txt` file of the same name, which `world` and `compare` both write.
"""

from pathlib import Path

import numpy as np

from motiontune.evaluation.metrics.interface import Reader, Resources, VideoMetric
from motiontune.evaluation.prompts import prompt_beside
from motiontune.files.cache import Arrays
from motiontune.simulator.motions import MOTIONS
from motiontune.video import Video


def prompted_motion(prompt: str) -> str | None:
    """The motion of fixed shape that a prompt names. "slides up-left" is not taken for "up"."""
    words = {name: m.words.format(s="s") for name, m in MOTIONS.items() if m.shape is not None}
    named = [name for name in words if f"block {words[name]}" in prompt]
    return max(named, key=lambda name: len(words[name]), default=None)


def _reader(_: Resources) -> Reader:
    from motiontune.simulator.actions import EXTRAS  # It imports MuJoCo.
    from motiontune.simulator.measures import pale_share, permanence, read_block

    def read(video: Video, path: Path) -> Arrays:
        prompt = prompt_beside(path)
        block, wanted = read_block(video.frames), prompted_motion(prompt)
        barred = EXTRAS["bar"] in prompt
        values = {
            "solidity": block.solidity,
            "permanence": permanence(video.frames) if barred else None,
            "bar": pale_share(video.frames) if barred else None,
            "following": block.motion == wanted if wanted else None,
        }
        return {name: np.array(value, np.float64) for name, value in values.items()}

    return Reader(None, read)  # It is not cached, since the cache's key would omit the prompt.


def _metric(quantity: str, about: str) -> VideoMetric:
    return VideoMetric(
        name=f"world_{quantity}",
        about=about,
        family="world",
        reader=_reader,
        value=lambda reading: reading[quantity].item(),
        better="higher",
        defined_on_blank=True,
    )


METRICS = [
    _metric("solidity", "Overlap of the world's block with a true square."),
    _metric("permanence", "Likeness of the world's block after it passes under a bar to before."),
    _metric("bar", "Share of the picture that is as pale as the bar that the prompt names."),
    _metric("following", "Whether the world's block does the motion that its prompt names."),
]
