"""The size that a clip is trained at: near its own shape, so that little is cropped."""

from functools import cache
from math import log

from motiontune.geometry import MAX_SIDE, Size

_SHAPES = (1 / 1, 4 / 3, 16 / 9, 21 / 9)
_SAME_SHAPE = 0.07
"""Shapes whose log ratio is less than this share a bucket."""
_AREA_SLACK = 1.1
"""How far a bucket may exceed the area of --size, for which memory was planned."""
_SHORTEST_SIDE = 288
"""To save memory, no size shrinks below this. On the 5B, it leaves nine rows of tokens."""


def bucket(clip: Size, size: Size, step: int, enlarge: bool) -> Size:
    """The size with about the area of `size`, in multiples of `step`, nearest the clip's shape.

    Unless `enlarge`, neither side exceeds the clip's own, down to one step.
    """
    height, width = min(_buckets(size, step), key=lambda each: _distance(each, clip[1] / clip[0]))
    if enlarge:
        return height, width
    most_height, most_width = (max(step, side // step * step) for side in clip)
    return min(height, most_height), min(width, most_width)


def smaller_sizes(size: Size, step: int) -> list[Size]:
    """The sizes of about the same shape that may stand in for `size`, from large to small."""
    short = min(size)
    scales = (side / short for side in range(short - step, _SHORTEST_SIDE - 1, -step))
    return [(round(size[0] * s / step) * step, round(size[1] * s / step) * step) for s in scales]


@cache
def _buckets(size: Size, step: int) -> list[Size]:
    """`size` itself, and one size for each other usual shape, in landscape and portrait."""
    area = size[0] * size[1]
    sides = range(step, MAX_SIDE + 1, step)
    valid = [(h, w) for h in sides for w in sides if h <= w and h * w <= _AREA_SLACK * area]
    buckets = [size, size[::-1]]
    for shape in _SHAPES:
        best = min(valid, key=lambda s: 2 * _distance(s, shape) + abs(log(s[0] * s[1] / area)))
        if all(_distance(other, best[1] / best[0]) > _SAME_SHAPE for other in buckets):
            buckets += [best, best[::-1]]
    return buckets


def _distance(size: Size, shape: float) -> float:
    return abs(log(size[1] / size[0] / shape))
