"""The part of a comparison that needs the model: matched videos, and losses on real clips."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from motiontune.backbone.pipeline import Pipeline, clips_per_pass
from motiontune.backbone.wan.experts import adapter_digest
from motiontune.backbone.wan.pretrained import PARTS, SamplingDefaults
from motiontune.data.batches import FixedSamples
from motiontune.data.examples import Examples
from motiontune.devices import pick_device
from motiontune.evaluation.comparison.criteria import HELDOUT_LOSS, ORDER_CONTRAST
from motiontune.evaluation.comparison.table import Score
from motiontune.files.cache import Cache, Key
from motiontune.files.storage import file_digest, write_text
from motiontune.finetune.order_contrast import order_contrasts
from motiontune.finetune.tuned import Tuned
from motiontune.progress import counted, say
from motiontune.tracks.modules import TAP_MODULES
from motiontune.training.runs.base_model import MAX_SEED, name_long_captions
from motiontune.training.runs.record import library_versions
from motiontune.video import Video, write_video
from motiontune.workflows.compare.cases import Case
from motiontune.workflows.compare.plan import ComparisonPlan
from motiontune.workflows.compare.sides import Side

_SEED_STRIDE = 1000


def sampling_seed(side: Side, index: int, case: Case) -> int:
    """Each prompt has its own noise, or one lucky draw would sway them all at once."""
    if "seed" in case.settings:
        return int(case.settings["seed"])
    return (side.seed + _SEED_STRIDE * index) % (MAX_SEED + 1)


@dataclass
class Models:
    """One loaded pipeline, on which each side's weights take their turn."""

    plan: ComparisonPlan

    def __post_init__(self) -> None:
        assert self.plan.pretrained
        device = pick_device(self.plan.settings.device)
        self._pipeline = Pipeline(self.plan.pretrained, device, videos=len(self.plan.cases))
        self._examples = Examples(self._pipeline, Cache())
        for side in self.plan.sides:
            # A file that does not fit is refused now.
            Tuned.open(self._pipeline, side.weights, TAP_MODULES)
        captions = [case.caption for case in (*self.plan.cases, *self.plan.reference)]
        negatives = [self.plan.sampling(case).negative_prompt for case in self.plan.cases]
        cases = [*self.plan.cases, *self.plan.reference]
        name_long_captions(self.plan.pretrained, [case.clip for case in cases if case.clip])
        self._examples.prepare([], [*negatives, *map(self.plan.pretrained.prompt, captions)])

    @cached_property
    def digest(self) -> str:
        return self._pipeline.pretrained.digest(*PARTS, cache=self._examples.cache)

    def generate(self, side: Side, folder: Path, on_pass: Callable[[], None]) -> list[Path]:
        """A video and its caption for each case. What an earlier call finished is kept."""
        cases, cache = self.plan.cases, self._examples.cache
        tuned = Tuned.open(self._pipeline, side.weights, TAP_MODULES)
        experts = self._pipeline.pretrained.experts
        weights = adapter_digest(side.weights, experts) if side.weights else None
        paths = [folder / f"{index + 1:04d}.mp4" for index in range(len(cases))]
        begun = False
        for sampling, group in self._groups():
            seeds = [sampling_seed(side, index, cases[index]) for index in group]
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
        return paths

    def losses(self, side: Side) -> Iterator[Score]:
        """The held-out loss and the order contrast of each reference clip."""
        cases, tuned = self.plan.reference, Tuned.open(self._pipeline, side.weights, TAP_MODULES)
        geometry = self._pipeline.pretrained.geometry
        tokens = max(geometry.tokens(c.window.frames, c.window.size) for c in cases if c.window)
        clips = [case.clip for case in cases if case.clip]
        samples = FixedSamples(clips, self._examples, clips_per_pass(tokens), self.plan.from_image)
        for metric, values in (
            (HELDOUT_LOSS, tuned.clip_losses(samples)),
            (ORDER_CONTRAST, order_contrasts(tuned, samples)),
        ):
            for case, value in zip(cases, values, strict=True):
                defined = value if math.isfinite(value) else None
                yield Score(side.name, str(side.seed), case.prompt, metric, defined)

    def reproduce(self, case: Case, path: Path) -> None:
        """Write a reference clip as the VAE gives it back: what perfect learning would generate."""
        assert case.window
        [frames] = self._pipeline.decode(self._examples.latents(case.window)[None])
        write_video(Video(frames, case.window.fps), path)

    def _groups(self) -> Iterator[tuple[SamplingDefaults, list[int]]]:
        """Cases that share a pass. They are always the same, so a resumed comparison is exact."""
        by_shape = defaultdict(list)
        for index, case in enumerate(self.plan.cases):
            by_shape[self.plan.sampling(case)].append(index)
        for sampling, indices in by_shape.items():
            geometry = self._pipeline.pretrained.geometry
            together = clips_per_pass(geometry.tokens(sampling.frames, sampling.size))
            for start in range(0, len(indices), together):
                yield sampling, indices[start : start + together]

    def _fps(self, case: Case, sampling: SamplingDefaults) -> float:
        """One rate for all sides, so that they play in step and no rater can tell them by it."""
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
