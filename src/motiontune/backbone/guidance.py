"""How the prompted and the unprompted velocity are combined. Tensors are `(B, C, F, H, W)`."""

from torch import Tensor
from torch.linalg import vector_norm

from motiontune.flow import clean_prediction

_LONGEST = 50.0
_PARALLEL_SHARE = 0.5


def classifier_free(prompted: Tensor, unprompted: Tensor, strength: float) -> Tensor:
    """v = v_∅ + strength · (v_c − v_∅)"""
    return unprompted + strength * (prompted - unprompted)


def projected(
    prompted: Tensor, unprompted: Tensor, strength: float, latents: Tensor, sigma: float
) -> Tensor:
    """Bernini's adaptive projected guidance, on the clean predictions x = z_σ − σ v.

    In each latent frame, D = x_c − x_∅ is clipped to a norm of 50 and split along x_c. Then

        x = x_∅ + strength · (D⊥ + 0.5 D∥)
    """
    frame = (1, 3, 4)
    difference = sigma * (unprompted.float() - prompted.float())
    difference *= (_LONGEST / vector_norm(difference, dim=frame, keepdim=True)).clamp(max=1)
    clean = clean_prediction(latents, prompted.float(), latents.new_full((1, 1), sigma))
    direction = clean / vector_norm(clean, dim=frame, keepdim=True).clamp(min=1e-12)
    parallel = (difference * direction).sum(frame, keepdim=True) * direction
    return unprompted - strength * (difference - (1 - _PARALLEL_SHARE) * parallel) / sigma
