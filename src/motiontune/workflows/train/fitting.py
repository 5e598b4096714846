"""Cutting a run's clips to fit the memory. The area shrinks first, so that actions stay whole."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.buckets import smaller_sizes
from motiontune.data.clips import Clip
from motiontune.data.dataset import plan_dataset
from motiontune.data.windows import WindowRequest
from motiontune.files.cache import Cache
from motiontune.geometry import Size
from motiontune.progress import counted
from motiontune.training.memory.cost import StepCost
from motiontune.training.memory.planner import MemoryPlanner, Shape
from motiontune.training.runs.base_model import default_max_size, window_request
from motiontune.training.runs.plan import RunData
from motiontune.training.runs.start import RunStart
from motiontune.workflows.train.clips import new_clips, resumed_clips
from motiontune.workflows.train.settings import TrainSettings


class Fitted(NamedTuple):
    data: RunData[Clip]
    limits: dict[str, object]
    """The max_size and max_frames to record, which give the same windows again."""
    notes: list[str]


def fit_clips(
    source: Path,
    start: RunStart,
    chosen: TrainSettings,
    pretrained: Pretrained,
    planner: MemoryPlanner,
    cost: StepCost,
) -> Fitted:
    """The run's clips. A size or a length that the user gave, or the run recorded, is kept."""

    def request() -> WindowRequest:
        return window_request(
            pretrained,
            chosen.frames,
            chosen.size,
            max_frames=max_frames,
            max_size=max_size,
            buckets=chosen.buckets,
        )

    def cut() -> RunData[Clip]:
        if start.resumed:
            return resumed_clips(source, request(), chosen, start.folder, start.resumed)
        return new_clips(plan_dataset(source, request(), Cache()), chosen)

    # A run that recorded no size trained at the one that the model samples at, and goes on so.
    size_is_free = not (chosen.size or chosen.max_size or start.resumed)
    max_size = default_max_size(pretrained) if size_is_free else chosen.max_size
    max_frames, geometry = chosen.max_frames or pretrained.defaults.frames, pretrained.geometry
    data, savings = cut(), []
    if size_is_free:
        size = planner.affordable_size(cost, geometry, _shapes_by_size(data.split.all, request()))
        if size != request().size:
            max_size = "{}x{}".format(*size)
            data = cut()
            savings.append(f"the area of {max_size}")
    shapes, length_is_free = data.shapes(heldout_too=True), not (chosen.max_frames or chosen.frames)
    if length_is_free and (fewer := planner.affordable_frames(cost, geometry, shapes)):
        max_frames = fewer
        data = cut()
        savings.append(counted(fewer, "frame"))
    notes = [f"The memory allows windows of at most {' and '.join(savings)}."] if savings else []
    return Fitted(data, {"max_size": max_size, "max_frames": max_frames}, notes)


def _shapes_by_size(clips: list[Clip], request: WindowRequest) -> dict[Size, set[Shape]]:
    """The windows' shapes at the requested size, and at each smaller one that changes them."""
    sources = {(w.frames, (clip.height, clip.width)) for clip in clips for w in clip.windows}
    choices: dict[Size, set[Shape]] = {}
    for size in (request.size, *smaller_sizes(request.size, request.geometry.token_width)):
        smaller = replace(request, size=size)
        shapes = {(frames, smaller.size_for(source)) for frames, source in sources}
        if shapes not in choices.values():
            choices[size] = shapes
    return choices
