import subprocess
import sys

import pytest
from diffusers.pipelines.wan.pipeline_wan import prompt_clean
from transformers import AutoTokenizer

import motiontune
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.backbone.wan.prompts import cleaned, name_long_prompts
from motiontune.progress import forget_what_was_said

LONG = "red " * 2000


def tokens(text):
    """As diffusers' pipelines count them."""
    tokenizer = AutoTokenizer.from_pretrained(motiontune.builtin_model() / "tokenizer")
    return len(tokenizer(prompt_clean(text)).input_ids)


@pytest.fixture(autouse=True)
def a_new_job():
    forget_what_was_said()


@pytest.mark.parametrize("text", [" a\n\tb ", "&amp;lt;b&amp;gt;", "cafÃ© “x”", "色调，静态", ""])
def test_a_prompt_is_cleaned_as_diffusers_cleans_it(text):
    assert cleaned(text) == prompt_clean(text)


def test_only_the_captions_that_are_cut_are_named_and_only_once(capsys):
    fits, cut = "red  " * 511, "red " * 512
    assert (tokens(fits), tokens(cut)) == (512, 513)
    pretrained = open_pretrained("builtin")
    name_long_prompts(pretrained, ["red", fits, cut, cut], ["a.mp4", "b.mp4", "c.mp4", "d.mp4"])
    name_long_prompts(pretrained, [cut])
    lines = capsys.readouterr().err.splitlines()
    assert [line.partition(",")[0] for line in lines] == [
        "The caption of c.mp4 has 513 tokens",
        "The caption of d.mp4 has 513 tokens",
    ]


def test_generate_names_a_long_prompt_each_time(wan21, capsys):
    for _ in range(2):
        motiontune.generate(LONG, model=wan21, frames=1, steps=1)
        assert capsys.readouterr().err.count(f"red …' has {tokens(LONG):,} tokens") == 1


def test_training_names_a_long_caption_whose_encoding_is_cached(quick_train, own_clips, capsys):
    (own_clips / "near/0.txt").write_text(LONG)
    for name in ("cold", "cached"):
        quick_train(name, own_clips, steps=1)
        assert capsys.readouterr().err.count(f"has {tokens(LONG):,} tokens") == 1


def test_counting_does_not_wait_for_torch():
    program = """
import sys
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.backbone.wan.prompts import name_long_prompts
name_long_prompts(open_pretrained("builtin"), ["red " * 600])
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0 and "601 tokens" in done.stderr
