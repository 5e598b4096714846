import pytest
import torch
from safetensors.torch import load_file

from motiontune.files.marks import BLANK_MARK, fill_mark, read_mark
from motiontune.files.weights import marked_weights
from motiontune.simulator.clips import draw_clip
from motiontune.video import Video, read_video, write_video
from motiontune.video.write import marked_mp4

VIDEO = Video(draw_clip(0, 0).frames, 8)
WEIGHTS = {"a": torch.arange(300_000.0)}
WRITERS = {
    "video": lambda: marked_mp4(VIDEO),
    "weights": lambda: marked_weights(WEIGHTS, {"step": "1", "format": "pt"}),
    "text": lambda: fill_mark(f"A card.\n<!-- {BLANK_MARK} -->\n".encode()),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_mark_is_repeatable_and_shows_any_change(write, tmp_path):
    content, path = write(), tmp_path / "file"
    assert content == write()
    path.write_bytes(content)
    assert read_mark(path) == "intact"
    for changed in (b"?" + content[1:], content[:-1] + b"?", content[:-1], content + b"\n"):
        path.write_bytes(changed)
        assert read_mark(path) == "changed"


def test_a_mark_changes_no_pixel_and_no_weight(tmp_path):
    write_video(VIDEO, tmp_path / "plain.mp4")
    assert read_mark(tmp_path / "plain.mp4") == "missing"
    (tmp_path / "marked.mp4").write_bytes(marked_mp4(VIDEO))
    plain, marked = (read_video(tmp_path / f"{name}.mp4") for name in ("plain", "marked"))
    assert (plain.frames == marked.frames).all()
    (tmp_path / "a.safetensors").write_bytes(marked_weights(WEIGHTS, {}))
    assert load_file(tmp_path / "a.safetensors")["a"].equal(WEIGHTS["a"])
