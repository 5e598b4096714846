import json

from motiontune import report
from motiontune.pages import comparison


def test_it_opens_with_the_verdict_and_plays_every_prompt(compared, visit, plays, markup, tmp_path):
    results = json.loads((compared / "results.json").read_text())
    alone = tmp_path / "elsewhere" / "report.html"
    alone.parent.mkdir()
    (compared / "report.html").rename(alone)
    page = visit(alone, width=360)
    assert plays(page) == 8
    assert page.inner_text("h1") == results["headline"]
    assert page.inner_text("h1 + p") == results["figures"]
    assert page.locator("h2").all_inner_texts()[:2] == ["Videos", "Summary"]
    assert page.locator(".prompt bdi").all_inner_texts() == [f"{markup} {n}" for n in range(4)]
    assert page.locator("img, i").count() == 0
    assert page.locator("svg text", has_text="<i>tuned").count() >= 3
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for name in ("prompts", "settings", "videos"):
        assert results["hashes"][name] in page.inner_text("body")


def test_the_table_of_figures_fits_a_laptops_screen(visit, tmp_path):
    rows = [
        f"{variant},{seed},p{prompt},{metric},{1 + (seed + 1) * (prompt + 1) * slope}"
        for variant, slope in (("flow", 1.234e-5), ("feedback-with-surgery", -7.777e-5))
        for metric in ("cotracker3_cycle_error", "vbench_background_consistency", "sharpness")
        for seed in range(5)
        for prompt in range(3)
    ]
    (tmp_path / "table.csv").write_text("\n".join(["variant,seed,prompt,metric,value", *rows]))
    page = visit(report(tmp_path / "table.csv", control="flow", out=tmp_path / "out").page)
    for table in "#summary", "#figures":
        assert page.locator(table).evaluate("e => e.scrollWidth - e.clientWidth") == 0


def test_rows_that_do_not_fit_are_counted(compared, tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "MOST_VIDEOS", 2)
    html = report(compared / "scores.csv", control="plain", out=tmp_path / "again").page.read_text()
    assert html.count("<video") == 2 and "leaves out the last 3 rows" in html
