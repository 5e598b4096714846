"""Every command that writes, against an input, a stranger's file and its own earlier output."""

import inspect
import os
import shutil
from contextlib import suppress
from unittest.mock import patch

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import motiontune
from motiontune import InputError
from motiontune.cli.main import COMMANDS, function_of
from motiontune.video.write import marked_mp4

TINY = {"steps": 1, "batch_size": 1, "frames": 5, "size": "32x32"}
TABLE = "variant,seed,prompt,metric,value,my note\n" + "".join(
    f"{variant},0,p{prompt},klt_cycle_error,{prompt + len(variant)},keep me\n"
    for variant in ("a", "bb")
    for prompt in range(3)
)
LOOSE = {
    "generate": ["a.mp4"],
    "edit": ["a.mp4", "a.side-by-side.mp4", "a.demo.mp4"],
    "export": ["a.safetensors", "a.card.md"],
}
"""The files of each command that writes no folder of its own. The first is `--out`."""
FOLDERS = {
    "check": "report.html",
    "compare": "report.html",
    "demo": "lesson/00000.txt",
    "report": "report.html",
    "study": "report.html",
    "train": "report.html",
    "train-editor": "report.html",
    "world": "00000.txt",
}
"""A file that each of the other commands writes in its folder."""
EACH_FILE = [(command, name) for command, names in LOOSE.items() for name in names]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(folder, reason, call, *arguments, **options):
    before = contents(folder)
    with pytest.raises(InputError, match=reason):
        call(*arguments, **options)
    assert contents(folder) == before


@pytest.fixture(scope="module")
def given(tmp_path_factory, wan21):
    """What the commands read."""
    folder = tmp_path_factory.mktemp("given")
    motiontune.world(out=folder / "clips", clips=2)
    motiontune.world(out=folder / "pairs", pairs=2)
    model = shutil.copytree(wan21, folder / "model")
    motiontune.train(folder / "clips", out=folder / "run", model=model, previews=0, **TINY)
    (folder / "scores.csv").write_text(TABLE)
    (folder / "prompts.txt").write_text("a block slides")
    return folder


@pytest.fixture(scope="module")
def run(given, wan21, bernini):
    """Runs a command on the smallest inputs."""
    clips, small = given / "clips", {"model": wan21, "previews": 0, **TINY}
    editor = {"model": bernini, "preset": "direct", "reader": "small", "anchor_steps": 1, "gate": 0}
    study = {"presets": ["base", "flow"], "seeds": [0], "warm_steps": 0}
    arguments = {
        "check": ([clips], {}),
        "compare": ([clips, clips], {}),
        "demo": ([], {"steps": 1, "samples": 1}),
        "edit": ([clips / "00000.mp4", "slide left"], {"tries": 1, "steps": 1}),
        "export": ([given / "run"], {}),
        "generate": (["a block"], {"steps": 1, "frames": 5}),
        "report": ([given / "scores.csv"], {"control": "a"}),
        "study": ([clips], {**study, **small, "prompts": given / "prompts.txt"}),
        "train": ([clips], small),
        "train-editor": ([given / "pairs"], {**editor, **TINY}),
        "world": ([], {"clips": 1}),
    }

    def run(command, out, **options):
        positional, usual = arguments[command]
        # The demo stops after its clips. The rest of it is `train` and `compare`, and is slow.
        with (
            patch("motiontune.workflows.demo.CLIPS", 2),
            patch("motiontune.workflows.demo.train", side_effect=StopIteration),
            suppress(StopIteration),
            patch.dict(os.environ, MOTIONTUNE_WEIGHTS=str(given)),  # No gate fetches an encoder.
        ):
            return function_of(command)(*positional, out=out, **usual | options)

    return run


def test_no_command_is_missed():
    """`rate` writes inside the comparison that it is given, and `score` writes nothing."""
    parameters = {name: inspect.signature(function_of(name)).parameters for name in COMMANDS}
    assert {name for name in COMMANDS if "overwrite" in parameters[name]} == set(LOOSE)
    assert {name for name in COMMANDS if "out" in parameters[name]} == {*LOOSE, *FOLDERS}
    assert set(COMMANDS) == {*LOOSE, *FOLDERS, "rate", "score"}


@pytest.mark.parametrize(("command", "name"), EACH_FILE)
def test_a_strangers_file_is_replaced_only_on_request(run, given, tmp_path, command, name):
    out = tmp_path / LOOSE[command][0]
    stranger = shutil.copy(given / "clips/00001.mp4", tmp_path / name).read_bytes()
    with patch("motiontune.backbone.pipeline.Pipeline.encode_texts", None):  # No work may begin.
        assert_refused(tmp_path, f"{name} already exists.*--overwrite", run, command, out)
    run(command, out, overwrite=True)
    assert (tmp_path / name).read_bytes() != stranger
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(LOOSE[command])


