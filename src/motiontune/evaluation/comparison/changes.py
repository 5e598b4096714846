"""An effect as a percentage of the control's value, for sentences and tables."""

import math


def relative(effect: float, log_ratio: bool, control_mean: float) -> float | None:
    """exp(effect) − 1 for a log ratio, and effect / control's mean for a difference.

    The control's mean is treated as exact. If it is not positive, a difference gives None.
    """
    if log_ratio:
        return math.expm1(min(effect, 20))
    return effect / control_mean if control_mean > 0 else None


def spelled(effect: float, log_ratio: bool, control_mean: float = 0, decimals: int = 0) -> str:
    """Such as "−4.1%". Two significant digits are kept, so a small change never shows as 0%."""
    share = relative(effect, log_ratio, control_mean)
    if share is None:
        text = f"{effect:+.3g}"
    elif abs(share) >= 0.1:
        text = f"{round(100 * share, decimals):+,.15g}%"
    else:
        text = f"{100 * share:+.{2 + decimals}g}%" if share else "0%"
    return text.replace("-", "−")
