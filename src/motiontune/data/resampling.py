"""Picking frames by timestamp: motion keeps its speed, and no frame is shown twice."""

from bisect import bisect_left
from collections.abc import Sequence

SAME_RATE = 0.02
"""Rates this close, such as 23.976 and 24, are one rate."""
_TOLERANCE = 0.9
"""How far a frame may lie from its tick, in ticks. A whole tick is a dropped frame."""


def sampling_rate(clip_fps: float, model_fps: float) -> float:
    """The model's rate if the clip is faster, and else the clip's own."""
    return model_fps if clip_fps > model_fps * (1 + SAME_RATE) else clip_fps


def resample(times: Sequence[float], shot: range, rate: float) -> list[list[int]]:
    """Runs of frames from `shot` that play evenly at `rate`.

    Each tick of a clock takes the nearest frame not yet taken. Where no frame is near enough, the
    run ends, and the clock starts again at the next frame.
    """
    runs = [[shot.start]]
    while (following := runs[-1][-1] + 1) < shot.stop:
        run = runs[-1]
        tick = times[run[0]] + len(run) / rate
        after = bisect_left(times, tick, following, shot.stop - 1)
        nearest = min(
            max(after - 1, following), after, key=lambda i: round(abs(times[i] - tick), 6)
        )
        lag = tick - times[nearest]
        if nearest == shot.stop - 1 and lag > (times[nearest] - times[nearest - 1]) / 2 - 1e-6:
            break  # The shot is over before this tick.
        if abs(lag) > _TOLERANCE / rate:
            runs.append([nearest])
        else:
            run.append(nearest)
    return runs
