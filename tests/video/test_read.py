from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import motiontune
from motiontune.backbone.wan.pretrained import open_pretrained
from motiontune.data.layouts.folders import find_entries
from motiontune.errors import InputError
from motiontune.video import find_videos, read_frames, read_image, read_video, scan_video
from motiontune.video.decode import decode
from motiontune.workflows.edit.clips import read_source


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_and_mirroring_are_applied(encode, pan, psnr, turns, mirror):
    path = encode(pan(), setup=lambda stream: stream.set_display_rotation(90 * turns, mirror))
    upright = np.rot90(pan(), turns, axes=(1, 2))
    assert psnr(read_video(path).frames, upright[:, :, ::-1] if mirror else upright) > 40


@pytest.mark.parametrize(("turns", "size"), [(0, (48, 96)), (1, (96, 48))])
def test_pixels_are_made_square(encode, pan, psnr, turns, size):
    path = encode(
        pan(),
        tags={"sample_aspect_ratio": Fraction(3, 2)},
        setup=lambda stream: stream.set_display_rotation(90 * turns),
    )
    frame = read_video(path).frames[0]
    assert frame.shape[:2] == size
    assert psnr(frame, np.rot90(cv2.resize(pan()[0], (96, 48)), turns)) > 35


@pytest.mark.parametrize("colour_range", [1, 2])
@pytest.mark.parametrize(("matrix", "tag"), [("ITU601", 6), ("ITU709", 1)])
def test_colour_range_and_matrix_are_honoured(encode, pan, psnr, matrix, tag, colour_range):
    path = encode(
        pan(),
        tags={"colorspace": tag, "color_range": colour_range},
        conversion={"dst_colorspace": matrix, "dst_color_range": colour_range},
    )
    assert psnr(read_video(path).frames, pan()) > 42


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.MKV", "ffv1", "gray"),
        ("a.mkv", "ffv1", "yuv422p10le"),
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.Mov", "png", "rgba"),
        ("a.ts", "libx264", "yuv444p"),
        ("a.gif", "gif", "rgb8"),
    ],
)
def test_odd_sizes_in_any_format_match_ffmpeg(encode, ffmpeg, pan, psnr, name, codec, layout):
    path = encode(pan(size=(41, 53)), name, codec, layout, options={})
    flags = "bicubic+accurate_rnd+full_chroma_int"
    raw = ffmpeg("-i", path, "-sws_flags", flags, "-pix_fmt", "rgb24", "-f", "rawvideo", "-")
    video = read_video(path)
    assert psnr(video.frames, np.frombuffer(raw, np.uint8).reshape(6, 41, 53, 3)) > 45
    assert video.fps == 10


@pytest.mark.parametrize(
    ("name", "codec", "layout"), [("a.mov", "png", "rgba"), ("a.webm", "libvpx-vp9", "yuva420p")]
)
def test_transparent_pixels_are_black(encode, name, codec, layout):
    frames = np.full((3, 32, 48, 4), 200, np.uint8)
    frames[..., 3] = np.repeat([0, 128, 255], 16)
    shown = read_video(encode(frames, name, codec, layout, source="rgba")).frames
    assert np.abs(shown[:, 16, [8, 24, 40], 1] - np.array([0, 100, 200])).max() <= 3


@pytest.mark.parametrize("size", [None, (16, 16), (80, 144)])
@pytest.mark.parametrize("layout", ["yuv420p", "yuvj420p", "yuv420p10le", "gray"])
@pytest.mark.parametrize("level", [0, 255])
def test_black_and_white_are_exact(encode, level, layout, size):
    path = encode(np.full((2, 48, 64, 3), level, np.uint8), layout=layout, options={"qp": "0"})
    assert np.unique(read_frames(path, [0, 1], size)).tolist() == [level]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_a_white_picture_is_exact(tmp_path, mode):
    Image.new(mode, (64, 48), "white").save(tmp_path / "a.png")
    assert np.unique(read_image(tmp_path / "a.png", (32, 32))).tolist() == [255]


def test_a_frame_is_cropped_at_its_centre_and_never_stretched(encode):
    frame = cv2.circle(np.zeros((96, 192, 3), np.uint8), (96, 48), 30, (255, 255, 255), -1)
    disc = read_frames(encode([frame]), [0], (32, 32))[0, ..., 0] > 128
    assert disc.any(0).sum() == disc.any(1).sum() == pytest.approx(20, abs=1)
    assert np.mean(np.nonzero(disc), axis=1) == pytest.approx([15.5, 15.5], abs=0.4)


def test_shrinking_averages_fine_detail(encode):
    stripes = np.tile(np.array([0, 255], np.uint8)[None, :, None], (240, 120, 3))
    assert np.abs(read_frames(encode([stripes]), [0], (34, 34))[:, 2:-2, 2:-2] - 127.5).max() < 4


