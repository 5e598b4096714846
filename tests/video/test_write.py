import io

import av
import numpy as np
import pytest

from motiontune.errors import InputError
from motiontune.video import Video, read_video, write_video
from motiontune.video.write import encode_frames, write_exact_frames


@pytest.mark.parametrize(("size", "fps"), [((64, 64), 8), ((33, 47), 24000 / 1001)])
def test_a_written_video_reads_back_closely(pan, psnr, tmp_path, size, fps):
    write_video(Video(pan(9, size), fps), tmp_path / "new/a.mp4")
    video = read_video(tmp_path / "new/a.mp4")
    assert video.fps == pytest.approx(fps)
    assert psnr(video.frames, pan(9, size)) > 37


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (220, 30, 30), (20, 200, 90)])
def test_ffmpeg_sees_the_written_colours(ffmpeg, tmp_path, colour):
    write_video(Video(np.full((1, 32, 32, 3), colour, np.uint8), 8), tmp_path / "a.mp4")
    raw = ffmpeg("-i", tmp_path / "a.mp4", "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    assert np.abs(np.frombuffer(raw, np.uint8).reshape(-1, 3) - np.array(colour)).max() <= 3


def test_a_page_gets_what_every_browser_plays(pan):
    content = encode_frames(pan(5, (33, 47)), 8)
    assert content.index(b"moov") < content.index(b"mdat")
    with av.open(io.BytesIO(content)) as file:
        codec = file.streams.video[0].codec_context
        assert (codec.name, codec.profile, codec.pix_fmt) == ("h264", "High", "yuv420p")
        assert (codec.height, codec.width, codec.colorspace, codec.color_range) == (34, 48, 1, 1)


def test_the_same_video_gives_the_same_bytes_and_no_tag_of_its_source(encode, pan, tmp_path):
    source = encode(pan(), "a.mkv", setup=lambda stream: stream.metadata.update(location="+48.85"))
    assert b"+48.85" in source.read_bytes()
    for name in ("b.mp4", "c.mp4"):
        write_video(read_video(source), tmp_path / name)
    assert (tmp_path / "b.mp4").read_bytes() == (tmp_path / "c.mp4").read_bytes()
    assert b"+48.85" not in (tmp_path / "b.mp4").read_bytes()


def test_what_cannot_be_written_is_refused(pan, tmp_path):
    with pytest.raises(InputError, match=r"a\.mp4"):
        write_video(Video(pan(), 8), tmp_path / "a.gif")
    with pytest.raises(InputError, match="uint8"):
        Video(pan() / 255, 8)
    assert not list(tmp_path.iterdir())


def test_a_temporary_folder_that_cannot_be_written_is_named(monkeypatch, pan, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(InputError, match=r"Cannot write .*gone"):
        encode_frames(pan(), 8)


@pytest.mark.parametrize("size", [(16, 32), (33, 47)])
def test_exact_frames_read_back_as_the_same_pixels(tmp_path, size):
    noise = np.random.default_rng(0).integers(0, 256, (3, *size, 3), np.uint8)
    write_exact_frames(iter(noise), 8, tmp_path / "a.mp4")
    video = read_video(tmp_path / "a.mp4")
    assert np.array_equal(video.frames, noise) and video.fps == 8
