"""Each term of L_anchor, worked out in numpy from what the encoder's networks give."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cosine
from scipy.special import huber

from motiontune.editing.anchors import AnchorEncoder, patch_views


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    return AnchorEncoder(3).double().requires_grad_(False)


def posterior(encoder, compressed):
    return encoder.posterior(encoder.embedding(patch_views(compressed)))


def test_the_posterior_reads_later_steps_and_the_prior_does_not(encoder):
    for network, width, looks_ahead in (encoder.posterior, 96, True), (encoder.prior, 16, False):
        steps = torch.randn(1, 1, 4, width).double()
        changed = torch.cat([steps[:, :, :-1], -steps[:, :, -1:]], dim=2)
        first, second = (network(each).mean[:, :, :-1] for each in (steps, changed))
        assert torch.equal(first, second) != looks_ahead


def test_the_anchor_is_the_posteriors_mean_over_both_views(encoder):
    clip = torch.randn(2, 5, 4, 4, 3).double()
    black, white = posterior(encoder, clip).mean
    torch.testing.assert_close(encoder(clip), (black + white) / 2)


def test_each_term_equals_its_formula(encoder):
    clip, partner, *controls = 3 * torch.randn(5, 2, 5, 4, 4, 3).double()
    noise = torch.randn(2, 2, 5, 16).double()
    found = encoder.losses(clip, partner, torch.stack(controls), noise)

    q, partners = posterior(encoder, clip), posterior(encoder, partner).mean
    drawn = q.mean + q.stddev * noise
    p = encoder.prior(torch.cat([0 * drawn[:, :, :1], drawn[:, :, :-1]], dim=2))
    q, p = (SimpleNamespace(mean=x.mean.numpy(), sd=x.stddev.numpy()) for x in (q, p))
    kl = np.log(p.sd / q.sd) + (q.sd**2 + (q.mean - p.mean) ** 2) / (2 * p.sd**2) - 0.5

    def apart(other, sample):
        return cosine(encoder(clip)[sample].flatten(), encoder(other)[sample].flatten())

    hinges = [max(0, 0.4 + apart(partner, n) - apart(c, n)) for c in controls for n in range(2)]
    misses = encoder.decoder(drawn) - patch_views(partner).mean(0)
    expected = {
        "observation": huber(1, misses.numpy()).mean(),
        "view": np.mean([(q.mean[view] - partners[1 - view].numpy()) ** 2 for view in range(2)]),
        "kl": kl.mean(),
        "temporal": np.mean([(q.mean[:, :, t + 1] - q.mean[:, :, t]) ** 2 for t in range(4)]),
        "order": np.mean(hinges),
    }
    assert {name: getattr(found, name).item() for name in expected} == pytest.approx(expected)
