import pytest
import torch

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.editing.editor import Editor, EditorConfig
from motiontune.editing.source_model import Scenes, SourceModel


@pytest.fixture(scope="module")
def model(bernini):
    """A tiny random Bernini, sampled with guidance at σ = 1, 0.95, 0.88, 0.77 and 0.56."""
    pipeline = Pipeline(open_pretrained(bernini), torch.device("cpu"))
    [negative] = pipeline.encode_texts(["blurred"])
    return SourceModel(pipeline, negative, steps=5, guidance=4)


@pytest.fixture
def scenes(model):
    torch.manual_seed(0)
    channels = model.pipeline.pretrained.latent_channels
    texts = list(model.pipeline.encode_texts(["slide left", "make the block stay still"]))
    return Scenes(torch.randn(2, channels, 3, 4, 6), torch.randn(2, 6, 16 * channels), texts)


@pytest.fixture
def new_editor(model):
    def make(gate=0.8, trained=False, anchored=True):
        reader = {"reader": "small", "reader_frames": 16, "reader_side": 64, "reader_weights": ""}
        config = EditorConfig(**reader, gate=gate, rank=4, centred=True, anchored=anchored)
        editor = Editor(config, torch.eye(48)[:, :5].contiguous(), model.pipeline.pretrained)
        if trained:
            for name, parameter in editor.named_parameters():
                if ".up." in name:
                    torch.nn.init.normal_(parameter)
        return editor

    return make
