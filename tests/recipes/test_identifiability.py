"""The parts of the identifiability experiment, each against its formula."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

RECIPE = Path(__file__).parents[2] / "recipes/editing/identifiability.py"


@pytest.fixture(scope="module")
def parts():
    return SimpleNamespace(**runpy.run_path(str(RECIPE)))


@pytest.fixture(scope="module")
def experiment(parts):
    case = parts.CASES["multiplicative"]
    return parts.Identification(case, 0), parts.draw_views(case, np.random.default_rng(0), 200)


def test_both_views_mix_one_trajectory_with_their_own_symmetric_content(experiment):
    _, views = experiment
    p, v, u = views.action.T
    places = torch.stack([p, p + v + u / 2, p + 2 * v + 2 * u], dim=1)
    mixed, contents = views.videos.chunk(2, dim=-1)
    torch.testing.assert_close(mixed, contents * places)
    assert contents.abs().min() >= 0.5 and contents.mean().abs() < 0.2
    assert abs(np.corrcoef(contents[..., 0])[0, 1]) < 0.2


def test_phi_embeds_a_gaussian_kernel_on_whitened_videos(experiment):
    objective, views = experiment
    videos = 0.5 * views.videos[0]
    features, whitened = objective.phi(videos), videos @ objective.whitening
    kernel = np.exp(-cdist(whitened, whitened, "sqeuclidean") / 2)
    np.testing.assert_allclose(features.norm(dim=1), 1, atol=1e-5)
    assert np.abs((features @ features.T).numpy() - kernel).mean() < 0.1


@torch.no_grad()
def test_j_is_agreement_plus_the_prediction_of_the_other_views_embedding(experiment):
    objective, views = experiment
    total = 0
    for video, partner in views.videos, views.videos.flip(0):
        code = objective.encode(video)
        total += 0.1 * (code - objective.encode(partner)).square().sum()
        total += (objective.predictor(code) - objective.phi(partner)).square().sum()
    torch.testing.assert_close(objective.losses(views, None).primary, total / 400)


def test_the_shear_loses_nothing(parts):
    content, place = torch.randn(2, 50).double()
    first, second = parts.shear(content, place)
    torch.testing.assert_close(second - first.sin(), content)
    torch.testing.assert_close(first - content, place)


def test_one_control_predicts_the_video_itself_and_the_other_sees_two_moments(parts):
    plain, brief = (case for name, case in parts.CASES.items() if name.startswith("control"))
    videos = torch.randn(3, 6)
    assert torch.equal(parts.Identification(plain, 0).phi(videos), videos)
    assert parts.draw_views(brief, np.random.default_rng(0), 3).videos.shape == (2, 3, 2 * 2)
