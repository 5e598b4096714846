"""The anchor encoder: an ordered code for what happens in a clip, apart from how it looks."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

from motiontune.perception.behaviour import centred
from motiontune.perception.readers import pool

WIDTH = 16
"""The anchor's size at each of the reader's time steps."""

_CELLS = 2
"""Views are averaged over 2 × 2 cells. One mean over the whole frame hardly sees direction."""
_HIDDEN = 96
_VIEW_WEIGHT, _KL_WEIGHT, _TEMPORAL_WEIGHT, _ORDER_WEIGHT = 0.5, 0.01, 0.01, 0.5
_ORDER_MARGIN = 0.4


def dynamic_features(compressed: Tensor) -> Tensor:
    """`(B, S, h, w, c)` centred over time, with its signed changes and their size: `(…, 3c)`."""
    changes = compressed.diff(dim=1, prepend=compressed[:, :1])
    return torch.cat([centred(compressed), changes, changes.abs()], dim=-1)


def patch_views(compressed: Tensor) -> Tensor:
    """`(2, B, S, n)`: the dynamic features on the black, then the white squares of a chessboard."""
    dynamic = dynamic_features(compressed)
    places = torch.arange(dynamic.shape[2], device=dynamic.device)
    white = (places[:, None] + places)[..., None] % 2
    return torch.stack([2 * pool(dynamic * own, _CELLS).flatten(2) for own in (1 - white, white)])


class AnchorLosses(NamedTuple):
    observation: Tensor
    view: Tensor
    kl: Tensor
    temporal: Tensor
    order: Tensor

    @property
    def total(self) -> Tensor:
        """L_anchor = λ_obs L_obs + λ_view L_view + L_reg, with λ_obs = 1."""
        regulariser = _KL_WEIGHT * self.kl + _TEMPORAL_WEIGHT * self.temporal
        return (
            self.observation + _VIEW_WEIGHT * self.view + regulariser + _ORDER_WEIGHT * self.order
        )


class AnchorEncoder(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        observed = 3 * channels * _CELLS**2
        self.embedding = nn.Sequential(nn.Linear(observed, _HIDDEN), nn.SiLU())
        self.posterior = _GaussianGru(_HIDDEN, bidirectional=True)
        self.prior = _GaussianGru(WIDTH, bidirectional=False)
        self.decoder = nn.Sequential(
            nn.Linear(WIDTH, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, observed)
        )

    def forward(self, compressed: Tensor) -> Tensor:
        """The anchor `(B, S, WIDTH)`: the posterior's means, averaged over the two views."""
        return self._posterior(patch_views(compressed)).mean.mean(0)

    def losses(
        self, clip: Tensor, partner: Tensor, controls: Tensor, noise: Tensor
    ) -> AnchorLosses:
        """One view of `clip` must agree with the other view of `partner`, and reconstruct it.

        Args:
            clip: Compressed features, `(B, S, h, w, c)`.
            partner: The same action under another appearance where there is one, or else `clip`.
            controls: `(J, B, S, h, w, c)`: the clip reversed, shuffled and repeated.
            noise: `(2, B, S, WIDTH)`, for drawing from the posterior.
        """
        own, other = patch_views(clip), patch_views(partner)
        posterior, agreeing = self._posterior(own), self._posterior(other).mean.flip(0)
        means = posterior.mean
        drawn = means + posterior.stddev * noise
        history = F.pad(drawn[:, :, :-1], (0, 0, 1, 0))

        anchor = means.mean(0).flatten(1)
        disordered = self(controls.flatten(0, 1)).unflatten(0, controls.shape[:2]).flatten(2)
        alike = F.cosine_similarity(anchor, agreeing.mean(0).flatten(1))
        unlike = F.cosine_similarity(anchor, disordered, dim=-1)
        return AnchorLosses(
            observation=F.smooth_l1_loss(self.decoder(drawn), other.mean(0).expand_as(own)),
            view=F.mse_loss(means, agreeing),
            kl=kl_divergence(posterior, self.prior(history)).mean(),
            temporal=means.diff(dim=2).square().mean(),
            order=F.relu(_ORDER_MARGIN + unlike - alike).mean(),
        )

    def _posterior(self, views: Tensor) -> Normal:
        return self.posterior(self.embedding(views))


class _GaussianGru(nn.Module):
    """From `(views, B, S, inputs)`, a Gaussian over the anchor at each step."""

    def __init__(self, inputs: int, bidirectional: bool) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, _HIDDEN, batch_first=True, bidirectional=bidirectional)
        self.head = nn.Linear(_HIDDEN * (1 + bidirectional), 2 * WIDTH)

    def forward(self, steps: Tensor) -> Normal:
        states = self.gru(steps.flatten(0, 1))[0].unflatten(0, steps.shape[:2])
        mean, spread = self.head(states).chunk(2, dim=-1)
        return Normal(mean, F.softplus(spread - 2) + 1e-3, validate_args=False)
