"""Clips to measure on, and the plain serial loop over PyAV and OpenCV that is the baseline."""

import argparse
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import av
import av.filter
import cv2
import harness
import numpy as np
from harness import Options, Race, Row, Side

from motiontune.perception.tracks import Tracks
from motiontune.threads import thread_count
from motiontune.video.display import CHROMA_SITING, EXACT_SCALING
from motiontune.video.write import encode_frames

SIZE = HEIGHT, WIDTH = 480, 832


def parser(about: str | None) -> argparse.ArgumentParser:
    found = harness.parser(about)
    found.add_argument("--clips", type=int, default=2 * thread_count())
    return found


def write_clips(folder: Path, options: Options, size: tuple[int, int]) -> list[Path]:
    """H.264 of a texture that slides and turns, with a corner every few pixels."""
    count, frames = (1, 5) if options.tiny else (options.clips, 17)
    paths = [folder / f"{index}.mp4" for index in range(count)]
    for seed, path in enumerate(paths):
        coarse = np.random.default_rng(seed).integers(0, 256, (60, 104, 3), np.uint8)
        texture = cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC)
        moves = (cv2.getRotationMatrix2D((0, 0), 0.1 * t, 1 + 0.002 * t) for t in range(frames))
        pixels = [
            cv2.warpAffine(texture, m, size[::-1], borderMode=cv2.BORDER_REFLECT) for m in moves
        ]
        path.write_bytes(encode_frames(np.stack(pixels), 24))
    return paths


def race_both_loops(
    options: Options, case: str, setting: str, ours: Side, loop: Side
) -> Iterator[Row]:
    """Left alone, OpenCV spreads each call over the cores, so the loop is not wholly serial."""

    def on_one_thread() -> np.ndarray:
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)
        try:
            return loop()
        finally:
            cv2.setNumThreads(threads)

    race, setting = Race(options, tolerance=1e-3), f"{setting}, {thread_count()} threads"
    yield race.run(case, "a serial loop, with OpenCV's own threads", setting, ours, loop)
    yield race.run(
        f"{case}-one-thread", "a serial loop on one thread", setting, ours, on_one_thread
    )


def read(path: Path) -> np.ndarray:
    """With the scaler's exact flags. Under its quicker defaults the two sides would not agree."""
    with av.open(str(path)) as container:
        stream, graph, frames = container.streams.video[0], av.filter.Graph(), []
        source = f"video_size={stream.width}x{stream.height}:pix_fmt=yuv420p:time_base=1/24"
        graph.link_nodes(
            graph.add("buffer", f"{source}:colorspace=bt709:range=tv"),
            graph.add("scale", f"{WIDTH}:{HEIGHT}:flags={EXACT_SCALING}:{CHROMA_SITING}"),
            graph.add("format", "rgb24"),
            graph.add("buffersink"),
        ).configure()
        for frame in container.decode(stream):
            graph.vpush(frame)
            frames.append(graph.vpull().to_ndarray())
        return np.stack(frames)


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def corners(image: np.ndarray, most: int) -> np.ndarray:
    return cv2.goodFeaturesToTrack(grey(image), most, 0.01, HEIGHT / 60, blockSize=3)[:, 0]


def lucas_kanade(a: np.ndarray, b: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ends, found, _ = cv2.calcOpticalFlowPyrLK(a, b, points, None, winSize=(21, 21), maxLevel=3)
    return ends.reshape(-1, 2), found.ravel() == 1


def follow(frames: np.ndarray, points: np.ndarray, step: Callable) -> Tracks:
    """Forth and back between each two frames, dropping a point once it is lost."""
    positions = np.tile(points, (len(frames), 1, 1))
    errors = np.full((len(frames) - 1, len(points)), np.inf, np.float32)
    live = np.arange(len(points))
    for t, (earlier, later) in enumerate(pairwise(frames)):
        there, found = step(earlier, later, positions[t, live])
        back, found_back = step(later, earlier, there)
        miss = np.linalg.norm(back - positions[t, live], axis=1)
        positions[t + 1, live], errors[t, live] = there, np.where(found & found_back, miss, np.inf)
        inside = np.all((there >= -0.5) & (there < (WIDTH - 0.5, HEIGHT - 0.5)), axis=1)
        live = live[(errors[t, live] < 1) & inside]
    return Tracks(positions, errors, SIZE, tolerance=1.0)
