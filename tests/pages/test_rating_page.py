import json

import numpy as np

from motiontune import rate, read_video


def shown(page, package):
    """The left and the right half of the one video, at the clips' own size."""
    frames = read_video(package / page.locator("video").get_attribute("src")).frames[:, ::2, ::2]
    return frames[:, :, :64], frames[:, :, -64:]


def test_a_rater_answers_by_keyboard_and_the_tally_unblinds_them(
    compared, visit, plays, markup, tmp_path
):
    rating = rate(compared)
    page = visit(rating.page)

    def prefer_the_contender():
        assert plays(page) == 1
        caption, number = page.inner_text(".prompt").rsplit(" ", 1)
        assert caption == markup
        tuned = read_video(tmp_path / f"<i>tuned/take {number}.mp4").frames.astype(int)
        errors = [np.abs(half - tuned).mean() for half in shown(page, rating.package)]
        page.keyboard.press(["ArrowLeft", "ArrowRight"][np.argmin(errors)])

    page.keyboard.press("ArrowDown")
    page.keyboard.press("Backspace")
    prefer_the_contender()
    page.reload()
    assert page.inner_text("#position") == "Pair 2 of 4"
    prefer_the_contender()
    prefer_the_contender()
    with page.expect_download() as download:
        page.keyboard.press("ArrowDown")
    download.value.save_as(compared / download.value.suggested_filename)

    tally = rate(compared).tally
    assert (tally.raters, tally.wins, tally.losses, tally.ties) == (1, 3, 0, 1)


def test_nothing_in_the_package_reveals_a_side(compared, tmp_path):
    rating = rate(compared)
    assert not rating.key.is_relative_to(rating.package)
    record = json.loads((compared / "comparison.json").read_text())
    secrets = ["plain", "tuned", "control", "contender", "take ", tmp_path.name]
    secrets += [video["sha256"][:12] for video in record["videos"]]
    files = sorted(path for path in rating.package.rglob("*") if path.is_file())
    for path in files:
        content = path.read_bytes() + str(path.relative_to(rating.package)).encode()
        assert not [secret for secret in secrets if secret.encode() in content]

    videos = [path for path in files if path.suffix == ".mp4"]
    assert len(videos) == 4, "a file for each side would tell the blurrier one by its size"
    originals = {path.read_bytes() for side in tmp_path.glob("*n*") for path in side.glob("*.mp4")}
    assert len(originals) == 8 and not originals & {path.read_bytes() for path in videos}
