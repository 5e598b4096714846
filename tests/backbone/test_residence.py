import pytest
import torch
from torch import nn

from motiontune.backbone.residence import Residence


# On a machine with one device, fp64 stands for another: `Tensor.to` takes either.
@pytest.mark.parametrize("place", [torch.float64, pytest.param("cuda", marks=pytest.mark.cuda)])
def test_one_model_is_on_the_device_at_a_time_and_a_later_lora_never_moves(place):
    def is_there(tensor):
        return tensor.is_cuda or tensor.dtype == torch.float64

    models = [nn.Linear(3, 3).requires_grad_(False) for _ in range(2)]
    for model in models:
        model.register_buffer("positions", torch.randn(3))
    weights = [model.weight.clone() for model in models]
    residence = Residence(models, place)
    models[0].lora = nn.Parameter(torch.ones(3).to(place))
    for index in (0, 1, 1, 0):
        present, absent = residence.bring(index), models[1 - index]
        assert is_there(present.weight) and is_there(present.positions) and is_there(models[0].lora)
        assert not is_there(absent.weight) and not is_there(absent.positions)
        assert torch.equal(present.weight.cpu().float(), weights[index])
