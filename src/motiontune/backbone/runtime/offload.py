"""Which frozen weights are on the device: one model's at a time, less its offloaded blocks'."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from motiontune.backbone.runtime.stored_weights import stored_layers
from motiontune.backbone.wan.forward import Transformer


class WeightOffloader:
    """Only what the models hold now will move: a LoRA that is put on them later stays where it is.

    Frozen weights never change, so a model leaves by falling back on its copy in main memory.
    """

    def __init__(self, models: Sequence[Transformer], device: torch.device) -> None:
        self.models, self._device = models, device
        self._tensors = [[*model.parameters(), *model.buffers()] for model in models]
        self._copies: dict[Tensor, Tensor] = {}
        """Of the tensors on the device, in main memory. A lone model keeps none."""
        self._placed: set[Tensor] = set()
        self._offloaded: set[Tensor] = set()
        self._present: int | None = None

    def bring(self, index: int) -> Transformer:
        """That model, on the device in the place of any other."""
        if index != self._present:
            self._place([each for each in self._tensors[index] if each not in self._offloaded])
            if self._device.type == "cuda":  # pinned memory is copied sooner, and with no wait
                for weight in self._offloaded:
                    weight.data = weight.data.pin_memory()
            self._present = index
        return self.models[index]

    def rest(self) -> None:
        """Leave the device to something else, until the next `bring`."""
        self._place([])

    def offload(self, blocks: int) -> None:
        """From the next `bring`, the first `blocks` blocks' linear weights stay in main memory."""
        self._offloaded, self._present = set(), None
        for model in self.models:
            for index, block in enumerate(model.blocks):
                for layer in stored_layers(block):
                    layer.offloaded = index < blocks
                    if layer.offloaded:
                        self._offloaded.add(layer.weight)

    def fit_within(self, spare: int) -> None:
        """Offload the fewest blocks that let a model take at most `spare` more bytes than now."""
        blocks = self.models[0].blocks
        excess = sum(each.nbytes for each in self._tensors[0]) - spare
        excess -= sum(each.nbytes for each in self._placed)
        block_bytes = sum(layer.weight.nbytes for layer in stored_layers(blocks[0]))
        self.offload(math.ceil(excess / block_bytes))

    def _place(self, wanted: Sequence[Tensor]) -> None:
        self._present = None  # in case the device runs out of memory half-way
        for tensor in self._placed - set(wanted):
            tensor.data = self._copies.pop(tensor) if tensor in self._copies else tensor.data.cpu()
            self._placed.remove(tensor)
        for tensor in wanted:
            if tensor not in self._placed:
                if len(self.models) > 1:
                    self._copies[tensor] = tensor.data
                tensor.data = tensor.data.to(self._device)
                self._placed.add(tensor)
