"""Frozen models that take turns on a device, so that it need hold only one."""

from collections.abc import Sequence

import torch

from motiontune.backbone.forward import Transformer


class Residence:
    """Only what the models hold now will move: a LoRA that is put on them later stays where it is.

    Frozen weights never change, so a model leaves by falling back on its copy in main memory.
    """

    def __init__(self, models: Sequence[Transformer], device: torch.device) -> None:
        self.models, self._device = models, device
        self._copies = [
            (index, tensor, tensor.data)
            for index, model in enumerate(models)
            for tensor in (*model.parameters(), *model.buffers())
        ]
        self._present: int | None = None

    def bring(self, index: int) -> Transformer:
        """That model, on the device in the place of any other."""
        if index != self._present:
            self._present = None  # in case the device runs out of memory half-way
            for _, tensor, copy in self._copies:
                tensor.data = copy
            for owner, tensor, copy in self._copies:
                if owner == index:
                    tensor.data = copy.to(self._device)
            self._present = index
            if len(self.models) == 1:  # it never leaves
                self._copies = []
        return self.models[index]
