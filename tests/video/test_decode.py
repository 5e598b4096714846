"""Damaged files, limits and playlists."""

import os
import socket

import numpy as np
import pytest

from motiontune.errors import InputError
from motiontune.video import read, read_frames, read_video, scan_video


def test_damage_ends_a_scan_but_is_an_error_for_a_whole_read(encode, pan):
    path = encode(pan(30, speed=5), container={"movflags": "faststart"})
    whole = read_video(path).frames
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    scan = scan_video(path)
    assert scan.damaged and 0 < scan.frames < scan.promised == 30
    assert np.array_equal(read_frames(path, range(scan.frames)), whole[: scan.frames])
    with pytest.raises(InputError, match=rf"a\.mp4 is damaged after frame {scan.frames}"):
        read_video(path)


def test_a_recording_that_begins_between_keyframes_starts_at_the_next(encode, pan, psnr):
    path = encode(pan(30), "a.ts", options={"crf": "2", "g": "10", "bf": "0"})
    path.write_bytes(path.read_bytes()[188 * 20 :])
    assert psnr(read_video(path).frames, pan(30)[10:]) > 40


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.mkdir(), "no pictures"),
        (lambda path: path.write_text("<html>Sign in</html>"), "not a video"),
        (os.mkfifo, "not an ordinary file"),
    ],
)
def test_what_is_not_a_video_is_named(tmp_path, make, message):
    make(tmp_path / "a.mp4")
    with pytest.raises(InputError, match=rf"a\.mp4.*{message}"):
        read_video(tmp_path / "a.mp4")


def test_a_file_past_the_limits_is_refused(encode, monkeypatch, pan, tmp_path):
    with pytest.raises(InputError, match="limit of 6 hours"):
        scan_video(encode(pan(2), "long.mkv", times=[0, 7 * 3600 * 1000]))
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W12000 H9000 F25:1 Ip C420\nFRAME\n")
    with pytest.raises(InputError, match="limit of 8192x8192"):
        scan_video(tmp_path / "huge.y4m")
    monkeypatch.setattr(read, "MAX_VIDEO_BYTES", 30_000)
    with pytest.raises(InputError, match="read whole"):
        read_video(encode(pan()))


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
    ],
)
def test_a_playlist_opens_neither_the_network_nor_another_file(
    encode, pan, tmp_path, name, playlist
):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        for target in (url, encode(pan(), "a.ts").name):
            (tmp_path / name).write_text(playlist.format(target))
            with pytest.raises(InputError, match="not a video"):
                read_video(tmp_path / name)
        with pytest.raises(InputError, match="No such file"):
            read_video(url)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.mkv", "libx264", "yuv420p"),
        ("a.ts", "mpeg2video", "yuv420p"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.gif", "gif", "rgb8"),
    ],
)
def test_a_damaged_file_is_refused_or_gives_every_frame_that_its_scan_counted(
    encode, pan, name, codec, layout
):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = encode(pan(12), name, codec, layout, fps=25, options={}, container=options)
    sound, refused = path.read_bytes(), 0
    for seed in range(int(os.environ.get("DAMAGED_FILES", 70))):
        random, content = np.random.default_rng(seed), np.frombuffer(sound, np.uint8).copy()
        at = int(len(content) * random.random() ** 2)  # Headers are the likeliest to matter.
        match seed % 4:
            case 0:
                content = content[:at]
            case 1:
                content[at : at + random.integers(1, 200)] = random.choice([0, 255])
            case 2:
                content = np.delete(content, slice(at, at + random.integers(1, 200)))
            case 3:
                content[random.integers(0, at + 1, 8)] = random.integers(0, 256, 8)
        path.write_bytes(content.tobytes())
        try:
            scan = scan_video(path)
        except InputError as error:
            assert name in str(error)
            refused += 1
            continue
        assert (np.diff(scan.times) > 0).all() and 0 < scan.fps < np.inf
        assert len(read_frames(path, range(scan.frames), (16, 16))) == scan.frames
    assert 0 < refused < seed
