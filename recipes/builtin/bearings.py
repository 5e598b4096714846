"""A second target for pretraining: where each token is, and where the block is and will be.

Wan's tokens know only their offsets from each other, and under heavy noise the flow loss gains
little from knowing more. A model this small therefore learns very slowly to start a motion in the
right place. Reading these values from a middle layer, with a head that is then discarded,
teaches it directly.
"""

import torch
from torch import Tensor

from motiontune.geometry import Geometry
from motiontune.simulator.motions import FRAMES
from motiontune.simulator.shots import SIZE, pixel_grid

_GEOMETRY = Geometry()
_GRID = _GEOMETRY.token_grid(FRAMES, SIZE)
BEARINGS = 7 + 2 * _GRID[0]


def bearings(paths: Tensor) -> Tensor:
    """`(B, F, h, w, BEARINGS)`, each of about unit size, from the block's pixels `(B, T, 2)`."""
    width, stride = _GEOMETRY.token_width, _GEOMETRY.time_stride
    padded = torch.cat([paths[:, :1].expand(-1, stride - 1, -1), paths], dim=1)
    block = padded.unflatten(1, (-1, stride)).mean(2)[:, :, None, None] / width
    place = torch.from_numpy(pixel_grid(SIZE, width)).float().view(*_GRID[1:], 2) / width
    shape = 2 * (block - block.mean(1, keepdim=True))
    values = [
        torch.linspace(-2, 2, _GRID[0])[:, None, None, None],
        place - place.mean((0, 1)),
        block - place,
        1.5 * shape,
        shape.flatten(1)[:, None, None, None] / 1.5,
    ]
    return torch.cat([value.expand(len(paths), *_GRID, -1) for value in values], dim=-1)