@pytest.mark.parametrize("command", LOOSE)
def test_its_own_files_are_replaced_anywhere_until_they_are_changed(
    run, tmp_path, monkeypatch, command
):
    run(command, tmp_path / "first" / LOOSE[command][0])
    folder = (tmp_path / "first").rename(tmp_path / "moved")
    monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "empty"))
    out, written = folder / LOOSE[command][0], contents(folder)
    nodes = {path: path.stat().st_ino for path in written}
    run(command, out)
    assert contents(folder) == written
    assert all(path.stat().st_ino != node for path, node in nodes.items())

    for path, content in written.items():
        path.write_bytes(content[:-1] + b"?")
        assert_refused(folder, f"{path.name} has been changed", run, command, out)
        path.write_bytes(content)
    out.write_bytes(written[out] + b"?")
    run(command, out, overwrite=True)
    assert contents(folder) == written


def symbolic_link(path):
    (link := path.with_stem("link")).symlink_to(path)
    return link


def hard_link(path):
    (link := path.with_stem("link")).hardlink_to(path)
    return link


def linked_folder(path):
    (path.parent / "here").symlink_to(".")
    return path.parent / "here" / path.name


def absent_folder(path):
    return path.parent / "absent" / ".." / path.name


@pytest.mark.parametrize("alias", [str, symbolic_link, hard_link, linked_folder, absent_folder])
def test_an_input_is_never_replaced_under_any_name(given, wan5b, tmp_path, alias):
    video = tmp_path / "a.mp4"
    video.write_bytes(marked_mp4(motiontune.read_video(given / "clips/00000.mp4")))
    other, source = alias(video), given / "clips/00001.mp4"
    for read, out in (video, other), (other, video):
        for call, arguments, options in [
            (motiontune.generate, ["a block"], {"image": read, "model": wan5b}),
            (motiontune.edit, [read, "slide left"], {}),
            (motiontune.edit, [source, "slide left", read], {}),
        ]:
            options |= {"out": out, "overwrite": True}
            assert_refused(tmp_path, "is an input", call, *arguments, **options)


def test_a_strangers_file_is_seen_through_a_folder_that_does_not_exist_yet(run, tmp_path):
    (tmp_path / "a.mp4").write_text("mine")
    assert_refused(tmp_path, "already exists", run, "generate", absent_folder(tmp_path / "a.mp4"))


@pytest.mark.parametrize("name", LOOSE["edit"][1:])
def test_a_side_file_never_replaces_an_input(given, tmp_path, name):
    source = shutil.copy(given / "clips/00000.mp4", tmp_path / name)
    options = {"out": tmp_path / "a.mp4", "overwrite": True}
    assert_refused(tmp_path, "is an input", motiontune.edit, source, "slide left", **options)


def test_an_export_never_replaces_the_model_or_trained_weights(run, given, tmp_path):
    for weights in given.glob("model/*/*.safetensors"):
        assert_refused(given, "is an input", run, "export", weights, overwrite=True)
    editor = motiontune.builtin_model() / "editor/adapter.safetensors"
    for weights in editor, given / "run/adapter.safetensors":
        assert_refused(tmp_path, "part of a run", run, "export", shutil.copy(weights, tmp_path))
    for weights in given.glob("run/**/*.safetensors"):
        assert_refused(given, "part of a run", run, "export", weights, overwrite=True)


def test_an_export_may_lie_beside_the_model_or_the_run(run, given):
    for out in 2 * [given / "model/a.safetensors", given / "run/a.safetensors"]:
        run("export", out)
    for path in given.glob("*/a.*"):
        path.unlink()


def test_an_export_that_another_tool_rescaled_is_kept_and_still_loads(run, given, tmp_path):
    file = run("export", tmp_path / "a.safetensors").path
    with safe_open(file, "pt") as opened:
        header = opened.metadata()
    save_file({name: 2 * tensor for name, tensor in load_file(file).items()}, file, header)
    assert_refused(tmp_path, "has been changed", run, "export", file)
    motiontune.generate("a block", file, model=given / "model", steps=1)


@pytest.mark.parametrize("name", ["a_high.safetensors", "a_low.safetensors"])
def test_neither_experts_file_is_written_if_one_is_a_strangers(given, a14b_text, tmp_path, name):
    trained = given / "experts"
    motiontune.train(given / "clips", out=trained, model=a14b_text, previews=0, **TINY)
    (tmp_path / name).write_text("mine")
    out = tmp_path / "a.safetensors"
    assert_refused(tmp_path, f"{name} already exists", motiontune.export, trained, out=out)


def test_a_file_that_appears_during_the_work_is_kept_and_so_is_the_work(run, tmp_path):
    def slowly(video):
        (tmp_path / "a.mp4").write_text("mine")
        return marked_mp4(video)

    with (
        patch("motiontune.workflows.generate.marked_mp4", slowly),
        pytest.raises(InputError, match=r"already exists.*kept in") as refusal,
    ):
        run("generate", tmp_path / "a.mp4")
    assert (tmp_path / "a.mp4").read_text() == "mine"
    [kept] = tmp_path.glob("*/a.mp4")
    assert str(kept.parent) in str(refusal.value) and len(motiontune.read_video(kept).frames) == 5


