"""Comparisons of folders of videos, which need no model."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from motiontune import InputError, Video, compare, read_video, report, write_video
from motiontune.evaluation.metrics.interface import Reader
from motiontune.evaluation.metrics.registry import metrics

QUICK = {"metrics": ["klt"]}


@pytest.fixture
def copy(world_clips, tmp_path):
    def copy(name, change=lambda frames: frames):
        for path in world_clips.rglob("*.mp4"):
            frames = np.array(change(read_video(path).frames), np.uint8)
            write_video(Video(frames, 8), tmp_path / name / path.relative_to(world_clips))
        return tmp_path / name

    return copy


def shaken(frames):
    random = np.random.default_rng(0)
    grid = np.indices(frames.shape[1:3], np.float32)[::-1].transpose(1, 2, 0)
    warps = (cv2.resize(random.normal(0, 0.5, (8, 8, 2)).astype("f4"), (64, 64)) for _ in frames)
    return [
        cv2.remap(frame, grid + warp, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        for frame, warp in zip(frames, warps, strict=True)
    ]


def test_frozen_slowed_blurred_and_blank_copies_are_never_better(copy, world_clips, tmp_path):
    copies = [
        copy("frozen", lambda frames: frames[[0] * len(frames)]),
        copy("slowed", lambda frames: frames.repeat(2, axis=0)[: len(frames)]),
        copy("blurred", lambda frames: [cv2.GaussianBlur(frame, (0, 0), 1) for frame in frames]),
        copy("blank", np.zeros_like),
    ]
    results = compare(world_clips, *copies, out=tmp_path / "out", **QUICK)
    assert set(results.verdicts.values()) == {"guard failed"}
    cycle = {e.variant: e for e in results.effects if e.metric == "klt_cycle_error"}
    assert cycle["frozen"].t_interval[1] < 0, "without the guards it would have won"
    assert (cycle["blank"].mean, cycle["blank"].undefined_contender) == (None, 6)
    assert "6 for blank" in results.page.read_text()


def test_warping_raises_the_cycle_error_and_report_finds_the_same(copy, world_clips, tmp_path):
    results = compare(world_clips, copy("shaken", shaken), out=tmp_path / "out", **QUICK)
    assert results.effects[0].metric == "klt_cycle_error" and results.effects[0].t_interval[0] > 0
    table = shutil.copy(tmp_path / "out/scores.csv", tmp_path)
    again = report(table, control=world_clips.name, out=tmp_path / "again")
    assert (again.sentences, again.effects) == (results.sentences, results.effects)


def test_report_keeps_the_metric_that_was_named_beforehand(copy, tmp_path):
    blurred = copy("blurred", lambda frames: [cv2.blur(frame, (2, 1)) for frame in frames])
    out = tmp_path / "out"
    compare(blurred, copy("sharp"), out=out, metric="sharpness", **QUICK)
    assert report(out / "scores.csv", control="blurred", out=out).primary_metric == "sharpness"
    other = report(out / "scores.csv", control="blurred", out=out, metric="klt_survival")
    assert "klt_survival was chosen afterwards" in other.notes[0]


def test_a_smaller_copy_does_not_win_by_its_size(copy, tmp_path):
    large = copy("large", lambda frames: [cv2.resize(frame, (128, 128)) for frame in frames])
    small = copy("small", lambda frames: [cv2.resize(frame, (64, 64)) for frame in frames])
    results = compare(large, small, out=tmp_path / "out", **QUICK)
    assert "enlarged to the control's size" in results.notes[0]
    assert abs(next(e.mean for e in results.effects if e.metric == "sharpness")) < 1


def test_videos_match_by_relative_path_and_the_rest_are_named(copy, tmp_path):
    first, second = copy("one/videos"), copy("two/videos")
    (second / "near/0.mp4").rename(second / "near/0.MOV")
    (second / "near/1.mp4").rename(second / "far/1.mp4")
    results = compare(first, second, out=tmp_path / "out", **QUICK)
    assert results.control == "one/videos" and results.verdicts == {"two/videos": "inconclusive"}
    assert (results.effects[0].pairs, results.effects[0].mean) == (5, 0)
    assert "not in every folder: 2" in results.notes[0]


def test_a_folder_called_base_is_used_where_no_side_is_a_model(copy, tmp_path, monkeypatch):
    copy("base"), copy("tuned")
    monkeypatch.chdir(tmp_path)
    assert "model" not in compare("base", "tuned", out="out", **QUICK).hashes


def test_reference_clips_let_the_motion_change_towards_theirs(copy, world_clips, tmp_path):
    slowed = copy("slowed", lambda frames: frames.repeat(2, axis=0)[: len(frames)])
    results = compare(slowed, copy("right"), out=tmp_path / "out", reference=world_clips, **QUICK)
    assert [e.guard_passes for e in results.effects if e.metric == "motion"] == [1]
    assert results.verdicts == {"right": "inconclusive"}
    assert "--metric vjepa2_distance" in results.notes[0]


def test_contenders_that_have_no_distance_to_the_reference_are_not_judged(copy, tmp_path):
    sides = copy("a"), copy("b"), copy("c")
    results = compare(*sides, out=tmp_path / "out", reference=sides[0], **QUICK)
    assert "none can be judged" in results.headline


def test_a_frozen_frame_that_flickers_goes_nowhere(copy, world_clips, tmp_path):
    def flicker(frames):
        step = np.abs(np.diff(frames / 1, axis=0)).mean()
        dither = np.random.default_rng(0).random((*frames.shape[1:3], 1))
        return [np.minimum(frames[0] + t % 2 * step + dither, 255) for t in range(len(frames))]

    results = compare(world_clips, copy("flicker", flicker), out=tmp_path / "out", metrics="motion")
    assert next(e.mean for e in results.effects if e.metric == "klt_travel") < np.log(0.25)


def test_missing_and_unreadable_videos_count_against_a_contender(copy, tmp_path):
    control = copy("blurred", lambda frames: [cv2.blur(frame, (2, 2)) for frame in frames])
    holed = copy("holed")
    (holed / "near/0.mp4").unlink()
    (holed / "near/1.mp4").write_bytes(b"junk")
    results = compare(control, holed, out=tmp_path / "out", **QUICK)
    assert (results.effects[0].unmatched, results.effects[0].undefined_contender) == (1, 1)
    assert ": holed/near/1.mp4 is unreadable" in results.notes[1]
    for name in ("comparison.json", "results.json", "report.html"):
        assert str(tmp_path) not in (tmp_path / "out" / name).read_text()


def test_a_comparison_keeps_its_videos_when_it_moves_with_them(copy, tmp_path):
    (tmp_path / "work/deep/down").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "work/deep/down")
    compare(copy("work/a"), copy("work/b"), out=tmp_path / "link/out", **QUICK)
    moved = (tmp_path / "work").rename(tmp_path / "moved")
    page = report(moved / "deep/down/out", out=tmp_path / "again").page
    assert page.read_text().count("<video") == 12


def test_a_comparison_with_absolute_paths_still_shows_its_videos(copy, tmp_path):
    compare(copy("a"), copy("b"), out=tmp_path / "out", **QUICK)
    record = tmp_path / "out/comparison.json"
    assert record.read_text().count('"../') == 12
    record.write_text(record.read_text().replace('"../', f'"{tmp_path}/'))
    page = report(tmp_path / "out", out=tmp_path / "again").page.read_text()
    assert page.count("<video") == 12 and str(tmp_path) not in page


def test_sides_and_videos_may_have_the_names_of_summaries(copy, tmp_path):
    sides = copy("average"), copy("a"), copy("a.")
    for side in sides:
        (side / "near/0.mp4").rename(side / "total.mp4")
    assert list(compare(*sides, out=tmp_path / "out", **QUICK).verdicts) == ["a", "a."]
    with (tmp_path / "out/scores.csv").open("a") as table:
        table.write("a,0,mean,motion,1\n")
    with pytest.raises(InputError, match="summary"):
        report(tmp_path / "out/scores.csv", control="average", out=tmp_path / "again")


def test_the_page_has_the_hash_of_a_learned_metrics_weights(copy, tmp_path, monkeypatch):
    reader = Reader({"weights": "c0ffee"}, lambda *_: {"value": np.array(1.0)})
    learned = replace(metrics()["motion"], name="learned", reader=lambda _: reader)
    monkeypatch.setitem(metrics(), "learned", learned)
    results = compare(copy("a"), copy("b"), out=tmp_path / "out", metrics="learned")
    assert "<code>c0ffee</code>" in results.page.read_text()


def test_a_change_of_plan_in_the_same_folder_stays_on_record(copy, tmp_path):
    sides, out = [copy("a"), copy("b"), copy("c")], tmp_path / "out"
    first = compare(*sides, out=out, **QUICK)
    for _ in range(2):
        later = compare(*sides[:2], out=out, metric="klt_survival", **QUICK)
        assert sum("An earlier result" in note for note in later.notes) == 2
        assert later.hashes["settings"] != first.hashes["settings"]
        assert "judged by klt_cycle_error" in later.notes[0] and "dropped: c." in later.notes[1]


def test_naming_other_metrics_does_not_drop_the_primary_one(copy, world_clips, tmp_path):
    results = compare(copy("shaken", shaken), world_clips, out=tmp_path / "out", metrics="world")
    assert next(e.mean for e in results.effects if e.metric == "klt_cycle_error") < 0


def test_other_prompts_in_the_same_folder_stay_on_record(copy, tmp_path):
    sides = copy("a"), copy("b")
    compare(*sides, out=tmp_path / "out", **QUICK)
    for side in sides:
        (side / "near/0.mp4").unlink()
    assert "had other prompts" in compare(*sides, out=tmp_path / "out", **QUICK).notes[0]


def test_sub_folders_are_domains_and_report_finds_them_again(copy, tmp_path):
    sides = copy("a"), copy("b")
    for path in (copy("still", lambda frames: frames[[0] * len(frames)]) / "far").iterdir():
        shutil.copy(path, sides[1] / "far")
    results = compare(*sides, out=tmp_path / "out", **QUICK)
    verdicts = {domain: found.verdicts["b"] for domain, found in results.domains.items()}
    assert verdicts == {"far": "guard failed", "near": "inconclusive"}
    assert report(tmp_path / "out", out=tmp_path / "again").domains == results.domains
    table = shutil.copy(tmp_path / "out/scores.csv", tmp_path)
    alone = report(table, control="a", out=tmp_path / "alone")
    assert alone.headline == results.headline == "b fails a guard in the domain far."


@pytest.mark.parametrize(
    ("contender", "options", "message"),
    [
        ("nowhere", {}, "does not exist"),
        ("clips/near/0.txt", {}, "is a file"),
        ("clips/near", {}, "no video in common"),
        ("clips", {"metric": "motion"}, "no better direction"),
        ("clips", {"metric": "heldout_loss"}, "a model on every side"),
        ("clips", {"metrics": ["fvd"]}, "--reference"),
        ("clips", {"metrics": ["vbench"]}, "--vbench"),
        ("clips", {"metrics": ["dinov2"], "weights": "nowhere"}, "not in nowhere"),
        ("clips", {"prompts": "paper"}, "5 prompts to 6 videos"),
        ("clips", {"checkpoints": True}, "no checkpoints"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    own_clips, tmp_path, contender, options, message
):
    with pytest.raises(InputError, match=message):
        compare(own_clips, tmp_path / contender, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_short_side_loses_and_changes_no_other_result(copy, tmp_path):
    sides = copy("shaken", shaken), copy("steady", lambda frames: frames[:-1])
    alone = compare(*sides, out=tmp_path / "alone", **QUICK)
    short = copy("short", lambda frames: frames[:5])
    beside = compare(*sides, short, out=tmp_path / "beside", **QUICK)
    assert [effect for effect in beside.effects if effect.variant == "steady"] == alone.effects
    assert beside.verdicts == {**alone.verdicts, "short": "inconclusive"}
    lost = next(effect for effect in beside.effects if effect.variant == "short")
    assert (alone.effects[0].pairs, lost.pairs, lost.undefined_contender) == (6, 0, 6)
