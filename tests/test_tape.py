import pytest
import torch

from motiontune.tape import Tape


@pytest.mark.parametrize("checkpoints", range(6))
def test_two_gradients_equal_autograds_and_each_block_is_recomputed_once(checkpoints):
    torch.manual_seed(0)
    weights = [torch.randn(4, 4, requires_grad=True) for _ in range(5)]
    calls = []

    def block(x, weight):
        calls.append(weight)
        return x + (x @ weight).tanh()

    def losses(tape):
        states = [torch.ones(2, 4)]
        for weight in weights[:4]:
            # The last weight acts between blocks, as the feedback does.
            states.append(tape.run(block, states[-1], weight) * weights[4][0])
        return [states[4].square().sum(), states[2].sum()]

    tape = Tape(checkpoints)
    found = tape.gradients(losses(tape), weights)
    assert len(calls) == 4 + min(checkpoints, 4)
    for flat, loss in zip(found, losses(Tape()), strict=True):
        parts = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
        torch.testing.assert_close(flat, torch.cat([part.flatten() for part in parts]))
