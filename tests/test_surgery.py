import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from motiontune.surgery import cosine, project

seeded = settings(derandomize=True, deadline=None, max_examples=200)


@st.composite
def gradients(draw):
    """A pair at any angle, each of any scale that training meets."""
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**31)))
    primary, other = torch.randn(2, draw(st.integers(1, 300)), generator=generator)
    auxiliary = draw(st.floats(-2, 2, width=32)) * primary + other
    return auxiliary * 10 ** draw(st.integers(-9, 4)), primary * 10 ** draw(st.integers(-9, 4))


def test_only_the_auxiliary_gradient_is_projected():
    primary, auxiliary = torch.tensor([1.0, 0.0]), torch.tensor([-1.0, 1.0])
    assert (primary + project(auxiliary, primary)).tolist() == [1, 1]


@seeded
@given(gradients())
def test_the_projected_gradient_never_opposes_the_primary(pair):
    auxiliary, primary = pair
    assert project(auxiliary, primary) @ primary >= -1e-5 * auxiliary.norm() * primary.norm()


@seeded
@given(gradients())
def test_only_the_opposing_component_is_removed(pair):
    auxiliary, primary = pair
    removed = auxiliary - project(auxiliary, primary)
    expected = (
        (auxiliary.norm() * cosine(auxiliary, primary)).clamp(max=0) * primary / primary.norm()
    )
    assert (removed - expected).norm() <= 1e-5 * auxiliary.norm()


@seeded
@given(gradients())
def test_a_cap_shrinks_and_never_enlarges(pair):
    auxiliary, primary = pair
    expected = min(project(auxiliary, primary).norm(), 0.25 * primary.norm()).item()
    assert project(auxiliary, primary, 0.25).norm().item() == pytest.approx(
        expected, rel=1e-4, abs=1e-17
    )


def test_zero_gradients_give_no_nan():
    zero, other = torch.zeros(3), torch.ones(3)
    assert project(other, zero).tolist() == [1, 1, 1]
    assert project(zero, other, cap=0.25).tolist() == [0, 0, 0]
    assert cosine(zero, other) == 0


@pytest.mark.parametrize("seed", range(20))
def test_a_cap_shortens_the_projection_and_never_turns_or_lengthens_it(seed):
    torch.manual_seed(seed)
    primary, auxiliary = torch.randn(50), torch.randn(50) * 10.0 ** (seed % 5 - 2)
    free, capped = project(auxiliary, primary), project(auxiliary, primary, cap=0.25)
    torch.testing.assert_close(capped.norm(), min(free.norm(), 0.25 * primary.norm()))
    torch.testing.assert_close(capped / capped.norm(), free / free.norm())
