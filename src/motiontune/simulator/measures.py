"""The block's colour, motion and solidity, read from a video's pixels alone.

Videos are uint8 RGB `(T, H, W, 3)`. The block is the only strongly coloured thing in the world.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from motiontune.simulator.actions import BLOCK_HALF_WIDTH
from motiontune.simulator.appearances import COLOURS
from motiontune.simulator.motions import MOTIONS, recognise
from motiontune.simulator.shots import SIZE, pixel_grid

_CHROMA = 85
_FLOOR_TO_BLOCK = (40, 110)
_AREA = (0.4, 1.6)
_PURITY = 0.9
_PALE = 195
_LONGEST_STEP = 9.0


@dataclass(frozen=True)
class Reading:
    colour: str | None
    """None unless nine in ten of the block's pixels are nearest to one colour."""
    motion: str | None
    """None unless a block is there throughout, never jumps, and follows a motion's shape."""
    solidity: float
    """The overlap of the coloured pixels with a true block, from 0 to 1, averaged over frames."""
    path: np.ndarray
    """`(T, 2)`: the block's centre in pixels; NaN where nothing of its size is seen."""


def read_block(frames: np.ndarray, among: Collection[str] = MOTIONS) -> Reading:
    """`among` names the motions that the block's may be."""
    chroma, masks = np.ptp(frames, axis=-1), _block_masks(frames)
    scale = min(masks.shape[1:]) / SIZE[0]
    side = 2 * BLOCK_HALF_WIDTH * scale
    areas = masks.sum((1, 2))
    path = masks.reshape(len(masks), -1) @ pixel_grid(masks.shape[1:]) / areas.clip(1)[:, None]
    path[(areas < _AREA[0] * side**2) | (areas > _AREA[1] * side**2)] = np.nan
    over_floor = (path - _floor_drift(frames)) / scale
    continuous = (np.linalg.norm(np.diff(over_floor, axis=0), axis=1) < _LONGEST_STEP).all()
    cover = np.interp(chroma, _FLOOR_TO_BLOCK, (0, 1))
    return Reading(
        colour=_colour(frames[masks]),
        motion=recognise(over_floor, among) if continuous and len(frames) > 1 else None,
        solidity=float(np.mean([_solidity(*each, side) for each in zip(cover, path, strict=True)])),
        path=path,
    )


def does(frames: np.ndarray, motion: str) -> bool:
    """Whether the video shows a block doing `motion`."""
    return read_block(frames).motion == motion


def permanence(frames: np.ndarray) -> float:
    """How alike the block is in the first frame and the last, wherever it lies, from 0 to 1.

    It is Σ min / Σ max of the two patches about its centre, over pixels and colours, with the grey
    taken out of each pixel and the floor left out. It is 0 if either frame has no block.
    """
    ends = frames[[0, -1]]
    centres = read_block(ends).path
    if np.isnan(centres).any():
        return 0.0
    side = round(4 * BLOCK_HALF_WIDTH * min(ends.shape[1:3]) / SIZE[0])
    cover = np.interp(np.ptp(ends, axis=-1, keepdims=True), _FLOOR_TO_BLOCK, (0, 1))
    paints = ((ends - ends.min(axis=-1, keepdims=True)) * cover).astype(np.float32)
    first, last = (
        cv2.getRectSubPix(paint, (side, side), centre.tolist())
        for paint, centre in zip(paints, centres, strict=True)
    )
    return float(np.minimum(first, last).sum() / np.maximum(first, last).sum())


def pale_share(frames: np.ndarray) -> float:
    """The share of pixels that are paler than the floor: those of a ball, and most of a bar's."""
    return float((frames.min(axis=-1) > _PALE).mean())


def bare_floor(frame: np.ndarray, margin: int) -> np.ndarray:
    """`(H, W)`: the pixels that are more than `margin` pixels from the block."""
    around = np.ones((2 * margin + 1, 2 * margin + 1), np.uint8)
    return cv2.dilate(_block_masks(frame).astype(np.uint8), around) == 0


def floor_steps(frames: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each frame but the last, points `(N, 2)` of the floor in it, and in the next frame."""
    grid = pixel_grid(frames.shape[1:3], 7).astype(np.float32)
    columns, rows = grid.astype(int).T
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    for frame, (before, after) in zip(frames, pairwise(greys), strict=False):
        clear = bare_floor(frame, 8)[rows, columns]
        moved = cv2.calcOpticalFlowPyrLK(
            before, after, grid, grid.copy(), winSize=(9, 9), maxLevel=0
        )[0]
        yield grid[clear], moved[clear]


def _colour(pixels: np.ndarray) -> str | None:
    hues = np.array(list(COLOURS.values()))
    hues -= hues.mean(1, keepdims=True)
    hues /= np.linalg.norm(hues, axis=1, keepdims=True)
    votes = np.bincount((pixels @ hues.T).argmax(1), minlength=len(hues))
    return list(COLOURS)[votes.argmax()] if votes.max() > _PURITY * len(pixels) else None


def _block_masks(frames: np.ndarray) -> np.ndarray:
    return np.ptp(frames, axis=-1) > _CHROMA


def _floor_drift(frames: np.ndarray) -> np.ndarray:
    """`(T, 2)`: how far the floor has moved in the picture, which is the camera's doing."""
    steps = [
        np.median(after - before, axis=0) if len(before) else np.zeros(2)
        for before, after in floor_steps(frames)
    ]
    return np.cumsum([np.zeros(2), *steps], axis=0)


def _solidity(cover: np.ndarray, centre: np.ndarray, side: float) -> float:
    """Σ min / Σ max of `cover` `(H, W)` and a square about `centre`, at the square's best turn."""
    if np.isnan(centre).any():
        return 0.0
    offsets = (pixel_grid(cover.shape) - centre) @ [1, 1j]
    near = np.abs(offsets) < side
    turned = offsets[near] * np.exp(1j * np.linspace(0, np.pi / 2, 24, endpoint=False))[:, None]
    squares = (side / 2 + 0.5 - np.maximum(np.abs(turned.real), np.abs(turned.imag))).clip(0, 1)
    shared = np.minimum(squares, cover.ravel()[near]).sum(1)
    return float((shared / (squares.sum(1) + cover.sum() - shared)).max())
