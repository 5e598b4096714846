import json
import re

import numpy as np
import pytest
from diffusers import AutoencoderKLWan

import motiontune
from motiontune import InputError, Video, read_video, write_video
from motiontune.cli.main import run
from motiontune.evaluation.gates.verdict import ACTION
from motiontune.evaluation.gates.world import world_gates
from motiontune.geometry import evenly_spaced
from motiontune.perception.language import VisionLanguageModel
from motiontune.simulator.clips import draw_pair
from motiontune.simulator.measures import read_block
from motiontune.video.arranging import side_by_side, stretch
from motiontune.workflows.edit.caveats import demonstration_caveats, instruction_caveats
from motiontune.workflows.edit.clips import DEMONSTRATION_FRAMES

PAIR = draw_pair(41, 2)
SOURCE, DEMO = Video(PAIR.source.frames, 8), Video(PAIR.demo.frames, 8)


@pytest.fixture
def source(tmp_path):
    write_video(SOURCE, tmp_path / "source.mp4")
    return tmp_path / "source.mp4"


def test_the_shipped_editor_gives_the_exact_target_where_the_frozen_model_replays():
    pairs = [draw_pair(42, index) for index in range(4)]
    passed = 0
    for pair in pairs:
        source, demo = Video(pair.source.frames, 8), Video(pair.demo.frames, 8)
        edited = motiontune.edit(source, pair.instruction, demo)
        passed += world_gates(edited.frames, source.frames, reference=pair.target.frames).passed
    assert passed >= 3
    frozen = motiontune.edit(source, pair.instruction, frozen=True)
    assert read_block(frozen.frames).motion == pair.source.motion
    assert "action-margin" in frozen.gates.failed
    assert frozen.demonstration is None


def test_the_demonstration_decides_and_not_the_instruction():
    edited = motiontune.edit(SOURCE, "make the block stay still", DEMO)
    seen = read_block(edited.frames)
    assert (seen.motion, seen.colour) == (PAIR.target.motion, PAIR.source.appearance.colour)


