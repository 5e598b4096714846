"""The part of a comparison that needs the model: matched videos, and losses on real clips."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from motiontune.backbone.pipeline import Pipeline, clips_per_pass
from motiontune.backbone.wan.experts import adapter_digest
from motiontune.backbone.wan.pretrained import PARTS, SamplingDefaults
from motiontune.data.batches import FixedSamples
from motiontune.data.examples import Examples
from motiontune.devices import pick_device
from motiontune.evaluation.comparison.criteria import HELDOUT_LOSS, ORDER_CONTRAST
from motiontune.evaluation.comparison.guards import WATCHED
from motiontune.evaluation.comparison.matching import MatchedVideo
from motiontune.evaluation.comparison.table import REFERENCE, Score
from motiontune.evaluation.metrics.interface import VideoMetric
from motiontune.evaluation.prompts import distinct
from motiontune.evaluation.scoring import score_files
from motiontune.files.cache import Cache, Key
from motiontune.files.storage import file_digest, write_text
from motiontune.finetune.order_contrast import order_contrasts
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
from motiontune.workflows.compare.sides import Side

_SEED_STRIDE = 1000


def _sampling_seed(side: Side, index: int, case: Case) -> int:
    """Each prompt gets its own noise, so that one lucky draw cannot sway them all."""
    if "seed" in case.settings:
        return int(case.settings["seed"])
    return (side.seed + _SEED_STRIDE * index) % (MAX_SEED + 1)


class Models:
    """The sides that are models. They share one pipeline, and their weights are loaded in turn."""

    def __init__(self, plan: ComparisonPlan) -> None:
        assert plan.pretrained
        self.plan, device = plan, pick_device(plan.settings.device)
        self._pipeline = Pipeline(plan.pretrained, device, videos=len(plan.cases))
        self._examples = Examples(self._pipeline, Cache())
        for side in plan.sides:
            self._tuned(side)  # A file that does not fit the model is refused now.
        cases = [*plan.cases, *plan.reference]
        name_long_captions(plan.pretrained, [case.clip for case in cases if case.clip])
        negatives = [plan.sampling(case).negative_prompt for case in plan.cases]
        captions = [plan.pretrained.prompt(case.caption) for case in cases]
        self._examples.prepare([], [*negatives, *captions])
        self.digest = plan.pretrained.digest(*PARTS, cache=self._examples.cache)

    def run(self, folder: Path) -> dict[int, tuple[list[MatchedVideo], list[Score]]]:
        """Each side's videos and losses, by its place in the plan. Workers share out the sides."""
        plan, titles = self.plan, map(self.plan.title, self.plan.sides)
        names = distinct(re.sub(r"[^\w=-]+", "-", title).strip("-")[:60] for title in titles)
        sides, made = [each for each in enumerate(plan.sides) if each[1].is_model], {}
        with workers.apart("generating") as check:
            for place, side in workers.own_share(sides):
                videos = self._generate(side, folder / "videos" / names[place], check)
                made[place] = videos, list(self._losses(side)) if plan.measures_loss else []
            if workers.count() > 1 and made:  # The first worker will find these scores cached.
                paths = [video.path for videos, _ in made.values() for video in videos]
                metrics = [m.name for m in plan.settings.scored() if isinstance(m, VideoMetric)]
                score_files(paths, metrics, resources=plan.settings.resources)
        shares = workers.gather(made, "generating")
        return {place: each for share in shares for place, each in share.items()}

    def score_decoded_reference(self, folder: Path) -> Iterator[Score]:
        """Score the reference clips after the VAE, which is the best that a model can generate.

        Guards that used the clips themselves would blame the best model for the VAE's blur.
        """
        cases, seed = self.plan.reference, str(self.plan.sides[0].seed)
        paths = [folder / f"{index + 1:04d}-decoded.mp4" for index in range(len(cases))]
        for case, path in zip(cases, paths, strict=True):
            assert case.window
            [frames] = self._pipeline.decode(self._examples.latents(case.window)[None])
            write_video(Video(frames, case.window.fps), path)
        scores = score_files(paths, WATCHED, resources=self.plan.settings.resources).videos
        for case, path in zip(cases, paths, strict=True):
            for metric, value in scores[path].items():
                yield Score(REFERENCE, seed, case.prompt, metric, value)

    def _generate(
        self, side: Side, folder: Path, on_pass: Callable[[], None]
    ) -> list[MatchedVideo]:
        """Write a video and its caption for each case, unless an earlier call finished them."""
        cases, cache = self.plan.cases, self._examples.cache
        tuned = self._tuned(side)
        experts = self._pipeline.pretrained.experts
        weights = adapter_digest(side.weights, experts) if side.weights else None
        paths = [folder / f"{index + 1:04d}.mp4" for index in range(len(cases))]
        all_seeds = [_sampling_seed(side, index, case) for index, case in enumerate(cases)]
        begun = False
        for sampling, group in self._groups():
            seeds = [all_seeds[index] for index in group]
            batch, files = [cases[index] for index in group], [paths[index] for index in group]
            key = {**self._key(batch, sampling), "weights": weights, "seeds": seeds}
            finished = cache.get("sampled", key)
            if finished and np.array_equal(finished["digests"], _digests(files)):
                continue
            if not begun:
                say(f"Generating {counted(len(cases), 'video')} with {self.plan.title(side)}.")
                begun = True
            windows = [case.window for case in batch if case.window and self.plan.from_image]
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
        """The held-out loss and the order contrast of each reference clip."""
        cases, tuned = self.plan.reference, self._tuned(side)
        geometry = self._pipeline.pretrained.geometry
        tokens = max(geometry.tokens(c.window.frames, c.window.size) for c in cases if c.window)
        clips = [case.clip for case in cases if case.clip]
        samples = FixedSamples(clips, self._examples, clips_per_pass(tokens), self.plan.from_image)
        for metric, values in (
            (HELDOUT_LOSS, tuned.clip_losses(samples).flow),
            (ORDER_CONTRAST, order_contrasts(tuned, samples)),
        ):
            for case, value in zip(cases, values, strict=True):
                defined = value if math.isfinite(value) else None
                yield Score(side.name, str(side.seed), case.prompt, metric, defined)

    def _tuned(self, side: Side) -> Tuned:
        return Tuned.open(self._pipeline, side.weights, TAP_MODULES)

    def _groups(self) -> Iterator[tuple[SamplingDefaults, list[int]]]:
        """The batches to sample. They never vary, so a resumed comparison gives the same videos."""
        by_shape = defaultdict(list)
        for index, case in enumerate(self.plan.cases):
            by_shape[self.plan.sampling(case)].append(index)
        for sampling, indices in by_shape.items():
            geometry = self._pipeline.pretrained.geometry
            together = clips_per_pass(geometry.tokens(sampling.frames, sampling.size))
            for start in range(0, len(indices), together):
                yield sampling, indices[start : start + together]

    def _fps(self, case: Case, sampling: SamplingDefaults) -> float:
        """All sides get one rate, so they play in step and a rater cannot tell them apart by it."""
        learned = filter(None, (side.fps for side in self.plan.sides))
        return case.window.fps if case.window else next(learned, sampling.fps)

    def _key(self, batch: Sequence[Case], sampling: SamplingDefaults) -> Key:
        images = [case.window.key for case in batch if case.window and self.plan.from_image]
        return {
            "model": self.digest,
            "device": self._pipeline.device.type,
            "versions": library_versions(),
            "sampling": sampling.model_dump(exclude_none=True),
            "cases": [[case.caption, self._fps(case, sampling)] for case in batch],
            "images": images,
        }


def _digests(files: Sequence[Path]) -> np.ndarray:
    joined = "".join(file_digest(path) for path in files if path.is_file())
    return np.frombuffer(bytes.fromhex(joined), np.uint8)
