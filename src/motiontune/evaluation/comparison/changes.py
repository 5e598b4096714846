"""An effect as a share of the control, which is how sentences and tables give it."""

import math


def relative(effect: float, log_ratio: bool, control_mean: float) -> float | None:
    """exp(effect) − 1 for a log ratio, and effect / control's mean for a difference.

    That mean is taken as known, so the ends of an interval scale alike. None unless it is positive.
    """
    if log_ratio:
        return math.expm1(min(effect, 20))
    return effect / control_mean if control_mean > 0 else None


def spelled(effect: float, log_ratio: bool, control_mean: float = 0, decimals: int = 0) -> str:
    """Such as "−4.1%", with two significant digits at least, so that no change reads as none."""
    share = relative(effect, log_ratio, control_mean)
    if share is None:
        text = f"{effect:+.3g}"
    elif abs(share) >= 0.1:
        text = f"{round(100 * share, decimals):+,.15g}%"
    else:
        text = f"{100 * share:+.{2 + decimals}g}%" if share else "0%"
    return text.replace("-", "−")
