import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

from motiontune import compare, export, report
from motiontune.evaluation.prompts import read_suite

QUICK = {"metrics": ["motion"], "steps": 2, "frames": 5, "size": "32x32", "max_clips": 1}
NO_HARM = {"value": 0, "flagged": False}


def captions(folder):
    return [path.read_text().strip() for path in sorted(folder.glob("*.txt"))]


def test_a_lora_of_zeros_does_no_harm_and_its_copying_needs_the_clips(
    quick_train, world_clips, wan21, tmp_path
):
    lora, out = tmp_path / "zeros.safetensors", tmp_path / "out"
    export(quick_train(heldout=0), out=lora)
    save_file({name: 0 * weight for name, weight in load_file(lora).items()}, lora)
    (tmp_path / "prompts.txt").write_text("a robot arm")
    options = {"out": out, "model": wan21, "prompts": tmp_path / "prompts.txt", **QUICK}

    results = compare("base", lora, **options)
    copying = results.side_effects["zeros"]["copying"]
    assert (copying.value, copying.flagged) == (None, False) and "--reference" in str(results)
    assert not any("robot" in caption for caption in captions(out / "side-effects/zeros"))

    compare("base", lora, reference=world_clips, **options)
    stored = json.loads((out / "results.json").read_text())["side_effects"]["zeros"]
    assert all(stored[harm].items() >= NO_HARM.items() for harm in ("copying", "forgetting"))


def test_a_run_of_one_clip_is_measured_and_shown_and_report_rebuilds_it(
    quick_train, world_clips, tmp_path
):
    (clips := tmp_path / "one").mkdir()
    for path in world_clips.glob("near/0.*"):
        shutil.copy(path, clips)
    run, out = quick_train(clips=clips, preset="flow", lr=0.3, trigger="zork"), tmp_path / "out"
    (tmp_path / "prompts.txt").write_text("\n".join(p.text for p in read_suite("motion")[:4]))
    options = {"out": out, "prompts": tmp_path / "prompts.txt", **QUICK}

    results = compare("base", run, **options)
    copying, forgetting = results.side_effects["run"].values()
    assert copying.value != 0 and forgetting.flagged
    assert results.headline.endswith("changes other prompts.")
    further = captions(out / "side-effects/run")
    assert [caption.startswith("zork") for caption in further[:9]] == [True] * 8 + [False]
    assert 8 < len(further) < 16  # The comparison's own videos of the suite are used again.
    assert [video.variant for video in copying.examples[0]] == ["(nearest clip)", "base", "run"]
    assert results.page.read_text().count("<video") == 4 * 2 + 2 * 3 + 2 * 2

    again = report(shutil.move(out, tmp_path / "moved"), out=tmp_path / "again")
    assert (again.headline, again.side_effects) == (results.headline, results.side_effects)
    assert again.page.read_text().count("<video") == 18
    assert report(tmp_path / "moved", out=tmp_path / "again", control="run").side_effects == {}


def test_a_model_that_needs_an_image_has_forgetting_but_no_copying(
    quick_train, a14b_image, tmp_path
):
    run = quick_train(model=a14b_image, preset="flow", lr=0.3)
    results = compare("base", run, out=tmp_path / "out", **QUICK)
    copying, forgetting = results.side_effects["run"].values()
    assert copying.value is None and "first frame" in copying.reason
    assert forgetting.value == pytest.approx(sum(forgetting.by_prompt) / 8) and forgetting.value > 0
