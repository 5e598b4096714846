"""The verdict over all domains, a change of motion that was the aim, and how results read."""

import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from motiontune import report
from motiontune.evaluation.comparison.contests import contests
from motiontune.evaluation.comparison.criteria import criterion
from motiontune.evaluation.comparison.record import ComparisonRecord, SideEffect
from motiontune.evaluation.comparison.results import conclude
from motiontune.evaluation.comparison.table import tabulate, write_scores
from motiontune.evaluation.comparison.verdict.decision import judge

from .test_verdicts import side

SHAPE = (1, 12)
NOISE = np.random.default_rng(0).normal(0, 0.01, (3, 12))
DOMAINS = ("lab", "yard", "street")


def table(*sides, domains=(), tuned_from=None):
    """The twelve prompts are dealt to the `domains` in equal runs."""
    scores = tabulate(itertools.chain(*sides))
    by_prompt = {f"prompt {i}": domains[i * len(domains) // 12] for i in range(12) if domains}
    scores = replace(scores, domains=by_prompt, tuned_from=tuned_from or {})
    return contests(scores, scores.variants[0], criterion("klt_cycle_error"))


def results(*sides, **options):
    return conclude(table(*sides, **options), ComparisonRecord(), Path("report.html"))


def control(name="base", shape=SHAPE):
    return side(name, shape, klt_travel=10)


def new(name="new", shape=SHAPE, klt_cycle_error=0.7, **metrics):
    """By default, a contender that is plainly better."""
    error = klt_cycle_error + NOISE[: shape[0]]
    return side(name, shape, klt_cycle_error=error, **{"klt_travel": 10} | metrics)


def in_yard(value, elsewhere):
    return np.repeat([elsewhere, value, elsewhere], 4)


HARMS = [
    ({"motion": in_yard(0.6, 4)}, "guard failed", "fails a guard"),
    ({"sharpness": in_yard(40, 90)}, "guard failed", "fails a guard"),
    ({"klt_cycle_error": in_yard(1.1, 0.5)}, "inconclusive", "is worse than base"),
    ({"klt_cycle_error": in_yard(math.nan, 0.5)}, "inconclusive", "loses its videos"),
    ({"klt_travel": in_yard(1.2, 10)}, "inconclusive", "hardly moves"),
]


@pytest.mark.parametrize("shape", [SHAPE, (3, 12)])
@pytest.mark.parametrize(("harm", "outcome", "words"), HARMS)
def test_harm_in_one_domain_withholds_the_win_and_is_named(shape, harm, outcome, words):
    found = results(control(shape=shape), new(shape=shape, **harm), domains=DOMAINS)
    assert (found.verdicts, found.best) == ({"new": outcome}, None)
    assert found.headline == f"new {words} in the domain yard."


def test_a_small_domain_that_is_missing_withholds_the_win():
    kept = [row for row in new() if row.prompt != "prompt 11"]
    assert results(control(), kept).verdicts == {"new": "better"}
    found = results(control(), kept, domains=["lab"] * 11 + ["yard"])
    assert found.headline == "new loses its videos in the domain yard."


def test_a_domain_that_misses_a_guard_by_luck_withholds_nothing_unless_it_is_worse():
    motion = [4] * 4 + [2.8, 3.2, 3.6, 4.4] + [4] * 4
    found = results(control(), new(motion=motion), domains=DOMAINS)
    assert (found.verdicts["new"], found.domains["yard"].verdicts["new"]) == (
        "better",
        "inconclusive",
    )
    worse = new(motion=motion, klt_cycle_error=in_yard(1.1, 0.5))
    assert "is worse than base in" in results(control(), worse, domains=DOMAINS).headline


def test_among_several_contenders_the_headline_still_names_the_domain():
    sides = control(), new("same", klt_cycle_error=1), new(motion=in_yard(0.6, 4))
    found = results(*sides, domains=DOMAINS)
    assert found.headline == "No contender is better: new fails a guard in the domain yard."


@pytest.mark.parametrize(("seeds", "spread"), [(1, 1.1), (1, 2), (3, 1.1), (3, 1.35)])
def test_domains_cost_a_sound_method_at_most_two_points_of_power(seeds, spread, studies=200):
    """Cycle error falls by 20%, and a pair's ratio of motion has a geometric SD of `spread`."""
    random, shape, wins = np.random.default_rng(0), (seeds, 12), np.zeros(2)
    for _ in range(studies):
        motion, sharpness, error = random.normal(size=(3, *shape))
        metrics = {"motion": 4 * spread**motion, "sharpness": 90 * 1.05**sharpness}
        sound = side("new", shape, klt_cycle_error=0.8 + 0.1 * error, **metrics)
        judged = table(side("base", shape), sound, domains=DOMAINS)
        if judge(replace(judged[0], parts={})).outcome == "better":
            wins += 1, judge(judged[0]).outcome == "better"
    alone, with_domains = wins / studies
    print(f"{seeds=}, {spread=}: better in {alone:.1%}, and with domains in {with_domains:.1%}")
    assert 0 <= alone - with_domains <= 0.02


def tuned(domains=(), **metrics):
    return results(control(), new(**metrics), domains=domains, tuned_from={"new": "base"})


@pytest.mark.parametrize("error", [0.5, 2])
@pytest.mark.parametrize(("motion", "change"), [(10.96, "+174%"), (2, "−50%")])
def test_a_change_of_motion_that_was_the_aim_is_shown_and_not_judged(motion, change, error):
    found = tuned(motion=motion, klt_cycle_error=error)
    assert found.verdicts == {"new": "inconclusive"}
    assert found.headline == "new changes the motion, and there are no clips to judge it against."
    assert f"motion {change}" in found.figures and "--reference" in found.sentences["new"]
    assert str(found).count("--reference") == 1


@pytest.mark.parametrize(
    ("metrics", "outcome", "words"),
    [
        ({}, "better", "is better than base"),
        ({"motion": 0.6}, "guard failed", "motion differs from base's by −85%"),
        ({"motion": 11, "sharpness": 50}, "guard failed", "sharpness differs"),
        ({"motion": 11, "klt_travel": 1}, "inconclusive", "hardly moves"),
        ({"motion": 11, "sharpness": 80}, "inconclusive", "changes the motion"),
        ({"sharpness": 80}, "guard failed", "sharpness differs"),
        ({"motion": in_yard(11, 4)}, "inconclusive", "changes the motion in the domain yard"),
        ({"motion": in_yard(0.1, 11)}, "guard failed", "fails a guard in the domain yard"),
    ],
)
def test_lifted_guards_excuse_no_frozen_or_smeared_model_and_make_no_winner(
    metrics, outcome, words
):
    found = tuned(DOMAINS, **metrics)
    assert found.verdicts == {"new": outcome} and words in found.sentences["new"]
    assert str(found).count("--reference") == 1


def test_several_changed_checkpoints_get_the_advice_once():
    sides = control(), new("a", motion=8), new("b", motion=11), new("c", motion=0)
    found = results(*sides, tuned_from=dict.fromkeys("abc", "base"))
    assert (
        found.headline == "Of 3 contenders, 2 changed the motion, with no clips to judge against."
    )
    assert found.verdicts["c"] == "guard failed" and str(found).count("--reference") == 1


def test_guards_are_lifted_only_against_the_model_that_was_tuned():
    sides = control("other"), new(motion=11)
    assert results(*sides, tuned_from={"new": "base"}).verdicts == {"new": "guard failed"}


@pytest.mark.parametrize("words", [1, 20])
@pytest.mark.parametrize("rivals", [1, 3])
@pytest.mark.parametrize(
    "metrics",
    [
        {},
        {"motion": 11},
        {"klt_cycle_error": math.nan},
        {"motion": np.repeat([0.1, 4], [3, 9])},
        {"motion": np.repeat([0.1, 4], [5, 7])},
        {"klt_cycle_error": np.repeat([1.1, 0.2], [6, 6])},
    ],
)
def test_a_headline_has_at_most_15_words_whatever_things_are_called(metrics, rivals, words):
    def name(key):
        return " ".join([f"{{{key}}}"] * words)

    sides = [new(name(rival), **metrics) for rival in range(rivals)]
    domains = [name(domain) for domain in "abcdef"]
    judged = table(control(name("base")), *sides, domains=domains)
    found = conclude(judged, ComparisonRecord(), Path("report.html"))
    headlines = [judge(contest).headline() for contest in judged]
    assert all(len(headline.split()) <= 15 for headline in (found.headline, *headlines))
    assert all(map(str.startswith, found.sentences.values(), headlines))
    assert str(found).splitlines()[:2] == [found.headline, found.figures]


@pytest.mark.parametrize(
    ("prefix", "caveat"), [("step-", "not about a method"), ("screen: ", "confirm nothing")]
)
def test_several_contenders_share_one_table_and_each_caveat(prefix, caveat, tmp_path):
    error = np.where(np.arange(12), 1, math.nan)
    sides = [new(f"{prefix}{n}", klt_cycle_error=error * (1 - n / 10)) for n in range(1, 4)]
    scores = table(control(), *sides, domains=DOMAINS)[0].scores
    write_scores(tmp_path / "table.csv", scores.rows(), scores.domains)
    found = report(tmp_path / "table.csv", control="base", out=tmp_path / "out")
    assert found.headline.endswith(f"3 are better than base, and {prefix}3 gains most.")
    for text in str(found), found.page.read_text():
        for once in caveat, "could win by luck", "undefined value", "(95% interval)":
            assert text.count(once) == 1


def test_with_no_winner_the_figures_give_the_contenders_range():
    found = results(control(), new("a", motion=2), new("b", motion=6))
    assert found.headline == "Of 2 contenders, none is shown to be better than base."
    assert found.figures == "KLT cycle error −30%, motion −50% to +50%, sharpness 0%."


def test_several_seeds_need_no_caveat():
    assert results(control(shape=(3, 12)), new(shape=(3, 12))).notes == []


def with_harms(contenders):
    """`contenders` gives each one's cycle error and the harms that it is flagged for."""
    sides = (side(name, SHAPE, klt_cycle_error=e + NOISE[0]) for name, (e, _) in contenders.items())
    side_effects = {
        name: {h: SideEffect(value=0.4, flagged=h[0] in own) for h in ("copying", "forgetting")}
        for name, (_, own) in contenders.items()
    }
    judged = table(side("base", SHAPE), *sides)
    return conclude(judged, ComparisonRecord(side_effects=side_effects), Path("report.html"))


BOTH = "copies its clips' look and changes other prompts."


@pytest.mark.parametrize(
    ("contenders", "headline", "best"),
    [
        ({"a": (0.8, "")}, "a is better than base.", "a"),
        ({"a": (0.8, "cf")}, f"a is better than base, but {BOTH}", "a"),
        ({"a": (1, "f")}, "a is not shown to differ from base, and changes other prompts.", None),
        ({"a": (1, "cf")}, f"a shows no clear gain, and {BOTH}", None),
        ({"a": (0.6, "cf"), "b": (0.8, "")}, f"Of 2 contenders, b is best; a {BOTH}", "b"),
        ({"a": (0.6, "cf"), "b": (1, "")}, f"Of 2 contenders, a is best, but {BOTH}", "a"),
        ({"a": (1, "c"), "b": (1, "cf")}, f"No contender is better, and b {BOTH}", None),
    ],
)
def test_the_headline_names_a_harm_and_the_best_contender_is_the_least_harmful(
    contenders, headline, best
):
    found = with_harms(contenders)
    assert (found.headline, found.best) == (headline, best) and len(headline.split()) <= 15
    harmless = with_harms({name: (error, "") for name, (error, _) in contenders.items()})
    assert found.verdicts == harmless.verdicts
