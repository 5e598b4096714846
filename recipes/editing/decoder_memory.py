"""The memory of a gradient through Wan's decoder at Bernini's size, counted without a device."""

import weakref

import diffusers
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from motiontune.backbone.wan.autoencoder import decode_with_gradient


class PeakBytes(TorchDispatchMode):
    """The most that the tensors made within this context hold at once. They may be on "meta"."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = {}, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for storage in (x.untyped_storage() for x in tree_leaves(result) if torch.is_tensor(x)):
            if id(storage) not in self.live:
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        self.peak = max(self.peak, sum(self.live.values()))
        return result


def main() -> None:
    with torch.device("meta"):
        vae = diffusers.AutoencoderKLWan().requires_grad_(False).to(torch.bfloat16)
        latents = torch.empty(1, 16, 21, 60, 104, requires_grad=True)
    with PeakBytes() as memory:
        pixels = decode_with_gradient(vae, latents, recompute=True)
        torch.autograd.grad(pixels.sum(), latents, retain_graph=True)
    print(f"{tuple(pixels.shape[1:4])} in bf16: {memory.peak / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
