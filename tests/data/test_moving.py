import numpy as np
import pytest

from motiontune.data.moving import moving_cells
from motiontune.geometry import Geometry
from motiontune.simulator.lessons import Lesson

GEOMETRY = Geometry()


def filmed(frames, grain=0, flicker=0):
    random = np.random.default_rng(0)
    gains = 1 + flicker * random.uniform(-1, 1, (len(frames), 1, 1, 1))
    return (gains * frames + random.normal(0, grain, frames.shape)).clip(0, 255).astype(np.uint8)


def block_shares(clip):
    """The share of each cell that the simulator's block covers, in any frame of a latent frame."""
    mask = clip.shot.mask() > 0
    groups = [mask[0], *mask[1:].reshape(4, 4, 64, 64).any(axis=1)]
    return np.reshape(groups, (5, 8, 8, 8, 8)).mean(axis=(2, 4))


@pytest.mark.parametrize(("grain", "flicker"), [(0, 0), (3, 0.25)])
@pytest.mark.parametrize("seed", range(3))
def test_the_cells_that_move_are_those_that_the_block_covers(seed, grain, flicker):
    clip = Lesson("bounce").draw(seed, 0)
    found, truth = moving_cells(filmed(clip.frames, grain, flicker), GEOMETRY), block_shares(clip)
    assert found[truth > 0.25].min() == 1
    assert found[truth == 0].mean() < 0.05


def test_a_faint_subject_moves_too():
    clip = Lesson("bounce").draw(0, 0)
    faint = (120 + 20 * (clip.shot.mask() > 0)[..., None].repeat(3, -1)).astype(np.uint8)
    assert moving_cells(faint, GEOMETRY)[block_shares(clip) > 0.25].min() == 1


@pytest.mark.parametrize("frames", [1, 5, 17])
@pytest.mark.parametrize("stride", [8, 16])
def test_nothing_moves_in_a_picture_or_a_still_clip(frames, stride):
    still = filmed(Lesson("bounce").draw(0, 0).frames[[0] * frames, :32], grain=1.5, flicker=0.1)
    found = moving_cells(still, Geometry(space_stride=stride))
    assert found.shape == (1 + frames // 4, 32 // stride, 64 // stride) and found.mean() < 0.005
