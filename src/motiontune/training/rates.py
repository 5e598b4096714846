"""How the learning rate changes over a run whose length is known."""

_FALL = 0.7


def rise_and_fall(step: int, steps: int, rise: int = 20) -> float:
    """Up to 1 in `rise` steps, a plateau, then a straight line to zero over the last 70%."""
    return min(step / rise, 1, (steps + 1 - step) / (_FALL * steps))
