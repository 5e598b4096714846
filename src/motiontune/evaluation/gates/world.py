"""The gates for videos of the simulated world, measured from their pixels alone.

Each limit comes from the world's own dimensions, and was checked on simulated clips. Lengths are in
pixels of a 64-pixel view. Videos are uint8 RGB `(T, H, W, 3)`, of any length and size.
"""

import numpy as np

from motiontune.backbone.wan.pretrained import BUILTIN
from motiontune.evaluation.gates.paths import NEAR, against_motion, against_reference, headings
from motiontune.evaluation.gates.sighting import BLOCK_WIDTH, PUCK_RADIUS, Sighting
from motiontune.evaluation.gates.verdict import Gate, Gates, unjudged_action
from motiontune.geometry import evenly_spaced
from motiontune.progress import counted
from motiontune.settings import choose
from motiontune.simulator.motions import MOTIONS

_CONTACT = BLOCK_WIDTH / 2 + PUCK_RADIUS
_BEHIND = np.pi / 4
_KEPT = 0.8
_SAME_PATTERN = 0.7
_SAME_TINT = 10.0


def world_gates(
    output: np.ndarray,
    source: np.ndarray,
    *,
    reference: np.ndarray | None = None,
    motion: str | None = None,
) -> Gates:
    """Judge an edit of `source`.

    Args:
        output: The edit.
        source: The clip whose block, pucks and floor must be kept.
        reference: The exact target, or a demonstration. The block must follow the same path.
        motion: A key of `MOTIONS`, which the block must do if there is no reference.
    """
    ours, old = Sighting.of(output), Sighting.of(source)
    new = None if reference is None else Sighting.of(reference)
    return Gates(
        *_action(ours, old, new, motion),
        _instances(ours, old),
        _interaction(ours, old),
        _subject(ours, old),
    )


def is_world(frames: np.ndarray) -> bool:
    """Whether nearly every frame is grey except for one block, in one of the world's colours."""
    seen = Sighting.of(frames)
    return bool(seen.one_block.mean() > 0.9 and seen.block.colour and seen.block.solidity > 0.5)


def in_world(model: str, frames: np.ndarray) -> bool:
    """Whether `model` is the built-in one, and the clip shows the simulated world.

    The pixels alone cannot tell: a real red box on a grey table looks like the world's block.
    """
    return model == BUILTIN and is_world(frames)


def _action(
    ours: Sighting, old: Sighting, new: Sighting | None, motion: str | None
) -> tuple[Gate, Gate, Gate]:
    for role, seen in (("edit", ours), ("source", old), ("reference", new)):
        if seen and np.isnan(seen.path).any():
            return unjudged_action(f"The {role} has no single block to follow throughout.")
    if new:
        return against_reference(ours.path, old.path, new.path)
    if motion is None:
        return unjudged_action("There is no reference, and no motion of the world is named.")
    return against_motion(ours, choose("motion", motion, MOTIONS))


def _instances(ours: Sighting, old: Sighting) -> Gate:
    """Every frame must have one block and the source's pucks, and most must keep its ball or bar.

    A puck may be unseen only while its place behind the block is at the picture's edge or past it.
    """
    name, wanted = "same instances", old.puck_count
    if not ours.one_block.all():
        return Gate(name, False, f"Frame {ours.one_block.argmin()} has no block, or more than one.")
    if old.light_things > 1 / 4 and ours.light_things < old.light_things / 4:
        return Gate(name, False, "The source's ball or bar is gone.")
    counts = np.array([len(places) for places in ours.pucks])
    at_edge = ours.inset(ours.path - _CONTACT * headings(ours.path)) < PUCK_RADIUS / 2
    right = (counts == wanted) | (at_edge & (counts == wanted - 1))
    if not right.all():
        frame = right.argmin()
        reason = f"Frame {frame} has {_pucks(counts[frame])}, and the source {_pucks(wanted)}."
        return Gate(name, False, reason)
    return Gate(name, True, f"One block and {_pucks(wanted)} throughout.")


def _interaction(ours: Sighting, old: Sighting) -> Gate:
    """Wherever a puck is seen, it is within `NEAR` of contact, and within 45° of dead behind."""
    name = "interaction"
    if not old.puck_count:
        return Gate(
            name, True, "Nothing pushes the source's block, so there is no contact to keep."
        )
    if np.isnan(ours.path).any():
        return Gate(name, None, "The edit has no single block to follow throughout.")
    frames = np.repeat(np.arange(len(ours.path)), [len(places) for places in ours.pucks])
    if not frames.size:
        return Gate(name, False, "No puck pushes the block.")
    pushes = ours.path[frames] - np.concatenate(ours.pucks)
    gaps = np.abs(np.abs(pushes) - _CONTACT)
    if gaps.max() > NEAR:
        reason = f"The puck is {gaps.max():.1f} px from contact in frame {frames[gaps.argmax()]}"
        return Gate(name, False, f"{reason} (limit {NEAR:g}).")
    ahead = headings(ours.path)[frames]
    aside = (pushes * ahead.conj()).real < np.cos(_BEHIND) * np.abs(pushes * ahead)
    if aside.any():
        return Gate(name, False, f"The puck is not behind the block in frame {frames[aside][0]}.")
    return Gate(name, True, "The puck stays in contact, behind the block.")


def _subject(ours: Sighting, old: Sighting) -> Gate:
    """The block must keep its colour and 80% of its solidity and chroma, and the floor must stay.

    In every frame the floor's pattern correlates with the source's by 0.7, which is half of its
    variance, and each channel's mean is within 10 of 255.
    """
    name, colour = "subject", old.block.colour
    if colour is None or not old.block.solidity:
        return Gate(name, None, "The source has no block of one colour.")
    if ours.frames.shape[1:] != old.frames.shape[1:]:
        return Gate(name, False, "The edit has another shape than the source.")
    kept = min(ours.block.solidity / old.block.solidity, ours.strength / old.strength)
    pattern, tint = _floor_likeness(ours, old)
    faults = {
        f"The block is {ours.block.colour or 'of no one colour'}, not {colour}.": (
            ours.block.colour != colour
        ),
        f"The block is {kept:.0%} as solid as the source's (limit {_KEPT:.0%}).": kept < _KEPT,
        f"The floor's pattern correlates by {pattern:.2f} (limit {_SAME_PATTERN}).": (
            pattern < _SAME_PATTERN
        ),
        f"The floor's tint is off by {tint:.0f} (limit {_SAME_TINT:g}).": tint > _SAME_TINT,
    }
    reason = " ".join(fault for fault, found in faults.items() if found)
    fine = f"A solid {colour} block on the source's floor."
    return Gate(name, not reason, reason or fine, min(kept, pattern))


def _floor_likeness(ours: Sighting, old: Sighting) -> tuple[float, float]:
    """Over frames: the floors' lowest correlation, and their largest gap in a channel's mean."""
    patterns, tints = [], []
    moments = evenly_spaced(len(old.frames), len(ours.frames))
    for frame, moment in enumerate(moments):
        clear = ours.floor[frame] & old.floor[moment]
        if not clear.any():
            return 0.0, 0.0
        floors = np.stack([ours.frames[frame][clear], old.frames[moment][clear]]).astype(float)
        means = floors.mean(1, keepdims=True)
        first, second = (floors - means).mean(-1)
        patterns.append(first @ second / np.sqrt((first @ first) * (second @ second) + 1e-9))
        tints.append(np.abs(means[0] - means[1]).max())
    return float(min(patterns)), float(max(tints))


def _pucks(count: int) -> str:
    return counted(count, "puck") if count else "no puck"
