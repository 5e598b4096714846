"""The part of a comparison that needs the model: matched videos, and losses on real clips."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from motiontune.backbone.pipeline import Pipeline, clips_per_pass
from motiontune.backbone.wan.experts import adapter_digest
from motiontune.backbone.wan.pretrained import PARTS, SamplingDefaults
from motiontune.data.examples import Examples
from motiontune.data.windows import Window
from motiontune.devices import pick_device
from motiontune.evaluation.comparison.criteria import HELDOUT_LOSS, MOTION_LOSS, ORDER_CONTRAST
from motiontune.evaluation.comparison.guards import WATCHED
from motiontune.evaluation.comparison.matching import MatchedVideo
from motiontune.evaluation.comparison.table import REFERENCE, Score
from motiontune.evaluation.metrics.interface import VideoMetric
from motiontune.evaluation.prompts import distinct
from motiontune.evaluation.scoring import score_files
from motiontune.files.cache import Cache, Key
from motiontune.files.storage import file_digest, write_text
from motiontune.finetune.order_contrast import order_contrasts
from motiontune.finetune.probes import NoiseDraw
from motiontune.finetune.tuned import Tuned
from motiontune.progress import counted, say
from motiontune.settings import MAX_SEED
from motiontune.tracks.modules import TAP_MODULES
from motiontune.training import workers
from motiontune.training.runs.base_model import name_long_captions
from motiontune.training.runs.record import library_versions
from motiontune.video import Video, write_video
from motiontune.workflows.compare.cases import Case
from motiontune.workflows.compare.plan import ComparisonPlan
from motiontune.workflows.compare.side_effect_plan import SIDE_EFFECTS
from motiontune.workflows.compare.sides import Side

_SEED_STRIDE = 1000


def _sampling_seed(side: Side, index: int, case: Case) -> int:
    """Each prompt gets its own noise, so that one lucky draw cannot sway them all."""
    if "seed" in case.settings:
        return int(case.settings["seed"])
    return (side.seed + _SEED_STRIDE * index) % (MAX_SEED + 1)


@dataclass(frozen=True)
class Made:
    """What one side's model has made."""

    videos: list[MatchedVideo]
    losses: list[Score]
    further: list[MatchedVideo]
    """The videos that only the side effects need."""


