"""The rewriter and the judge, with a real vision-language model of 256M parameters."""

from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download

from motiontune.editing.rewriting import rewrite
from motiontune.errors import InputError
from motiontune.evaluation.gates.footage import footage_gates
from motiontune.perception.language import VisionLanguageModel
from motiontune.simulator.clips import draw_pair

SMALL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def pair():
    return draw_pair(21, 0)


@pytest.fixture(scope="module")
def published():
    return Path(snapshot_download(SMALL, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


@pytest.fixture(scope="module")
def model(published, tmp_path_factory):
    """With Idefics3's processor, which treats pictures the same, and needs no torchvision."""
    folder = tmp_path_factory.mktemp("language")
    for file in published.iterdir():
        if file.name.endswith("processor_config.json"):
            (folder / file.name).write_text(file.read_text().replace("SmolVLM", "Idefics3"))
        elif file.is_file():
            (folder / file.name).symlink_to(file)
    return VisionLanguageModel(folder, CPU, frames=1)


@pytest.mark.downloads
def test_it_answers_from_the_pixels_and_again_after_it_is_freed(model, pair):
    for clip in pair.source, pair.demo:
        model.free()
        answer = model.ask("What colour is the square? Answer in one word.", [clip.frames])
        assert answer.lower().strip(".") == clip.appearance.colour


@pytest.mark.downloads
def test_it_rewrites_an_instruction_as_a_caption(model, pair):
    prompt = rewrite(pair.source.frames, "make the block slide right", model).lower()
    assert "slides right" in prompt
    assert "make" not in prompt


@pytest.mark.downloads
def test_as_judge_it_does_not_pass_an_edit_whose_objects_are_gone(
    model, pair, monkeypatch, tmp_path
):
    monkeypatch.setenv("MOTIONTUNE_WEIGHTS", str(tmp_path))
    empty = pair.target.frames.copy()
    empty[~pair.target.shot.mask("floor")] = 128
    instruction = "make the block slide right <image>"
    gates = footage_gates(empty, pair.source.frames, None, instruction, reader=None, judge=model)
    assert not gates.same_instances.passed
    assert "judge says" in gates.same_instances.reason


@pytest.mark.downloads
@pytest.mark.skipif(bool(find_spec("torchvision")), reason="torchvision is installed")
def test_without_torchvision_the_error_names_the_extra(published):
    with pytest.raises(InputError, match=r"pip install 'motiontune\[vlm\]'"):
        VisionLanguageModel(published, CPU).ask("Hello?", [])


def test_a_folder_that_holds_no_model_is_refused_at_the_first_question(tmp_path):
    model = VisionLanguageModel(tmp_path, CPU)
    model.free()
    with pytest.raises(InputError, match="image-text-to-text"):
        model.ask("Hello?", [])


@pytest.mark.parametrize("name", ["models/typo", "typo", "./models/a/b"])
def test_a_mistyped_path_is_not_sent_to_the_hub(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("transformers.AutoConfig.from_pretrained", lambda *_, **__: pytest.fail())
    (tmp_path / "models").mkdir()
    with pytest.raises(InputError, match="There is no folder"):
        VisionLanguageModel(name, CPU).checked()


def test_a_model_of_text_alone_is_refused_without_its_weights(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(InputError, match="is a gpt2 model"):
        VisionLanguageModel(tmp_path, CPU).checked()
