import math

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from motiontune.editing.anchors import AnchorEncoder, AnchorLosses, dynamic_features, patch_views
from motiontune.editing.losses import action_loss, appearance, preservation_loss
from motiontune.simulator.clips import draw_pair


def test_the_action_loss_has_the_papers_form_and_detaches_its_references():
    similarities = [0.6, 0.5, -0.2, 0.1]
    references = torch.tensor([[[s, math.sqrt(1 - s * s)] for s in similarities]]).requires_grad_()
    predicted = torch.tensor([[1.0, 0.0]], requires_grad=True)
    loss = action_loss(predicted, references)
    chance = math.exp(6) / sum(math.exp(10 * s) for s in similarities)
    assert loss.item() == pytest.approx(1 - 0.6 - 0.1 * math.log(chance))
    loss.backward()
    assert references.grad is None


def test_preservation_is_a_chamfer_distance_plus_the_gap_in_colour_statistics():
    frames = np.random.default_rng(0).random((2, 5, 3, 16, 16))
    patches = frames.reshape(2, 5, 3, 8, 2, 8, 2).transpose(0, 1, 3, 5, 2, 4, 6).reshape(2, -1, 12)
    apart = cdist(*patches, "sqeuclidean")
    colours = frames.transpose(0, 2, 1, 3, 4).reshape(2, 3, -1)
    first, second = (np.append(each.mean(1), np.cov(each)) for each in colours)
    wanted = apart.min(0).mean() + apart.min(1).mean() + np.abs(first - second).sum()
    assert preservation_loss(*torch.tensor(frames)[:, None]).item() == pytest.approx(wanted)


def test_preservation_minds_another_look_far_more_than_another_action():
    pairs = [draw_pair(5, index) for index in range(8)]
    source, target, demo = (
        appearance(torch.tensor(np.stack([getattr(pair, role).frames for pair in pairs])))
        for role in ("source", "target", "demo")
    )
    assert (preservation_loss(demo, source) > 3 * preservation_loss(target, source)).all()


def test_preservation_has_a_finite_gradient_where_nothing_differs():
    video = torch.tensor(draw_pair(5, 0).source.frames[None]).float().requires_grad_()
    preservation_loss(appearance(video), appearance(video.detach())).backward()
    assert video.grad.isfinite().all()


def test_dynamic_features_hold_signed_changes_and_their_size():
    series = torch.tensor([6.0, 3.0, 6.0]).view(1, 3, 1, 1, 1)
    assert dynamic_features(series).view(3, 3).tolist() == [[1, 0, 0], [-2, -3, 3], [1, 3, 3]]


def test_each_patch_is_in_exactly_one_view_and_its_neighbours_in_the_other():
    for row, column in np.ndindex(4, 4):
        compressed = torch.zeros(1, 8, 4, 4, 1)
        compressed[0, 3, row, column] = 1
        seen = patch_views(compressed).flatten(1).any(1)
        assert seen.tolist() == [(row + column) % 2 == 0, (row + column) % 2 == 1]


def test_the_posterior_looks_both_ways_and_the_prior_only_back():
    torch.manual_seed(0)
    encoder, clip = AnchorEncoder(3), torch.randn(1, 8, 4, 4, 3)
    later = torch.cat([clip[:, :-1], -clip[:, -1:]], 1)
    assert not torch.equal(encoder(clip)[:, 3], encoder(later)[:, 3])

    histories = []
    encoder.prior.register_forward_pre_hook(lambda _, inputs: histories.append(inputs[0]))
    encoder.losses(clip, clip, clip[None], torch.zeros(2, 1, 8, 16))
    [history] = histories
    assert not history[:, :, 0].any()
    torch.testing.assert_close(history[:, :, 1:].mean(0), encoder(clip)[:, :-1])


def test_the_order_term_is_highest_when_a_control_looks_like_the_clip():
    torch.manual_seed(0)
    encoder, clip, noise = AnchorEncoder(3), torch.randn(4, 8, 4, 4, 3), torch.zeros(2, 4, 8, 16)
    same, other = (encoder.losses(clip, clip, each[None], noise) for each in (clip, -9 * clip))
    assert same.order.item() == pytest.approx(0.4, abs=1e-5)
    assert other.order < same.order


def test_every_term_counts_in_the_anchor_loss():
    weights = [AnchorLosses(*row).total.item() for row in torch.eye(5)]
    assert weights == pytest.approx([1, 0.5, 0.01, 0.01, 0.5])
