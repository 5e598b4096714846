"""The three action gates. A path is the block's `(T,)` positions x + iy, in a 64-pixel view."""

import numpy as np

from motiontune.evaluation.gates.sighting import BLOCK_WIDTH, Sighting
from motiontune.evaluation.gates.verdict import ACTION, Gate
from motiontune.simulator.motions import FRAMES, MOTIONS, Motion, recognise

NEAR = BLOCK_WIDTH / 4
"""4 pixels. Blocks this far apart, in any direction, still share half of their union."""
ON_TIME = 2.0
"""In frames of a 17-frame clip. It is half of the four frames that one latent frame holds."""

_UNDER_WAY = BLOCK_WIDTH / 2
_JUMP = 9.0
"""In pixels per frame of a 17-frame clip. The fastest simulated motion moves 4.5."""
_MOMENTS = np.linspace(0, FRAMES - 1, 4 * (FRAMES - 1) + 1)
_MARGIN, _ONSET, _ORDER = ACTION


def against_reference(
    output: np.ndarray, source: np.ndarray, reference: np.ndarray
) -> tuple[Gate, Gate, Gate]:
    """Whether the block takes the reference's route, at its time, and in its order.

    Margin: neither route strays more than `NEAR` from the other, and the output is nearer the
    reference than the source, unless those two are themselves that near.
    Onset: the block sets off the reference's way, and sets off and arrives within `ON_TIME` of it.
    Order: it never jumps, and its Fréchet distance is within `NEAR`, wherever the route lies.
    """
    ours, old, new = map(_in_phase, (output, source, reference))
    apart = np.abs(ours[:, None] - new)
    stray = max(apart.min(0).max(), apart.min(1).max())
    margin = float(np.abs(ours - old).mean() - np.abs(ours - new).mean())
    changed = margin > 0 or np.abs(old - new).mean() <= NEAR
    reason = (
        f"The block strays {stray:.1f} px from the reference's route (limit {NEAR:g}), and is "
        f"{abs(margin):.1f} px nearer the {'reference' if margin > 0 else 'source'}."
    )
    gap = _frechet(ours - _middle(ours), new - _middle(new))
    in_order = f"Taken in order, the routes differ by {gap:.1f} px (limit {NEAR:g})."
    return (
        Gate(_MARGIN, bool(stray <= NEAR and changed), reason, margin),
        _same_onset(ours, new),
        _jumps(output) or Gate(_ORDER, gap <= NEAR, in_order, -gap),
    )


def against_motion(output: Sighting, name: str) -> tuple[Gate, Gate, Gate]:
    """Whether the block does a named motion, wherever and at whatever pace the world allows.

    Margin: its path is recognised as that motion. Any long path with no name counts as wandering.
    Onset: it sets off the motion's way, at most a frame later than any simulated clip does.
    Order: it never jumps, and does not do the motion backwards.
    """
    motion, seen, ours = MOTIONS[name], output.block.motion, _in_phase(output.path)
    if motion.shape is None and seen is None and not _jumps(output.path):
        seen = name if np.abs(np.diff(ours)).sum() > motion.length[0] * 2 / 3 else None
    does = MOTIONS[seen].words.format(s="s") if seen else "follows no named motion"
    backwards = seen != name and recognise(output.block.path[::-1]) == name
    in_order = "The block does it backwards." if backwards else "No jump, and nothing backwards."
    return (
        Gate(_MARGIN, seen == name, f"The block {does}."),
        _named_onset(ours, motion),
        _jumps(output.path) or Gate(_ORDER, not backwards, in_order),
    )


def headings(path: np.ndarray) -> np.ndarray:
    """`(T,)`: the unit direction of travel at each frame or the nearest moving one; 0 if none."""
    frames = np.arange(len(path))
    steps = path[np.minimum(frames + 2, len(path) - 1)] - path[np.maximum(frames - 2, 0)]
    moving = np.flatnonzero(np.abs(steps) > NEAR * (FRAMES - 1) / max(len(path) - 1, FRAMES - 1))
    if not moving.size:
        return np.zeros_like(path)
    nearest = steps[moving[np.abs(frames[:, None] - moving).argmin(1)]]
    return nearest / np.abs(nearest)


