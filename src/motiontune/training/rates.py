"""How the learning rate changes over a run whose length is known."""

_RISE = 20
_FALL = 0.7


def rise_and_fall(step: int, steps: int) -> float:
    """A short rise, a plateau at 1, then a straight line to zero over the last 70% of the steps."""
    return min(step / _RISE, 1, (steps + 1 - step) / (_FALL * steps))
