"""The study files in recipes/study, and the results that their README publishes."""

import math
import re
import runpy
from itertools import combinations
from pathlib import Path

import motiontune
from motiontune.evaluation.prompts import read_suite
from motiontune.workflows.study.settings import StudySettings

ROOT = Path(__file__).parents[2]
STUDIES = ROOT / "recipes/study"


def study_file(config):
    return StudySettings.gather(config, train={}, compare={})


def test_the_5b_study_is_the_papers_and_its_dry_run_passes(
    configs_of_the_5b, world_clips, tmp_path
):
    study, paper = study_file(STUDIES / "wan-5b.toml"), study_file("paper")
    assert (study.confirmed, study.seeds) == (paper.confirmed, paper.seeds)
    assert study.warm_steps == paper.warm_steps
    assert study.training == {**paper.training, "model": "Wan-AI/Wan2.2-TI2V-5B-Diffusers"}
    assert len(read_suite(study.comparing.prompts)) == 24
    study.comparing.check_metrics(has_clips=False)

    settings = {"model": configs_of_the_5b, "memory": 80, "config": STUDIES / "wan-5b.toml"}
    planned = motiontune.study(world_clips, out=tmp_path / "study", dry_run=True, **settings)
    plans = planned.estimates
    assert (planned.runs, list(plans)) == (12, ["flow", "predict", "feedback", "full"])
    assert not (tmp_path / "study").exists()
    assert all(plan.refusal is None for plan in plans.values())
    assert plans["full"].trainable_parameters == 12_604_420
    assert list(plans["full"].shapes) == ["17x480x832"]
    eight_gpus_twice = 8 * 2 * plans["full"].settings["micro_batch_size"]
    assert plans["full"].settings["batch_size"] == eight_gpus_twice


def test_training_screening_and_confirmation_share_no_prompt():
    prompts = runpy.run_path(str(STUDIES / "scenes.py"))["prompts"]
    parts = [prompts("training", 384), prompts("screening", 24), prompts("confirmation", 72)]
    for name, expected in zip(("replication", "confirmation"), parts[1:], strict=True):
        suite = read_suite(study_file(STUDIES / f"{name}.toml").comparing.prompts)
        assert [prompt.text for prompt in suite] == expected
    assert all(set(one).isdisjoint(other) for one, other in combinations(parts, 2))


def test_no_two_studies_share_a_seed():
    seeds = [seed for file in STUDIES.glob("*.toml") for seed in study_file(file).seeds]
    assert len(seeds) == len(set(seeds)) and set(seeds).isdisjoint(range(100, 110))


def change(effect, value):
    if effect.pairing == "log ratio":
        return 100 * math.expm1(value)
    return 100 * value / (1 if effect.metric == "world_following" else effect.control_mean)


def test_report_rebuilds_the_published_table(tmp_path):
    scores = ROOT / "recipes/results/confirmation.csv"
    results = motiontune.report(scores, control="flow", metric="dis_cycle_error", out=tmp_path)
    effects = {effect.metric: effect for effect in results.effects}
    assert results.verdicts == {"steady": "better"}
    assert effects["motion"].guard_passes == effects["sharpness"].guard_passes == 5
    seeds = study_file(STUDIES / "confirmation.toml").seeds
    assert effects["dis_cycle_error"].seeds == list(map(str, seeds))

    page = (STUDIES / "README.md").read_text(encoding="utf-8").replace("−", "-")
    table = page.partition("## The confirmation")[2].partition("\n#")[0]
    rows = re.findall(r"^\| `(\w+)` \|(.*)", table, re.MULTILINE)
    assert len(rows) == 11
    for metric, cells in rows:
        effect = effects[metric]
        changes = [change(effect, value) for value in (effect.mean, *effect.t_interval)]
        expected = [f"{effect.control_mean:.3g}", f"{effect.contender_mean:.3g}"]
        expected += [f"{value:+.1f}" for value in changes]
        assert re.findall(r"[-+]?\d[\d.]*", cells) == expected, metric
