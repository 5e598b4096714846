import pytest
import torch

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.editing.editor import Editor, EditorConfig


@pytest.fixture(scope="module")
def pipeline(bernini):
    return Pipeline(open_pretrained(bernini), torch.device("cpu"))


@pytest.fixture(scope="module")
def sampling(pipeline):
    """Guided steps that start at σ = 1, 0.95, 0.88, 0.77 and 0.56."""
    return pipeline.pretrained.defaults.model_copy(update={"steps": 5, "guidance": 4})


@pytest.fixture
def frozen(pipeline):
    """The conditions of two edits by the frozen model."""
    torch.manual_seed(0)
    negative, *texts = pipeline.encode_texts(["blurred", "slide left", "make the block stay still"])
    sources = torch.randn(2, pipeline.pretrained.latent_channels, 3, 4, 6)
    return Conditions(texts, negative, sources=[sources])


@pytest.fixture
def contexts(frozen):
    return torch.randn(2, 6, 16 * frozen.sources[0].shape[1])


@pytest.fixture
def new_editor(pipeline):
    def make(gate=0.8, trained=False, anchored=True):
        reader = {"reader": "small", "reader_frames": 16, "reader_side": 64, "reader_weights": ""}
        config = EditorConfig(**reader, gate=gate, rank=4, centred=True, anchored=anchored)
        editor = Editor(config, torch.eye(48)[:, :5].contiguous(), pipeline.pretrained)
        if trained:
            for name, parameter in editor.named_parameters():
                if ".up." in name:
                    torch.nn.init.normal_(parameter)
        return editor

    return make