def test_the_command_generates_its_demonstration_and_saves_three_videos(source, tmp_path, capsys):
    out = tmp_path / "new" / "edited.mp4"
    assert run(["edit", str(source), PAIR.instruction, "--out", str(out), "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document["prompt"] == PAIR.target.caption
    assert document["gates"]["passed"] is True
    for video in read_video(out), read_video(out.with_name("edited.demo.mp4")):
        assert read_block(video.frames).motion == PAIR.target.motion
    assert read_video(out.with_name("edited.side-by-side.mp4")).frames.shape == (17, 256, 768, 3)


@pytest.mark.parametrize(
    ("instruction", "demo", "caveat"),
    [
        ("stay still", None, "will lose the puck"),
        ("do as shown", draw_pair(41, 0, ["curve-up"]).demo.frames, "will lose the puck"),
        ("move in a circle", None, "never trained on a block that moves in a circle"),
        ("dance", None, "names no motion that the built-in model knows"),
        ("slide right", DEMO.frames, "not the instruction: the block slides left"),
        ("do as shown", 0 * DEMO.frames, "The demonstration is not a video of the built-in"),
    ],
)
def test_what_the_built_in_model_cannot_do_is_said_beforehand(instruction, demo, caveat, capsys):
    demo = None if demo is None else Video(demo, 8)
    motiontune.edit(SOURCE, instruction, demo, steps=1, tries=1)
    assert caveat in capsys.readouterr().err


def test_the_motions_that_a_caveat_suggests_are_known_and_raise_none():
    still = draw_pair(41, 0, ["still"]).target.frames
    [caveat] = instruction_caveats(still, "dance")
    examples = re.findall('"(.+?)"', caveat)
    assert [list(instruction_caveats(still, each)) for each in examples] == [[]] * 4
    assert not list(demonstration_caveats(SOURCE.frames, PAIR.instruction, DEMO.frames))


def test_an_instruction_that_was_not_understood_passes_no_action_gate(tmp_path, capsys):
    edited = motiontune.edit(SOURCE, "make the block blue", tries=1, out=tmp_path / "blue.mp4")
    assert set(ACTION) <= set(edited.gates.unjudged)
    assert "blue.side-by-side.mp4. From the left: source, demo" in capsys.readouterr().err


def test_the_source_is_encoded_once_and_without_a_context_for_the_frozen_model(monkeypatch):
    lengths, encode = [], AutoencoderKLWan.encode
    monkeypatch.setattr(
        AutoencoderKLWan, "encode", lambda vae, x: (lengths.append(x.shape[2]), encode(vae, x))[1]
    )
    motiontune.edit(SOURCE, PAIR.instruction, DEMO, steps=1, tries=2)
    assert sorted(lengths) == [1, 17]
    motiontune.edit(SOURCE, PAIR.instruction, frozen=True, steps=1)
    assert lengths[2:] == [17]


def test_a_very_wide_video_still_fits_beside_the_others(tmp_path):
    strip = Video(stretch(SOURCE.frames, 2, (16, 1200)), 8)
    write_video(side_by_side([strip] * 3), tmp_path / "wide.mp4")
    assert len(read_video(tmp_path / "wide.mp4").frames) == 2


def test_a_prompt_skips_the_rewriter():
    edited = motiontune.edit(SOURCE, "change it", prompt="a red block slides up, pushed by a puck")
    assert read_block(edited.frames).motion == "up"


def test_tries_keep_the_best_by_the_gates_and_its_seed_repeats_it():
    options = {"instruction": PAIR.instruction, "demo": DEMO, "steps": 4}
    alone = [motiontune.edit(SOURCE, seed=seed, tries=1, **options) for seed in (5, 1005, 2005)]
    best = max(alone, key=lambda each: each.gates.merit)
    kept = motiontune.edit(SOURCE, seed=5, tries=3, **options)
    assert len({each.gates.merit for each in alone}) == 3
    assert kept.seed == best.seed
    np.testing.assert_array_equal(kept.frames, best.frames)


def test_the_output_has_the_sources_duration_and_shape():
    longer = Video(stretch(SOURCE.frames, 50, (100, 100)), 24)
    shown = Video(stretch(DEMO.frames, 30, (128, 128)), 12)
    edited = motiontune.edit(longer, PAIR.instruction, shown, model="builtin")
    assert (edited.frames.shape, edited.fps) == (longer.frames.shape, 24)
    assert read_block(stretch(edited.frames, 17, (64, 64))).motion == PAIR.target.motion


def test_another_size_is_refused_with_the_command_for_bernini(tmp_path):
    write_video(Video(stretch(SOURCE.frames, 17, (90, 160)), 8), tmp_path / "my clip.mp4")
    with pytest.raises(InputError, match=r"edit '.*my clip.mp4' 'wave hello' --model ByteDance/"):
        motiontune.edit(tmp_path / "my clip.mp4", "wave hello")


def test_the_notice_names_a_model_that_edits(capsys):
    with pytest.raises(InputError):
        motiontune.edit("missing.mp4", "wave")
    assert "For a real one: --model ByteDance/Bernini" in capsys.readouterr().err


@pytest.mark.parametrize(("size", "message"), [(64, "lasts over 8.5 s"), (32, "is 32 wide")])
def test_a_long_or_unfit_file_is_refused_before_it_is_read(tmp_path, monkeypatch, size, message):
    write_video(Video(stretch(SOURCE.frames, 17, (size, size)), 1), tmp_path / "long.mp4")
    monkeypatch.setattr("motiontune.video.read.MAX_VIDEO_BYTES", 0)
    with pytest.raises(InputError, match=message):
        motiontune.edit(tmp_path / "long.mp4", "slide left")


def test_a_long_demonstration_gives_the_edit_that_all_its_frames_would(tmp_path):
    write_video(Video(stretch(DEMO.frames, 600, (64, 64)), 8), tmp_path / "long.mp4")
    whole, thinned = (
        motiontune.edit(SOURCE, "do as shown", demo, tries=1)
        for demo in (read_video(tmp_path / "long.mp4"), tmp_path / "long.mp4")
    )
    assert np.array_equal(thinned.frames, whole.frames) and thinned.gates.passed
    assert len(thinned.demonstration.frames) == 466
    assert thinned.demonstration.fps == pytest.approx(466 / 75)


@pytest.mark.parametrize("read", [16, 32])
def test_a_reader_picks_the_same_frames_from_a_thinned_demonstration(read):
    for length in range(DEMONSTRATION_FRAMES, 3000):
        held = np.array(evenly_spaced(length, DEMONSTRATION_FRAMES))
        assert held[evenly_spaced(len(held), read)].tolist() == evenly_spaced(length, read)


def test_a_wrong_judge_is_refused_before_the_edit(bernini, tmp_path, monkeypatch):
    monkeypatch.setattr("motiontune.workflows.edit.job.transfer", None)
    brief = Video(SOURCE.frames[:5], 8)
    with pytest.raises(InputError, match=r"There is no folder .*typo"):
        motiontune.edit(brief, "wave", model=bernini, frozen=True, judge=tmp_path / "typo")


def test_a_judge_that_fails_does_not_cost_the_edit(bernini, tmp_path, monkeypatch):
    monkeypatch.setenv("MOTIONTUNE_WEIGHTS", str(tmp_path))
    monkeypatch.setattr(VisionLanguageModel, "checked", lambda self: self)
    portrait = Video(stretch(SOURCE.frames, 9, (91, 51)), 30)
    edited = motiontune.edit(portrait, "wave", model=bernini, frozen=True, steps=1, judge=tmp_path)
    assert edited.frames.shape == portrait.frames.shape
    assert edited.gates.interaction.passed is None
    assert "Cannot load" in edited.gates.interaction.reason


def test_bernini_needs_an_editor_or_frozen(bernini):
    with pytest.raises(InputError, match=r"you must train one.*--frozen"):
        motiontune.edit(SOURCE, "wave", model=bernini)


def test_an_input_is_never_overwritten(source, tmp_path):
    before = source.read_bytes()
    with pytest.raises(InputError, match="is an input"):
        motiontune.edit(source, PAIR.instruction, out=source)
    beside = source.rename(tmp_path / "a.demo.mp4")
    with pytest.raises(InputError, match="is an input"):
        motiontune.edit(beside, PAIR.instruction, out=tmp_path / "a.mp4")
    assert beside.read_bytes() == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"instruction": " "}, "Give an instruction"),
        ({"tries": 0}, "tries cannot be 0"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"guidance": -1}, "guidance cannot be -1"),
        ({"frozen": True, "demo": DEMO}, "Leave out --demo"),
        ({"prompt": "a block", "demo": DEMO}, "not both"),
        ({"demo": Video(DEMO.frames[:1], 8)}, "single picture"),
        ({"source": Video(SOURCE.frames[:1], 8)}, "single picture"),
        ({"source": Video(SOURCE.frames, 1)}, "lasts over 8.5 s.*Trim it"),
        ({"source": "missing.mp4"}, "missing.mp4"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        motiontune.edit(**{"source": SOURCE, "instruction": "slide left", **changes})
