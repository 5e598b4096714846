import json

from motiontune import study

STUDY = """
presets = ["base", "flow"]
seeds = [3, 8]
train = { steps = 1, batch_size = 1, frames = 5, size = "32x32", heldout = 1 }
compare = { steps = 1, metrics = ["motion"], prompts = "prompts.txt" }
"""


def test_runs_continue_one_flow_lora_and_are_sampled_with_their_training_seeds(
    world_clips, wan21, tmp_path
):
    (tmp_path / "study.toml").write_text(STUDY)
    (tmp_path / "prompts.txt").write_text("a red block")
    out = tmp_path / "out"
    study(world_clips / "far", out=out, config=tmp_path / "study.toml", model=wan21)

    start, *runs = (
        json.loads((folder / "run.json").read_text())["settings"]
        for folder in (out / "warm-start", *sorted(out.glob("runs/*")))
    )
    assert start["preset"] == "flow"
    assert [(run["seed"], run["init"]) for run in runs] == [
        (seed, str(out / "warm-start")) for seed in (3, 8)
    ]
    videos = json.loads((out / "comparison.json").read_text())["videos"]
    sampled = sorted((video["variant"], video["sampling_seed"]) for video in videos)
    assert sampled == [("base", 3), ("base", 8), ("flow", 3), ("flow", 8)]
