import math

import numpy as np
import pytest

from motiontune import Video
from motiontune.pages.figures import MOST_POINTS, smooth, thin
from motiontune.pages.run import RunPage, write_run_page
from motiontune.pages.videos import VideoRow


def noise(frames, height=64, width=64):
    return Video(
        np.random.default_rng(0).integers(256, size=(frames, height, width, 3), dtype="u1"), 16
    )


def log(steps):
    lines = [{"step": step, "flow_loss": 1 / step} for step in range(1, steps + 1)]
    return [{"step": 0, "heldout_loss": 1.0}, *lines]


def test_it_plays_offline_on_a_phone_and_keeps_markup_as_text(visit, plays, markup, tmp_path):
    row = VideoRow(markup, {markup: noise(9), "wide": noise(17, 45, 701)}, markup)
    run = RunPage(
        markup, markup, 5, 5, False, {markup: markup}, [markup], log(5), [row], {markup: "a#b"}
    )
    write_run_page(tmp_path / "report.html", run)
    page = visit(tmp_path / "report.html", width=360)
    assert plays(page) == 2
    assert page.inner_text("body").count(markup) == 9
    assert page.locator("img").count() == 0
    assert page.get_attribute("a", "href") == "./a%23b"
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_videos_of_a_row_pause_and_seek_together(visit, plays, tmp_path):
    row = VideoRow("a prompt", {"short": noise(16), "long": noise(32)})
    write_run_page(tmp_path / "report.html", RunPage("run", "Done.", 1, 1, rows=[row]))
    page = visit(tmp_path / "report.html")
    plays(page)
    assert page.locator("video").first.bounding_box()["width"] > 3 * 64
    state = "[...document.querySelectorAll('video')].map((v) => [v.paused, v.currentTime])"
    page.fill("input[type=range]", "0.25")
    assert page.evaluate(state) == [[True, 0.5], [True, 0.5]]
    page.fill("input[type=range]", "0.75")
    assert page.evaluate(state) == [[True, 1], [True, 1.5]]
    page.click("[data-pause]")
    # The short one waits at its end, and starts again only with the long one.
    page.wait_for_function("() => document.querySelector('video').currentTime < 1")
    assert page.evaluate(state)[1][1] < 1.5


def test_on_a_crowded_page_only_the_rows_in_sight_play(visit, tmp_path):
    rows = [VideoRow("a prompt", {"base": noise(9, 16, 16)})] * 50
    write_run_page(tmp_path / "report.html", RunPage("run", "Done.", 1, 1, rows=rows))
    page = visit(tmp_path / "report.html", width=360)
    played = "(index) => document.querySelectorAll('video')[index].played.length > 0"
    page.wait_for_function(played, arg=0)
    assert not page.evaluate(played, 49)
    page.locator("video").last.scroll_into_view_if_needed()
    page.wait_for_function(played, arg=49)


@pytest.mark.parametrize(("training", "status"), [(True, "Training"), (False, "Stopped")])
def test_it_reloads_only_while_training(training, status, tmp_path):
    write_run_page(
        tmp_path / "report.html", RunPage("run", "So far.", 0, 9, training, metrics=log(0))
    )
    html = (tmp_path / "report.html").read_text()
    assert ('http-equiv="refresh"' in html) == training
    assert f">{status}<" in html and html.count("<svg") == 1


def test_a_long_log_with_gaps_makes_a_small_page(tmp_path):
    lines = [*log(50_000), {"step": 50_001, "flow_loss": math.nan, "gate": None}]
    write_run_page(tmp_path / "report.html", RunPage("run", "Done.", 1, 1, metrics=lines))
    html = (tmp_path / "report.html").read_text()
    assert len(html) < 60_000 and html.count("<svg") == 2


def test_thinning_and_smoothing_keep_the_trend_and_drop_the_noise():
    trend = np.linspace(1, 0, 12_000)
    drawn = smooth(thin(trend + np.random.default_rng(0).normal(0, 0.3, len(trend))))
    assert len(drawn) == MOST_POINTS
    assert np.abs(drawn - thin(trend)).max() < 0.05


def test_an_odd_last_card_is_as_large_as_the_rest(visit, tmp_path):
    rows = [VideoRow("a prompt", {"base": noise(2, 16, 16), "tuned": noise(2, 16, 16)})] * 3
    write_run_page(tmp_path / "report.html", RunPage("run", "Done.", 1, 1, rows=rows))
    boxes = [v.bounding_box() for v in visit(tmp_path / "report.html").locator("video").all()]
    assert len({box["y"] for box in boxes}) == 2
    assert len({round(box["width"]) for box in boxes}) == 1
