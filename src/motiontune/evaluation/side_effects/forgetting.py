"""Forgetting: how much a fine-tune changes the motion of prompts that it was not trained on.

    change = ‖m_tuned − m_base‖ / √(‖m_tuned‖² + ‖m_base‖²)

A video's movement m says how much moves in each direction at each time, but not where or what. The
change is 0 for the same motion, and 1 if the two share no direction or only one of them moves.
"""

from itertools import pairwise

import cv2
import numpy as np

from motiontune.evaluation.comparison.statistics import Values
from motiontune.video.display import Pixels

LIMIT = 0.25
"""A mean change above this is flagged."""
FRAMES = 17
"""How many evenly spaced frames of a video are looked at."""

_SIDE = 96
_SPANS = 4
_ANGLES = np.arange(8) * np.pi / 4
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_STILL = 0.005
"""Grain gives a still video up to about this ‖m‖. It is added to the divisor, so does not count."""


def movement(frames: Pixels) -> Values:
    """`(spans, directions)`: the root mean square of the optical flow along each, in each span.

    The flow is in shares of the picture's side. Squaring it lets a small, fast subject count.
    """
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    small = (cv2.resize(frame, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for frame in frames)
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in small]
    energy, steps = np.zeros((_SPANS, len(_ANGLES))), len(greys) - 1
    for step, pair in enumerate(pairwise(greys)):
        flow = search.calc(*pair, None).reshape(-1, 2) / _SIDE  # type: ignore[call-overload]
        along = (flow @ _DIRECTIONS).clip(min=0)
        energy[step * _SPANS // steps] += np.square(along).mean(axis=0) * _SPANS / steps
    return np.sqrt(energy)


def change(base: Values, tuned: Values) -> float:
    """The change between two movements from one prompt and seed."""
    size = np.sqrt(np.sum(base**2 + tuned**2) + _STILL**2)
    return float(np.linalg.norm(tuned - base) / size)