def test_chosen_frames_are_those_of_the_whole_video(encode, pan):
    path = encode(pan(12))
    assert np.array_equal(read_frames(path, [9, 2, 2]), read_video(path).frames[[9, 2, 2]])
    with pytest.raises(InputError, match="no frame 12"):
        read_frames(path, [12])


def test_frames_hidden_by_an_edit_list_are_not_shown(encode, pan, psnr):
    video = read_video(encode(pan(8, speed=4), times=list(range(-200, 600, 100))))
    assert psnr(video.frames, pan(8, speed=4)[2:]) > 40


def test_cover_art_and_sound_are_passed_over(encode, ffmpeg, pan, psnr, tmp_path):
    Image.new("RGB", (200, 200)).save(tmp_path / "cover.png")
    inputs = ["-f", "lavfi", "-i", "sine=d=1", "-i", tmp_path / "cover.png", "-i", encode(pan())]
    maps = ["-map", "0", "-map", "1", "-c:v", "copy", "-disposition:v:0", "attached_pic"]
    ffmpeg(*inputs, *maps, "-map", "2", tmp_path / "all.mp4")
    ffmpeg(*inputs, *maps, tmp_path / "song.mp4")
    assert psnr(read_video(tmp_path / "all.mp4").frames, pan()) > 40
    with pytest.raises(InputError, match=r"song\.mp4 has no video stream"):
        read_video(tmp_path / "song.mp4")


def test_a_stream_that_changes_size_keeps_its_first_size(encode, pan, tmp_path):
    parts = [encode(pan(size=size), f"{size[0]}.ts") for size in ((48, 64), (96, 128))]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    video = read_video(tmp_path / "both.ts")
    assert (video.frames.shape, video.fps) == ((12, 48, 64, 3), 10)


def hdr_patches(encode, transfer, signals):
    """How flat patches of these R'G'B' signals are shown."""
    row = np.round(np.repeat(np.array(signals), 16, axis=0) * 65535).astype(np.uint16)
    path = encode(
        [np.tile(row, (16, 1, 1))],
        layout="yuv444p10le",
        source="rgb48le",
        tags={"color_trc": transfer, "color_primaries": 9, "colorspace": 9, "color_range": 1},
        conversion={"dst_colorspace": av.video.reformatter.Colorspace(9), "dst_color_range": 1},
    )
    return read_video(path).frames[0, 8, 8::16].astype(int)


# Signals for 0, 26 (a grey card), 203 (white paper), 500 and 1000 nits, from ITU-R BT.2408.
@pytest.mark.parametrize(
    ("transfer", "levels"), [(16, [0, 0.38, 0.58, 0.677, 0.76]), (18, [0, 0.38, 0.75, 0.893, 1])]
)
def test_hdr_keeps_its_greys_and_highlights(encode, transfer, levels):
    shown = hdr_patches(encode, transfer, [[level] * 3 for level in levels])
    assert np.ptp(shown, axis=1).max() <= 2
    black, card, paper, cloud, peak = shown[:, 1]
    assert black == 0 and peak >= 254
    assert card == pytest.approx(255 * (26 / 203) ** (1 / 2.4), abs=3)
    assert 205 < paper < cloud - 10 < peak - 15


def test_an_hdr_sky_stays_blue(encode):
    sky = np.array([90, 150, 220])
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    light = (to_bt2020 @ (sky / 255) ** 2.4 * 203 / 10_000) ** 0.1593
    signal = ((0.8359 + 18.8516 * light) / (1 + 18.6875 * light)) ** 78.84375
    shown = hdr_patches(encode, 16, [signal])[0]
    assert shown / shown.max() == pytest.approx(sky / sky.max(), abs=0.03)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_shown_upright(pan, psnr, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pan()[0]).save(tmp_path / "a.jpg", exif=exif, quality=98, subsampling=0)
    upright = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")))
    assert psnr(read_image(tmp_path / "a.jpg"), upright) > 40


@pytest.mark.parametrize("suffix", ["png", "bmp", "tiff", "webp"])
def test_a_folder_of_frames_is_read_in_numerical_order(pan, tmp_path, suffix):
    for index, frame in enumerate(pan(12)):
        Image.fromarray(frame).save(tmp_path / f"f{index}.{suffix}", lossless=True)
    assert np.array_equal(read_video(tmp_path).frames, pan(12))


def test_names_are_only_names(encode, pan):
    path = encode(pan())
    for name in ("concat:a|b.mp4", "frame%03d.png", "日本 語.v2.MP4", "wrong.avi"):
        path = path.rename(path.with_name(name))
        assert len(read_video(path).frames) == 6


