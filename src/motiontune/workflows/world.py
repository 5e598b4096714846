"""`motiontune world`: simulated clips and edit pairs, with captions and exact tracks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from motiontune.errors import InputError
from motiontune.files.outputs import claim_folder
from motiontune.files.storage import read_json, write_json, write_text
from motiontune.geometry import parse_size
from motiontune.progress import bar, counted
from motiontune.settings import choose
from motiontune.simulator.motions import MOTIONS, STRAIGHT, TRAINED

FORMAT = 1
DEFAULT_CLIPS = 32
MAX_COUNT = 100_000
SIDES = range(16, 1025)


@dataclass(frozen=True)
class World:
    out: str
    clips: int
    pairs: int

    def __str__(self) -> str:
        made = [counted(n, kind) for kind, n in (("clip", self.clips), ("pair", self.pairs)) if n]
        return f"Wrote {' and '.join(made)} to {self.out}, with captions and exact tracks."


def world(
    *,
    out: str | Path,
    clips: int | None = None,
    pairs: int = 0,
    seed: int = 0,
    motions: Sequence[str] = (),
    size: str = "64x64",
) -> World:
    """Write simulated clips or edit pairs, with captions and exact tracks.

    Args:
        out: A new or empty folder. Running the command again finishes it, or adds more clips.
        clips: How many clips: by default 32, or none if pairs are asked for.
        pairs: How many edit pairs, each a source, a demonstration and the exact target.
        seed: The same seed gives the same clips.
        motions: The motions that the clips take in turn, such as left, circle or out-and-back.
            By default, what the built-in model knows, and for pairs the eight straight pushes.
        size: Height and width, as HxW.
    """
    clips = (0 if pairs else DEFAULT_CLIPS) if clips is None else clips
    if min(clips, pairs) < 0 or not 0 < clips + pairs <= MAX_COUNT:
        raise InputError(
            f"Cannot make {counted(clips, 'clip')} and {counted(pairs, 'pair')}. "
            f"Ask for 1 to {MAX_COUNT:,} in all."
        )
    if seed < 0:
        raise InputError(f"The seed cannot be {seed}. Use 0 or more.")
    names = [motions] if isinstance(motions, str) else motions
    names = [choose("motion", name, MOTIONS) for name in names]
    shape = parse_size(size)
    if not all(side in SIDES for side in shape):
        raise InputError(f"Cannot render at {size}. Use sides from {SIDES[0]} to {SIDES[-1]}.")

    from motiontune.simulator.clips import draw_clip, draw_pair, write_clip

    with (
        claim_folder(Path(out).expanduser(), "world") as folder,
        bar("Rendering", clips + pairs) as progress,
    ):
        settings = {"format": FORMAT, "seed": seed, "motions": names, "size": list(shape)}
        _record(folder, settings, clips, pairs)
        for index in range(clips):
            clip = draw_clip(seed, index, names or TRAINED, size=shape)
            write_clip(folder / f"{index:05d}.mp4", clip)
            progress.advance()
        lines = []
        for index in range(pairs):
            pair = draw_pair(seed, index, names or STRAIGHT, shape)
            paths = {role: f"{role}/{index:05d}.mp4" for role in ("source", "target", "demo")}
            for role, path in paths.items():
                write_clip(folder / path, getattr(pair, role))
            lines.append(json.dumps({**paths, "instruction": pair.instruction}) + "\n")
            progress.advance()
        if lines:
            write_text(folder / "pairs.jsonl", "".join(lines))
    return World(str(out), clips, pairs)


def _record(folder: Path, settings: dict[str, object], clips: int, pairs: int) -> None:
    """Write `world.json`, unless clips of another world would be overwritten or left behind."""
    path = folder / "world.json"
    if path.exists():
        match read_json(path):
            case {"clips": int(old_clips), "pairs": int(old_pairs), **old} if (
                old == settings and old_clips <= clips and old_pairs <= pairs
            ):
                pass
            case _:
                raise InputError(
                    f"{folder} holds a larger world, or one with other settings (see {path.name}). "
                    "Choose a new or empty folder with --out."
                )
    write_json(path, {**settings, "clips": clips, "pairs": pairs})
