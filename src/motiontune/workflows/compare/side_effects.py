"""Measuring each contender's side effects, on the videos that it and the base model generated."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from motiontune.data.windows import Window
from motiontune.evaluation.comparison.matching import MatchedVideo
from motiontune.evaluation.comparison.record import Harm, SideEffect
from motiontune.evaluation.comparison.statistics import Values
from motiontune.evaluation.side_effects import copying, forgetting
from motiontune.files.storage import digest
from motiontune.geometry import evenly_spaced
from motiontune.video import Video, write_video
from motiontune.video.read import read_thinned
from motiontune.workflows.compare.cases import Case
from motiontune.workflows.compare.side_effect_plan import SIDE_EFFECTS, SideEffectPlan
from motiontune.workflows.compare.sides import Side

_EXAMPLES = 2
_CLIP = "(nearest clip)"
_NEEDS_IMAGE = "This model takes its look from the first frame that it is given."
_NO_CLIPS = "To measure copying, give the clips that it was trained on with --reference."
_NO_PROMPTS = "Every prompt of the suite asks for something that was trained."


def measure_side_effects(
    plan: SideEffectPlan, videos: Sequence[MatchedVideo], folder: Path
) -> dict[str, dict[Harm, SideEffect]]:
    """By contender. `videos` include those of the plan, and `folder` is the comparison's."""
    meter = _Meter(plan, videos, folder)
    return {
        side.name: {"copying": meter.copying(side), "forgetting": meter.forgetting(side)}
        for side in plan.sides[1:]
    }


class _Meter:
    """It reads each video and clip once, however many contenders are measured against it."""

    def __init__(self, plan: SideEffectPlan, videos: Sequence[MatchedVideo], folder: Path) -> None:
        self._plan, self._folder = plan, folder
        self._videos = {(video.variant, video.seed, video.prompt): video for video in videos}
        self._look, self._movement = cache(_look), cache(_movement)
        self._clip_video = cache(self._write_clip)

    def copying(self, side: Side) -> SideEffect:
        windows = [clip.middle_window for clip in self._plan.clips[side.name]]
        if not (windows and self._plan.own):
            return SideEffect(reason=_NEEDS_IMAGE if windows else _NO_CLIPS)
        pairs, clips = self._pairs(side, self._plan.own), list(map(self._look, windows))
        base, tuned = ([self._look(pair[which].path) for pair in pairs] for which in (0, 1))
        values = copying.copying(base, tuned, clips)
        examples = [
            [self._clip_video(windows[copying.nearest(tuned[index], clips)]), *pairs[index]]
            for index in _worst(values)
        ]
        return self._side_effect(values, copying.LIMIT, examples)

    def forgetting(self, side: Side) -> SideEffect:
        if not (pairs := self._pairs(side, self._plan.others)):
            return SideEffect(reason=_NO_PROMPTS)
        values = [forgetting.change(*(self._movement(v.path) for v in pair)) for pair in pairs]
        return self._side_effect(values, forgetting.LIMIT, [pairs[i] for i in _worst(values)])

    def _pairs(self, side: Side, cases: Sequence[Case]) -> list[list[MatchedVideo]]:
        """The base model's video and the side's, for each case."""
        sides = self._plan.sides[0], side
        return [[self._videos[s.name, str(s.seed), case.prompt] for s in sides] for case in cases]

    def _side_effect(
        self, values: list[float], limit: float, examples: Sequence[Sequence[MatchedVideo]]
    ) -> SideEffect:
        mean = float(np.mean(values))
        recorded = [[video.recorded(self._folder) for video in row] for row in examples]
        return SideEffect(value=mean, flagged=mean > limit, by_prompt=values, examples=recorded)

    def _write_clip(self, window: Window) -> MatchedVideo:
        path = self._folder / SIDE_EFFECTS / f"clip-{digest(window.identity)[:12]}.mp4"
        write_video(Video(window.read(), window.fps), path)
        return MatchedVideo(_CLIP, "", "", "", path)


def _look(source: Path | Window) -> copying.Look:
    if isinstance(source, Path):
        return copying.look(read_thinned(source, copying.FRAMES).frames)
    places = evenly_spaced(source.frames, min(copying.FRAMES, source.frames))
    return copying.look(replace(source, indices=tuple(source.indices[i] for i in places)).read())


def _movement(path: Path) -> Values:
    return forgetting.movement(read_thinned(path, forgetting.FRAMES).frames)


def _worst(values: Sequence[float]) -> list[int]:
    return sorted(range(len(values)), key=lambda index: -values[index])[:_EXAMPLES]
