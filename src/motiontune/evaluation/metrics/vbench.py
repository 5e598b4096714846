"""Six VBench dimensions, from VBench's own command, so that they match published figures.

VBench pins old libraries, so it runs in an environment of its own, which the user names.
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from motiontune.errors import InputError
from motiontune.evaluation.metrics.interface import FrameReader, Meter, Resources, VideoMetric
from motiontune.files.cache import Arrays
from motiontune.files.storage import read_json
from motiontune.progress import counted, say
from motiontune.video.display import Pixels
from motiontune.video.read import play_frames, read_form
from motiontune.video.write import write_frames

DIMENSIONS = {
    "subject_consistency": "Likeness of each frame to the previous and the first, by DINO",
    "background_consistency": "Likeness of each frame to the previous and the first, by CLIP",
    "motion_smoothness": "How well AMT-S restores dropped frames",
    "dynamic_degree": "1 if RAFT finds large motion, else 0",
    "aesthetic_quality": "LAION's aesthetic score",
    "imaging_quality": "MUSIQ's score for blur, noise and exposure",
}
_NON_COMMERCIAL = {"motion_smoothness": "AMT-S", "imaging_quality": "pyiqa"}
_PER_VIDEO_SCALE = {"imaging_quality": 100}
"""VBench divides this dimension's mean by 100, but not its values for each video."""


class _FileOnly(Meter):
    """VBench reads the file itself, so this wants no frame."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def wants(self, index: int) -> bool:
        return False

    def add(self, frame: Pixels) -> None:
        pass

    def result(self) -> Path:
        return self._path


def _reader(dimension: str, resources: Resources) -> FrameReader:
    if resources.vbench is None:
        raise InputError(
            f"vbench_{dimension} comes from VBench's own command. Install vbench in an "
            "environment of its own, and name that folder with --vbench."
        )
    environment = resources.vbench.absolute()
    command = shutil.which("vbench", path=environment / "bin")
    if command is None:
        raise InputError(
            f"There is no command {environment / 'bin' / 'vbench'}. Give --vbench the folder of "
            "a virtual or conda environment in which vbench is installed."
        )
    if dimension in _NON_COMMERCIAL:
        say(f"vbench_{dimension} uses {_NON_COMMERCIAL[dimension]}: non-commercial use only.")
    installed = sorted(path.name for path in environment.glob("lib/*/site-packages/vbench-*"))
    return FrameReader(
        key={"vbench": dimension, "environment": str(environment), "installed": installed},
        meter=_FileOnly,
        finish=partial(_evaluate, Path(command), dimension),
        batch=sys.maxsize,  # Each run of the command loads its model anew.
    )


def _evaluate(command: Path, dimension: str, paths: list[Path]) -> list[Arrays]:
    say(f"Running VBench's {dimension} on {counted(len(paths), 'video')}.")
    with TemporaryDirectory() as scratch:
        # VBench hands its arguments to a shell, and reads only files that end in ".mp4". So it
        # is shown plain relative names, and never a user's.
        folder = Path(scratch)
        (folder / "videos").mkdir()
        names = [f"{index}.mp4" for index in range(len(paths))]
        for name, path in zip(names, paths, strict=True):
            if path.suffix.lower() == ".mp4":
                (folder / "videos" / name).symlink_to(path.absolute())
            else:
                form = read_form(path)
                frames = play_frames(path, range(form.frames))
                write_frames(frames, form.fps, folder / "videos" / name)
        log = _run(command, dimension, folder)
        values = _read_results(folder / "results", dimension)
    # Its exit status is 0 even when the evaluation fails, so the results must be checked.
    if not values.keys() >= set(names):
        ending = "\n".join(log.splitlines()[-30:])
        raise InputError(
            f"{command} gave no {dimension} for some of the videos. It needs an NVIDIA GPU, and "
            f"its own weights. Its output ended:\n{ending}"
        )
    return [{"value": np.array(values[name])} for name in names]


def _run(command: Path, dimension: str, folder: Path) -> str:
    """Run the command in `folder`, and return all that it printed."""
    options = ["--mode", "custom_input", "--videos_path", "videos", "--output_path", "results"]
    # It starts whichever `python` is first on the path, which must not see our packages.
    variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
    variables["PATH"] = os.pathsep.join([str(command.parent), *os.get_exec_path()])
    try:
        return subprocess.run(
            [command, "evaluate", "--dimension", dimension, *options],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        ).stdout
    except OSError as error:
        raise InputError(f"Cannot run {command}: {error.strerror}. Install it again.") from error


def _read_results(folder: Path, dimension: str) -> dict[str, float]:
    """Values by file name, from `{dimension: [mean, [{"video_path", "video_results"}]]}`."""
    scale = _PER_VIDEO_SCALE.get(dimension, 1)
    try:
        return {
            Path(row["video_path"]).name: float(row["video_results"]) / scale
            for results in folder.glob("*_eval_results.json")
            for row in read_json(results)[dimension][1]
        }
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"VBench's results for {dimension} are in an unknown form. Install vbench 0.1.5."
        ) from error


METRICS = [
    VideoMetric(
        name=f"vbench_{dimension}",
        about=f"{about} (VBench).",
        family="vbench",
        reader=partial(_reader, dimension),
        value=lambda reading: reading["value"].item(),
        better="higher",
    )
    for dimension, about in DIMENSIONS.items()
]