def _same_onset(ours: np.ndarray, new: np.ndarray) -> Gate:
    start, wanted = _setting_off(ours), _setting_off(new)
    if start is None or wanted is None or abs(start[1] - wanted[1]) > NEAR:
        return _way(start is not None, wanted is not None)
    lags = [start[0] - wanted[0]]
    end, wanted_end = _setting_off(ours[::-1]), _setting_off(new[::-1])
    if end and wanted_end:
        lags.append(wanted_end[0] - end[0])
    lag = max(lags, key=abs)
    reason = f"The block is {abs(lag):.1f} frames {'late' if lag > 0 else 'early'} at most"
    return Gate(_ONSET, abs(lag) <= ON_TIME, f"{reason} (limit {ON_TIME:g}).", -abs(lag))


def _named_onset(ours: np.ndarray, motion: Motion) -> Gate:
    start, moves = _setting_off(ours), motion.length[0] > 0
    if start is None or not moves:
        return _way(start is not None, moves)
    latest = FRAMES - motion.least_frames * (1 - _UNDER_WAY / motion.length[0])
    if motion.shape is None:
        latest = FRAMES / 2  # A wandering block may turn on the spot before it leaves.
    else:
        scale = np.mean(motion.length) / np.abs(np.diff(motion.shape)).sum()
        wanted = _setting_off(_in_phase(motion.shape * scale))
        if wanted is None or abs(start[1] - wanted[1]) > NEAR:
            return _way(moves=True, should=True)
    reason = f"The block is under way at frame {start[0]:.1f} (limit {latest:.1f})."
    return Gate(_ONSET, start[0] <= latest, reason)


def _way(moves: bool, should: bool) -> Gate:
    """The onset gate, when the block or its reference rests, or they set off different ways."""
    reasons = {
        (False, False): "The block rests, as it should.",
        (False, True): "The block never sets off.",
        (True, False): "The block sets off, and should rest.",
        (True, True): "The block first sets off another way.",
    }
    return Gate(_ONSET, not (moves or should), reasons[moves, should])


def _setting_off(path: np.ndarray) -> tuple[float, complex] | None:
    """When the block first gets half its width from its start, and its displacement then."""
    gone = path - path[0]
    away = np.flatnonzero(np.abs(gone) > _UNDER_WAY)
    if not away.size:
        return None
    return float(_MOMENTS[away[0]]), gone[away[0]] / abs(gone[away[0]]) * _UNDER_WAY


def _jumps(path: np.ndarray) -> Gate | None:
    steps = np.abs(np.diff(path)) * min(1, (len(path) - 1) / (FRAMES - 1))
    if steps.max(initial=0) < _JUMP:
        return None
    return Gate(_ORDER, False, f"The block jumps at frame {steps.argmax() + 1}.")


def _in_phase(path: np.ndarray) -> np.ndarray:
    """A path of any length, resampled at `_MOMENTS`."""
    return np.interp(_MOMENTS, np.linspace(0, FRAMES - 1, len(path)), path)


def _middle(path: np.ndarray) -> complex:
    return complex(path.real.min() + path.real.max(), path.imag.min() + path.imag.max()) / 2


def _frechet(first: np.ndarray, second: np.ndarray) -> float:
    """The discrete Fréchet distance: the largest gap when both paths are followed in order."""
    row = [0.0] + [np.inf] * len(second)
    for distances in np.abs(first[:, None] - second).tolist():
        above, row = row, [np.inf]
        for j, distance in enumerate(distances):
            row.append(max(distance, min(above[j], above[j + 1], row[j])))
    return row[-1]
