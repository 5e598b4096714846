"""The default metrics of videos that are not yet cached, against a plain serial loop."""

import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

import cv2
import numpy as np
import serial_loop as serial
from harness import Options, Row, main
from scipy.ndimage import map_coordinates

from motiontune.evaluation.metrics.tracking import summarise
from motiontune.evaluation.scoring import score_files


def rows(options: Options) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        paths = serial.write_clips(Path(folder), options, serial.SIZE)
        # Metrics differ in scale by thousands, so each is compared as a multiple of this.
        units = measure(paths[0])

        def table(videos: list[dict[str, float]]) -> np.ndarray:
            return np.array([[video[name] / units[name] for name in units] for video in videos])

        def ours() -> np.ndarray:
            with patch.dict(os.environ, MOTIONTUNE_CACHE=mkdtemp(dir=folder)):
                return table(list(score_files(paths).videos.values()))

        def loop() -> np.ndarray:
            return table([measure(path) for path in paths])

        setting = f"{len(paths)} videos of {len(serial.read(paths[0]))}×480×832"
        yield from serial.race_both_loops(options, "score", setting, ours, loop)


def measure(path: Path) -> dict[str, float]:
    frames, search = serial.read(path), cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)

    def dense(a: np.ndarray, b: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, bool]:
        flow = search.calc(serial.grey(a), serial.grey(b), None).transpose(2, 0, 1)
        moves = [map_coordinates(axis, points.T[::-1], order=1, mode="nearest") for axis in flow]
        return points + np.transpose(moves), True

    points, values = serial.corners(frames[0], 500), {}
    for tracker, step in {"klt": serial.lucas_kanade, "dis": dense}.items():
        summary = summarise(serial.follow(frames, points, step))
        values |= {f"{tracker}_{name}": float(value) for name, value in summary.items()}
    laplacians = (cv2.Laplacian(serial.grey(frame), cv2.CV_64F) for frame in frames)
    values["sharpness"] = np.mean([laplacian.var() for laplacian in laplacians])
    values["motion"] = np.mean([cv2.absdiff(a, b).mean() for a, b in pairwise(frames)])
    return values


if __name__ == "__main__":
    main(serial.parser(__doc__).parse_args(), rows)
