import shutil

import pytest

import motiontune

MARKUP = '<img src=x onerror="document.title=1"></script> {{ 7 * 7 }} $x^$ 猫'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open a page. The test fails on any console error, or any request outside its folder."""
    faults = []
    context = browser.new_context(offline=True)
    context.set_default_timeout(120_000)

    def visit(path, width=1200):
        allowed = ("data:", "blob:", f"{path.parent.as_uri()}/")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith(allowed) or faults.append(r.url))
        page.goto(path.as_uri())
        return page

    yield visit
    context.close()
    assert not faults


@pytest.fixture(scope="session")
def plays():
    def plays(page):
        """Wait until every video has shown moving pictures, and say how many there are."""
        page.wait_for_function(
            """() => [...document.querySelectorAll("video")].every(
                (video) => video.videoWidth && video.played.length && video.played.end(0) > 0.2)"""
        )
        return page.locator("video").count()

    return plays


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture
def compared(world_clips, tmp_path):
    """A comparison of two folders, in which the contender is the control upside down."""
    for number, path in enumerate(sorted(world_clips.rglob("*.mp4"))[:4]):
        video = motiontune.read_video(path)
        for side, frames in ("plain", video.frames), ("<i>tuned", video.frames[:, ::-1]):
            file = tmp_path / side / f"take {number}.mp4"
            motiontune.write_video(motiontune.Video(frames, video.fps), file)
            file.with_suffix(".txt").write_text(f"{MARKUP} {number}", encoding="utf-8")
    out = tmp_path / "out"
    motiontune.compare(tmp_path / "plain", tmp_path / "<i>tuned", out=out, metrics=["klt"])
    return out
