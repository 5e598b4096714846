"""The summary table, and the breakdown by domain."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from motiontune import InputError, report
from motiontune.evaluation.comparison.record import ComparisonRecord

GAINS = {"lab": [-0.2, -0.21, -0.19], "R&D_1": [0.1, 0.11, 0.09], "yard": [-0.1, -0.14, -0.07]}
PROMPTS = {"lab": 8, "R&D_1": 2, "yard": 3}


def rows(slowed=None):
    """A control that scores 2, and a contender whose error changes by `GAINS` in each seed."""
    for domain, count in PROMPTS.items():
        for (seed, prompt), _ in np.ndenumerate(np.empty((3, count))):
            own = {"klt_cycle_error": 2 * (1 + GAINS[domain][seed]), "sharpness": 2}
            for metric, value in (own | {"motion": 1 if domain == slowed else 2}).items():
                yield ["flow", seed, f"{domain} {prompt}", metric, 2, domain]
                yield ["new", seed, f"{domain} {prompt}", metric, value, domain]


@pytest.fixture
def judge(tmp_path):
    def judge(rows, control="flow"):
        with (tmp_path / "table.csv").open("w", newline="") as file:
            header = ["variant", "seed", "prompt", "metric", "value", "Domain"]
            csv.writer(file).writerows([header, *rows])
        return report(tmp_path / "table.csv", control=control, out=tmp_path / "out")

    return judge


def test_a_gain_overall_does_not_hide_a_loss_in_a_small_domain(judge):
    results = judge(rows())
    assert results.verdicts == {"new": "inconclusive"}
    assert results.headline == "new is worse than flow in the domain R&D_1."
    assert results.domains["lab"].verdicts == {"new": "better"}
    assert results.domains["R&D_1"].verdicts == {"new": "worse"}
    line = next(line for line in str(results.summary).splitlines() if "R&D_1" in line)
    assert " ".join(line.split()) == "new R&D_1 2 +10% (+7.5% to +12%) 0% (3/3) 0% (3/3) worse"


def test_a_domain_has_guards_of_its_own(judge):
    results = judge(rows(slowed="R&D_1"))
    assert [e.guard_passes for e in results.effects if e.metric == "motion"] == [3]
    assert results.domains["R&D_1"].verdicts == {"new": "guard failed"}
    assert results.verdicts == {"new": "guard failed"} and results.best is None


def test_domains_share_the_chance_of_a_lucky_win(judge):
    assert judge(row for row in rows() if row[-1] == "yard").verdicts == {"new": "better"}
    yard = judge(rows()).domains["yard"]
    assert yard.verdicts == {"new": "inconclusive"} and "98.33% interval" in yard.sentences["new"]


def test_the_summary_gives_scipys_intervals_in_percent(judge, tmp_path):
    judge(rows())
    with (tmp_path / "out/summary.csv").open(newline="") as file:
        found = {r["domain"]: r for r in csv.DictReader(file) if r["metric"] == "klt_cycle_error"}
    overall = np.average(list(GAINS.values()), axis=0, weights=list(PROMPTS.values()))
    for domain, gains in (GAINS | {"(all)": overall}).items():
        expected = [np.mean(gains), *stats.ttest_1samp(gains, 0).confidence_interval()]
        percents = [float(found[domain][f"percent{end}"]) for end in ("", "_low", "_high")]
        assert percents == pytest.approx(100 * np.array(expected))
    latex = (tmp_path / "out/summary.tex").read_text()
    assert r"R\&D\_\hspace{0pt}1 &" in latex and r"+10\%\linebreak{}(+7.5\% to +12\%) &" in latex
    assert latex.isascii()


def test_a_metric_with_a_negative_mean_has_its_effect_and_interval(judge, tmp_path):
    errors = [row for row in rows() if row[3] == "klt_cycle_error"]
    judge([*rows(), *([*row[:3], "order_contrast", row[4] - 3, row[5]] for row in errors)])
    with (tmp_path / "out/summary.csv").open(newline="") as file:
        row = {(r["domain"], r["metric"]): r for r in csv.DictReader(file)}["lab", "order_contrast"]
    effects = 2 * np.array(GAINS["lab"])
    expected = [effects.mean(), *stats.ttest_1samp(effects, 0).confidence_interval()]
    assert [float(row[f"effect{end}"]) for end in ("", "_low", "_high")] == pytest.approx(expected)
    assert (row["percent"], row["primary_verdict"]) == ("", "better")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_fits_an_article_and_prints_its_caveat(judge, tmp_path):
    names = {"new": "screen:track_weight=0.03", "lab": "[robot] contact, seen from above"}
    judge([names.get(cell, cell) for cell in row] for row in rows(slowed="R&D_1"))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\begin{document}\showoutput\input{out/summary}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "paper"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    log = (tmp_path / "paper.log").read_text(errors="replace").splitlines()
    assert not any(line.startswith("Overfull") for line in log)
    assert "widerinterval" in "".join(line[-1] for line in log if r"\OT1/cmr" in line)


@pytest.mark.parametrize("error", [None, 1], ids=["undefined", "easy to track"])
def test_each_domain_may_not_lose_a_video_of_its_own(judge, error):
    def one_frozen_in_each():
        for domain in "abc":
            for prompt in range(4):
                own = {"klt_cycle_error": 1 + prompt / 100, "motion": 2, "sharpness": 2}
                frozen = {} if prompt else {"klt_cycle_error": error, "motion": 0}
                for metric, value in (own | frozen).items():
                    yield ["flow", 0, f"{domain} {prompt}", metric, 2, domain]
                    yield ["new", 0, f"{domain} {prompt}", metric, value, domain]

    results = judge(one_frozen_in_each())
    _, *cells = results.summary.cells
    assert [row[-1] for row in cells] == ["inconclusive"] * 4
    assert [row[2] for row in cells] == (["12", *"444"] if error else ["9 of 12", *["3 of 4"] * 3])
    assert "but over all domains" in results.domains["a"].sentences["new"]


def test_a_video_lost_in_one_seed_shows_among_the_prompts(judge):
    results = judge(row for row in rows() if row[:3] != ["new", 1, "lab 0"])
    assert [row[2] for row in results.summary.cells[1:]] == ["12 of 13", "2", "7 of 8", "3"]


def test_the_copy_of_the_table_keeps_its_domains(judge, tmp_path):
    expected = judge(rows()).domains
    assert report(tmp_path / "out", control="flow", out=tmp_path / "again").domains == expected


def test_the_copy_of_a_comparisons_table_gains_its_domains(judge, tmp_path):
    expected = judge(rows()).domains
    judge(row[:-1] for row in rows())
    domains = {row[2]: row[-1] for row in rows()}
    ComparisonRecord(control="flow", domains=domains).write(tmp_path / "out/comparison.json")
    assert report(tmp_path / "out", out=tmp_path / "copy").domains == expected
    assert report(tmp_path / "copy", control="flow", out=tmp_path / "again").domains == expected


def test_a_contender_without_a_domains_videos_is_not_judged_there(judge):
    results = judge(row for row in rows() if (row[0], row[-1]) != ("new", "yard"))
    assert "cannot be judged" in results.domains["yard"].sentences["new"]
    assert results.summary.cells[-1] == ["new", "yard", "0 of 3", "–", "–", "–", "inconclusive"]


@pytest.mark.parametrize("column", [0, 2], ids=["of the variant", "of each prompt"])
def test_a_column_that_does_not_group_the_prompts_gives_no_breakdown(judge, column):
    results = judge([*row[:-1], row[column]] for row in rows())
    assert results.domains == {} and results.verdicts == {"new": "better"}


def test_a_table_alone_needs_its_control_named(judge):
    with pytest.raises(InputError, match="--control: flow or new"):
        judge(rows(), control=None)