def test_videos_are_found_without_a_systems_litter(tmp_path):
    wanted = ["a.MP4", "sub/b.Mov", "sub/ü 1.2.webm"]
    litter = ["._a.MP4", "__MACOSX/a.mp4", ".trash/c.mp4", "a.txt", "run/.motiontune-run"]
    for name in [*wanted, *litter, "run/preview.mp4"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert find_videos(tmp_path) == [tmp_path / name for name in wanted]


def test_edit_refuses_a_long_source_whose_header_has_no_frame_count(encode, pan):
    short, long = encode(pan(12), "short.mkv"), encode(pan(12), "long.mkv", fps=1)
    builtin = open_pretrained("builtin")
    assert not next(decode(short)).header.frames
    assert len(read_source(short, builtin, "The source").frames) == 12
    with pytest.raises(InputError, match=r"lasts over 8.5 s.*best to"):
        read_source(long, builtin, "The source")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_tags_that_are_not_utf8_are_no_obstacle(name, pan, encode):
    def titled(stream):
        stream.metadata["handler_name"] = stream.container.metadata["title"] = "cafX"

    path = encode(pan(), name, setup=titled)
    expected, content = read_video(path).frames, path.read_bytes()
    assert content.count(b"cafX") == 2
    path.write_bytes(content.replace(b"cafX", b"caf\xe9"))
    assert np.array_equal(read_video(path).frames, expected)


@pytest.mark.parametrize(
    ("size", "matrix"),
    [("1280x720", "bt709"), ("720x1280", "bt709"), ("1280x536", "bt709"), ("720x576", "bt601")],
)
def test_untagged_video_is_bt709_from_hd_sizes_up(ffmpeg, tmp_path, size, matrix):
    green = f"color=0x20c040:s={size},format=rgb24,scale=out_color_matrix={matrix},format=yuv420p"
    ffmpeg("-f", "lavfi", "-i", green, "-frames:v", 1, tmp_path / "a.y4m")
    assert read_image(tmp_path / "a.y4m")[9, 9].tolist() == pytest.approx((32, 192, 64), abs=2)


def test_a_tag_outranks_the_size_and_a_large_jpeg_stays_bt601(encode, tmp_path):
    green = np.full((1, 720, 1280, 3), (32, 192, 64), np.uint8)
    Image.fromarray(green[0]).save(tmp_path / "a.jpg")
    for path in (encode(green, tags={"colorspace": 6}), tmp_path / "a.jpg"):
        assert read_image(path)[9, 9].tolist() == pytest.approx((32, 192, 64), abs=2)


@pytest.mark.parametrize("order", ["tff", "bff"])
@pytest.mark.parametrize("count", [2, 6])
def test_interlaced_video_loses_its_combs_and_keeps_its_frames(
    encode, ffmpeg, pan, psnr, tmp_path, order, count
):
    fields, path = pan(2 * count, (64, 96), speed=3), tmp_path / "interlaced.mp4"
    weaving = ["-vf", f"interlace=scan={order}:lowpass=0", "-flags", "+ildct+ilme", "-crf", 2]
    ffmpeg("-i", encode(fields, fps=50), *weaving, path)
    raw = ffmpeg("-i", path, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    combed, video = np.frombuffer(raw, np.uint8).reshape(-1, 64, 96, 3), read_video(path)
    assert psnr(combed, fields[::2]) < 25 and psnr(video.frames, fields[::2]) > 35
    assert np.array_equal(read_frames(path, [count - 1])[0], video.frames[-1])
    scan = scan_video(path)
    assert scan.interlaced and scan.times == pytest.approx(np.arange(count) / 25)


def save_webp(frames, path, duration=50):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=duration, lossless=True)
    return path


def test_an_animated_webp_gives_its_frames_at_their_times(pan, tmp_path):
    path = save_webp(pan(5), tmp_path / "a.webp", duration=[50, 50, 200, 50, 50])
    video = read_video(path)
    assert np.array_equal(video.frames, pan(5)) and video.fps == 20
    assert scan_video(path).times == pytest.approx([0, 0.05, 0.1, 0.3, 0.35])


def test_an_animated_webp_is_a_video_in_a_folder_and_a_still_one_is_not(pan, tmp_path):
    moving = save_webp(pan(9, (64, 64)), tmp_path / "a.WEBP")
    (tmp_path / "a.txt").write_text("a pan")
    Image.fromarray(pan()[0]).save(tmp_path / "still.webp", exif=b"Exif\0\0II*\0")
    assert [row["path"] for row in motiontune.score(tmp_path).videos] == [str(moving)]
    assert [(entry.path, entry.caption) for entry in find_entries(tmp_path)[0]] == [
        (moving, "a pan")
    ]


def test_a_torn_or_huge_animated_webp_is_named(pan, tmp_path):
    content = (path := save_webp(pan(), tmp_path / "a.webp")).read_bytes()
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"a\.webp is unreadable"):
        read_video(path)
    path.write_bytes(content[:24] + b"\xff\x3f\0" * 2 + content[30:])
    with pytest.raises(InputError, match="limit of 8192x8192"):
        read_video(path)
