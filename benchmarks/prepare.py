"""Reading clips, scaling them and making their track labels, against a plain serial loop."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import serial_loop as serial
from harness import Options, Row, main

from motiontune.data.dataset import plan_dataset
from motiontune.data.windows import WindowRequest, map_windows
from motiontune.files.cache import Cache
from motiontune.geometry import Geometry
from motiontune.tracks.labels import MOST_CORNERS, rasterise, track_labeller

GEOMETRY = Geometry(space_stride=16)
STORED_SIZE = 720, 1248


def rows(options: Options) -> Iterator[Row]:
    with TemporaryDirectory() as clips, TemporaryDirectory() as caches:
        paths = serial.write_clips(Path(clips), options, STORED_SIZE)
        for path in paths:
            path.with_suffix(".txt").write_text("A texture slides.")
        request = WindowRequest(GEOMETRY, 24, 17, None, serial.SIZE, buckets=False)
        planned = plan_dataset(Path(clips), request, Cache(Path(caches))).usable
        windows = {clip.path: clip.windows[0] for clip in planned}
        labeller = track_labeller(GEOMETRY, "klt")

        def ours() -> np.ndarray:
            cache = Cache(Path(mkdtemp(dir=caches)))
            made = map_windows(lambda w, x: (w, labeller.fetch(cache, w, x)), windows.values())
            labels = dict(made)
            return np.stack([labels[windows[path]]["displacement"] for path in paths])

        def loop() -> np.ndarray:
            return np.stack([displacements(serial.read(path)) for path in paths])

        setting = f"{len(paths)} clips of {windows[paths[0]].frames}×720×1248, to 480×832"
        yield from serial.race_both_loops(options, "prepare", setting, ours, loop)


def displacements(frames: np.ndarray) -> np.ndarray:
    grid, found = GEOMETRY.token_grid(1, serial.SIZE)[1:], []
    for start in range(0, len(frames) - 4, 4):
        points = serial.corners(frames[start], MOST_CORNERS)
        tracks = serial.follow(frames[start : start + 5], points, serial.lucas_kanade)
        found.append(rasterise(tracks, grid, GEOMETRY.token_width)[0])
    return np.stack(found)


if __name__ == "__main__":
    main(serial.parser(__doc__).parse_args(), rows)