class Models:
    """The sides that are models. They share one pipeline, and their weights are loaded in turn."""

    def __init__(self, plan: ComparisonPlan) -> None:
        assert plan.pretrained
        self.plan, device = plan, pick_device(plan.settings.device)
        further = [case for case in plan.side_effects.cases if case not in plan.cases]
        self._further = replace(plan, cases=further, from_image=plan.pretrained.needs_image)
        self._pipeline = Pipeline(plan.pretrained, device, videos=len(plan.cases) + len(further))
        self._examples = Examples(self._pipeline, Cache())
        for side in plan.sides:
            self._tuned(side)  # A file that does not fit the model is refused now.
        cases = [*plan.cases, *plan.reference]
        name_long_captions(plan.pretrained, [case.clip for case in cases if case.clip])
        negatives = [plan.sampling(case).negative_prompt for case in (*plan.cases, *further)]
        captions = [plan.pretrained.prompt(case.caption) for case in (*cases, *further)]
        self._examples.prepare([], [*negatives, *captions])
        self.digest = plan.pretrained.digest(*PARTS, cache=self._examples.cache)

    def run(self, folder: Path) -> dict[int, Made]:
        """Each side's videos and losses, by its place in the plan. Workers share out the sides."""
        plan, titles = self.plan, map(self.plan.title, self.plan.sides)
        names = distinct(re.sub(r"[^\w=-]+", "-", title).strip("-")[:60] for title in titles)
        sides, made = [each for each in enumerate(plan.sides) if each[1].is_model], {}
        with workers.apart("generating") as check:
            for place, side in workers.own_share(sides):
                videos = self._generate(plan, side, folder / "videos" / names[place], check)
                losses = list(self._losses(side)) if plan.measures_loss else []
                further, apart = [], folder / SIDE_EFFECTS / names[place]
                if side in plan.side_effects.sides:
                    further = self._generate(self._further, side, apart, check, len(videos))
                made[place] = Made(videos, losses, further)
            if workers.count() > 1 and made:  # The first worker will find these scores cached.
                paths = [video.path for own in made.values() for video in own.videos]
                metrics = [m.name for m in plan.settings.scored() if isinstance(m, VideoMetric)]
                score_files(paths, metrics, resources=plan.settings.resources)
        shares = workers.gather(made, "generating")
        return {place: each for share in shares for place, each in share.items()}

    def score_decoded_reference(self, folder: Path) -> Iterator[Score]:
        """Score the reference clips after the VAE, which is the best that a model can generate.

        Guards that used the clips themselves would blame the best model for the VAE's blur.
        """
        plan, seed = self.plan, str(self.plan.sides[0].seed)
        paths = {window: folder / f"{n:04d}-decoded.mp4" for window, n in plan.windows.items()}
        for window, path in paths.items():
            [frames] = self._pipeline.decode(self._examples.latents(window)[None])
            write_video(Video(frames, window.fps), path)
        scores = score_files([*paths.values()], WATCHED, resources=plan.settings.resources).videos
        for case in plan.reference:
            assert case.window
            for metric, value in scores[paths[case.window]].items():
                yield Score(REFERENCE, seed, case.prompt, metric, value)

    def _generate(
        self,
        plan: ComparisonPlan,
        side: Side,
        folder: Path,
        on_pass: Callable[[], None],
        seeds_used: int = 0,
    ) -> list[MatchedVideo]:
        """Write a video and its caption for each case, unless an earlier call finished them."""
        cases, cache = plan.cases, self._examples.cache
        tuned = self._tuned(side)
        experts = self._pipeline.pretrained.experts
        weights = adapter_digest(side.weights, experts) if side.weights else None
        paths = [folder / f"{index + 1:04d}.mp4" for index in range(len(cases))]
        all_seeds = [_sampling_seed(side, i, case) for i, case in enumerate(cases, seeds_used)]
        begun, purpose = False, ", for its side effects" if plan is self._further else ""
        for sampling, group in self._groups(plan):
            seeds = [all_seeds[index] for index in group]
            batch, files = [cases[index] for index in group], [paths[index] for index in group]
            windows = [case.window for case in batch if case.window and plan.from_image]
            key = {**self._key(batch, sampling, windows), "weights": weights, "seeds": seeds}
            finished = cache.get("sampled", key)
            if finished and np.array_equal(finished["digests"], _digests(files)):
                continue
            if not begun:
                say(f"Generating {counted(len(cases), 'video')} with {plan.title(side)}{purpose}.")
                begun = True
            videos = tuned.generate(
                [self._examples.caption(case.caption) for case in batch],
                self._examples.text(sampling.negative_prompt),
                seeds,
                sampling,
                np.stack([window.read()[0] for window in windows]) if windows else None,
            )
            for case, video, path in zip(batch, videos, files, strict=True):
                write_text(path.with_suffix(".txt"), f"{case.caption}\n")
                write_video(replace(video, fps=self._fps(case, sampling)), path)
            cache.put("sampled", key, {"digests": _digests(files)})
            on_pass()
        return [c.video(side, path, s) for c, path, s in zip(cases, paths, all_seeds, strict=True)]

    def _losses(self, side: Side) -> Iterator[Score]:
        """The held-out losses and the order contrast of each reference clip."""
        plan, tuned = self.plan, self._tuned(side)
        geometry = self._pipeline.pretrained.geometry
        together = clips_per_pass(max(geometry.tokens(w.frames, w.size) for w in plan.windows))
        for draw, group in groupby(plan.reference, lambda case: case.draw):
            cases = list(group)
            clips = [case.clip for case in cases if case.clip]
            samples = NoiseDraw(clips, self._examples, together, plan.from_image, draw=draw)
            losses = tuned.clip_losses(samples)
            for metric, values in (
                (MOTION_LOSS, losses.motion),
                (HELDOUT_LOSS, losses.flow),
                (ORDER_CONTRAST, order_contrasts(tuned, samples)),
            ):
                for case, value in zip(cases, values, strict=True):
                    defined = value if math.isfinite(value) else None
                    yield Score(side.name, str(side.seed), case.prompt, metric, defined)

    def _tuned(self, side: Side) -> Tuned:
        return Tuned.open(self._pipeline, side.weights, TAP_MODULES)

    def _groups(self, plan: ComparisonPlan) -> Iterator[tuple[SamplingDefaults, list[int]]]:
        """The batches to sample. They never vary, so a resumed comparison gives the same videos."""
        by_shape = defaultdict(list)
        for index, case in enumerate(plan.cases):
            by_shape[plan.sampling(case)].append(index)
        for sampling, indices in by_shape.items():
            geometry = self._pipeline.pretrained.geometry
            together = clips_per_pass(geometry.tokens(sampling.frames, sampling.size))
            for start in range(0, len(indices), together):
                yield sampling, indices[start : start + together]

    def _fps(self, case: Case, sampling: SamplingDefaults) -> float:
        """All sides get one rate, so they play in step and a rater cannot tell them apart by it."""
        learned = filter(None, (side.fps for side in self.plan.sides))
        return case.window.fps if case.window else next(learned, sampling.fps)

    def _key(self, batch: Sequence[Case], sampling: SamplingDefaults, starts: list[Window]) -> Key:
        return {
            "model": self.digest,
            "device": self._pipeline.device.type,
            "versions": library_versions(),
            "sampling": sampling.model_dump(exclude_none=True),
            "cases": [[case.caption, self._fps(case, sampling)] for case in batch],
            "images": [window.key for window in starts],
        }


def _digests(files: Sequence[Path]) -> np.ndarray:
    joined = "".join(file_digest(path) for path in files if path.is_file())
    return np.frombuffer(bytes.fromhex(joined), np.uint8)
