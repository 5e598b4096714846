import shutil
import subprocess
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import Interpolation

EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND


@pytest.fixture(scope="session")
def pan():
    """A smooth colour texture that slides left by `speed` pixels a frame."""

    def draw(count=6, size=(48, 64), speed=1, seed=0):
        height, width = size[0], size[1] + count * speed
        coarse = np.random.default_rng(seed).integers(30, 225, (height // 8, width // 8, 3), "u1")
        texture = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
        return np.stack([texture[:, t * speed : t * speed + size[1]] for t in range(count)])

    return draw


@pytest.fixture
def encode(tmp_path):
    """Write frames with PyAV alone. `times` are milliseconds, and `setup` may alter the stream."""

    def write(frames, name="a.mp4", codec="libx264", layout="yuv444p", fps=10, **more):
        with av.open(tmp_path / name, "w", options=more.get("container", {})) as file:
            stream = file.add_stream(codec, rate=fps, options=more.get("options", {"crf": "2"}))
            stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], layout
            if times := more.get("times"):
                stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
            for tag, value in more.get("tags", {}).items():
                setattr(stream.codec_context, tag, value)
            more.get("setup", id)(stream)
            for index, pixels in enumerate(frames):
                frame = av.VideoFrame.from_ndarray(pixels.copy(), more.get("source", "rgb24"))
                frame = frame.reformat(
                    format=layout, interpolation=EXACT, **more.get("conversion", {})
                )
                frame.pts = times[index] if times else index
                frame.time_base = stream.codec_context.time_base or 1 / Fraction(fps)
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def psnr():
    def measure(a, b):
        assert a.shape == b.shape
        return 10 * np.log10(255**2 / max(np.mean((a.astype(float) - b) ** 2), 1e-9))

    return measure


@pytest.fixture
def ffmpeg():
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")

    def run(*arguments):
        command = ["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True).stdout

    return run
