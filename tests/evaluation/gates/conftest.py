import numpy as np
import pytest


@pytest.fixture
def late_edit():
    """The source's whole event at double speed, and then the target's."""

    def make(source, target):
        return np.concatenate([source[:-1:2], target[::2]])

    return make


@pytest.fixture
def blend():
    def make(source, target, share=0.5):
        return (share * source + (1 - share) * target).round().astype(np.uint8)

    return make
