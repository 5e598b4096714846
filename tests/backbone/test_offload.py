import pytest
import torch
from torch import nn

from motiontune.backbone.runtime.offload import WeightOffloader
from motiontune.backbone.runtime.stored_weights import store_blocks

BLOCK_BYTES = 4 * 16 * 16


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request, monkeypatch):
    """On a machine with one device, a tensor that has been sent to it is marked as fp64."""
    if request.param == "cpu":
        monkeypatch.setattr(torch.Tensor, "to", lambda tensor, _: tensor.double())
        monkeypatch.setattr(torch.Tensor, "cpu", torch.Tensor.float)
    return torch.device(request.param)


def is_there(tensor):
    return tensor.is_cuda or tensor.dtype == torch.float64


def random_model():
    model = nn.Module()
    model.blocks = nn.ModuleList(nn.Sequential(nn.Linear(16, 16)) for _ in range(4))
    model.register_buffer("positions", torch.randn(3))
    store_blocks(model)
    return model


def weights_there(model):
    return [is_there(layer.weight) for [layer] in model.blocks]


def test_one_model_is_on_the_device_at_a_time_and_a_later_lora_never_moves(device):
    models = [random_model() for _ in range(2)]
    weights = [model.blocks[0][0].weight.clone() for model in models]
    residence = WeightOffloader(models, device)
    models[0].lora = nn.Parameter(torch.ones(3).to(device))
    for index in (0, 1, 1, 0):
        present, absent = residence.bring(index), models[1 - index]
        assert all(weights_there(present)) and is_there(present.positions)
        assert not any(weights_there(absent)) and not is_there(absent.positions)
        assert is_there(models[0].lora)
        assert torch.equal(present.blocks[0][0].weight.cpu(), weights[index])


@pytest.mark.parametrize("experts", [1, 2])
def test_offloaded_weights_stay_behind_and_can_come_back(device, experts):
    residence = WeightOffloader([random_model() for _ in range(experts)], device)
    weight = residence.models[-1].blocks[0][0].weight.clone()
    for count in (0, 3, 1, 0):
        residence.offload(count)
        model = residence.bring(experts - 1)
        assert weights_there(model) == [False] * count + [True] * (4 - count)
        assert all(is_there(layer.bias) for [layer] in model.blocks)
    residence.rest()
    assert not any(weights_there(model))
    assert torch.equal(model.blocks[0][0].weight, weight)
    assert all(weights_there(residence.bring(experts - 1)))


@pytest.mark.parametrize(("room", "present"), [(9, 4), (2.5, 2), (0.5, 0), (-3, 0)])
def test_as_many_blocks_come_as_there_is_room_for(device, room, present):
    residence = WeightOffloader([random_model()], device)
    residence.fit_within(int(room * BLOCK_BYTES))
    assert sum(weights_there(residence.bring(0))) == present