@pytest.mark.parametrize("command", FOLDERS)
def test_a_strangers_folder_and_an_inputs_folder_are_refused(run, given, tmp_path, command):
    (stranger := tmp_path / FOLDERS[command]).parent.mkdir(exist_ok=True)
    stranger.write_text("mine")
    assert_refused(tmp_path, "not a motiontune", run, command, tmp_path)
    for folder in given, given / "model":
        assert_refused(given, "not a motiontune|is an input", run, command, folder)


@pytest.mark.parametrize("command", FOLDERS)
def test_its_own_folder_is_written_again_and_what_a_user_added_stays(run, tmp_path, command):
    run(command, tmp_path)
    own, added = tmp_path / FOLDERS[command], [tmp_path / "notes.md", tmp_path / ".partial-draft"]
    own.unlink() if own.suffix == ".json" else own.write_text("stale")
    for path in added:
        path.write_text("mine")
    run(command, tmp_path)
    assert own.read_text() != "stale"
    assert [path.read_text() for path in added] == ["mine", "mine"]


def test_a_report_leaves_its_own_input_as_it_is(run, tmp_path):
    run("report", tmp_path)
    for name in "scores.csv", "summary.csv":
        (tmp_path / name).write_text(TABLE)
    options = {"out": tmp_path, "control": "a"}
    assert_refused(tmp_path, "is an input", motiontune.report, tmp_path / "summary.csv", **options)
    for spelling in tmp_path, linked_folder(tmp_path / "scores.csv"):
        motiontune.report(spelling, **options)
        assert (tmp_path / "scores.csv").read_text() == TABLE
    link = symbolic_link(tmp_path / "scores.csv").rename(tmp_path.parent / "link.csv")
    assert_refused(tmp_path, "is an input", motiontune.report, link, **options)


def test_a_comparison_never_replaces_the_videos_that_it_reads(given, tmp_path):
    out, small = tmp_path / "out", {"model": given / "model", "steps": 1, "side_effects": False}
    motiontune.compare("base", given / "run", out=out, reference=given / "pairs/demo", **small)
    (tmp_path / "link").symlink_to(out / "videos/base")
    for side in out / "videos/base", tmp_path / "link":
        assert_refused(out, "is an input", motiontune.compare, side, "base", out=out, **small)
    options = {"out": out, "reference": out / "videos/run", **small}
    assert_refused(out, "is an input", motiontune.compare, "base", given / "run", **options)
    motiontune.compare(out / "videos/base", out / "videos/run", out=tmp_path / "other")


def test_rating_keeps_its_key_its_answers_and_a_strangers_folder(run, tmp_path):
    run("compare", tmp_path)
    (tmp_path / "rating").mkdir()
    (tmp_path / "rating/notes.md").write_text("mine")
    assert_refused(tmp_path, "Move it", motiontune.rate, tmp_path)
    shutil.rmtree(tmp_path / "rating")

    rating = motiontune.rate(tmp_path)
    (rating.package / "answers.txt").write_text("mine")
    kept = contents(rating.package) | {rating.key: rating.key.read_bytes()}
    run("compare", tmp_path)
    motiontune.rate(tmp_path)
    assert contents(tmp_path).items() >= kept.items()


@pytest.mark.parametrize("command", [*LOOSE, *FOLDERS])
def test_an_output_inside_a_looping_link_is_refused_by_name(run, tmp_path, command):
    (loop := tmp_path / "loop").symlink_to("loop")
    for folder in loop, loop / "below":
        with pytest.raises(InputError, match=r"Cannot .*loop"):
            run(command, folder / LOOSE[command][0] if command in LOOSE else folder)


def test_a_model_inside_a_looping_link_is_refused_by_name(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="loop"):
        motiontune.generate("a block", model=tmp_path / "loop/model")


def test_a_study_never_replaces_its_reference_clips(world_clips, wan21, tmp_path):
    (tmp_path / ".motiontune-comparison").touch()
    reference = shutil.copytree(world_clips, tmp_path / "reference")
    options = {"out": tmp_path, "model": wan21, "reference": reference, **TINY}
    assert_refused(tmp_path, "is an input", motiontune.study, world_clips, **options)


def test_a_run_that_restarts_never_deletes_its_own_warm_start(quick_train, tmp_path):
    stopped_at_once = patch("motiontune.training.loop.step_gradient", side_effect=KeyboardInterrupt)
    with stopped_at_once, pytest.raises(KeyboardInterrupt):
        quick_train()
    run = tmp_path / "run"
    with pytest.raises(InputError, match="is an input"):
        quick_train(init=run)
    assert (run / "adapter.safetensors").exists()
