"""Keeping one expert on the device at a time, with some of its blocks left in main memory."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from motiontune.backbone.runtime.stored_weights import stored_layers
from motiontune.backbone.wan.forward import Transformer


class WeightOffloader:
    """Moves the weights that the models have when it is created. A LoRA added later is not moved.

    Frozen weights never change, so an expert leaves the device by returning to its CPU copy.
    """

    def __init__(self, models: Sequence[Transformer], device: torch.device) -> None:
        self.models, self._device = models, device
        self._tensors = [[*model.parameters(), *model.buffers()] for model in models]
        self._copies: dict[Tensor, Tensor] = {}
        """The CPU copy of each tensor on the device. None are kept if there is only one model."""
        self._placed: set[Tensor] = set()
        self._offloaded: set[Tensor] = set()
        self._present: int | None = None

    def bring(self, index: int) -> Transformer:
        """Move that model to the device, after moving any other off it."""
        if index != self._present:
            self._place([each for each in self._tensors[index] if each not in self._offloaded])
            if self._device.type == "cuda":  # Copies from pinned memory are faster, and async.
                for weight in self._offloaded:
                    weight.data = weight.data.pin_memory()
            self._present = index
        return self.models[index]

    def rest(self) -> None:
        """Move all weights off the device, until the next `bring`."""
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
        """Offload the fewest blocks with which the device holds at most `spare` more bytes."""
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
