"""What a comparison will generate and what it will ask, settled before any model is loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from motiontune.backbone.wan.pretrained import (
    BUILTIN,
    Pretrained,
    SamplingDefaults,
    open_pretrained,
)
from motiontune.data.split.holdout import FEWEST_TO_JUDGE
from motiontune.data.triggers import fill_placeholder, with_trigger
from motiontune.errors import InputError
from motiontune.evaluation.comparison.criteria import FEATURE_DISTANCE, HELDOUT_LOSS, TO_REFERENCE
from motiontune.evaluation.comparison.findings import MOST_DOMAINS
from motiontune.evaluation.prompt_files import Prompt
from motiontune.evaluation.prompts import read_suite
from motiontune.training.runs.base_model import window_request
from motiontune.training.runs.record import RunRecord
from motiontune.video import find_videos
from motiontune.workflows.compare.cases import (
    Case,
    cases_of_clips,
    cases_of_folders,
    cases_of_prompts,
)
from motiontune.workflows.compare.prompts import fit_prompts, without_repeats
from motiontune.workflows.compare.reference import unseen_clips
from motiontune.workflows.compare.settings import NO_FIRST_FRAME, CompareSettings
from motiontune.workflows.compare.sides import Side, by_relative_path


@dataclass(frozen=True)
class ComparisonPlan:
    sides: Sequence[Side]
    """The control comes first."""
    settings: CompareSettings
    notes: list[str] = field(default_factory=list)

    def check(self) -> None:
        """Refuse now whatever would be refused after hours of sampling."""
        scored = [metric.name for metric in self.settings.scored()]
        if self.pretrained:
            self.settings.check_start(self.pretrained, self.from_image)
        for case in self.cases:
            if self.pretrained:
                self.sampling(case)
            if self.pretrained and self.from_image and not case.clip:
                raise InputError(NO_FIRST_FRAME)
        if self.settings.metric == HELDOUT_LOSS and not self.measures_loss:
            raise InputError(f"{HELDOUT_LOSS} needs --reference clips, and a model on every side.")
        has_clips = bool(self.reference or self.reference_files)
        self.settings.check_metrics(has_clips)
        if has_clips and self.settings.metric in (None, *TO_REFERENCE):
            self._note_limits_of_reference(scored)
        self._note_absent_domains()
        self._note_few_clips()

    def _note_few_clips(self) -> None:
        from_clips = self._heldout and not (self.settings.prompts or self._folders)
        count = len(self.reference or self.cases)
        if (self.reference or from_clips) and count < min(FEWEST_TO_JUDGE, self.settings.max_clips):
            self.notes.append(
                f"There are too few clips to judge well: {count}. Give more that were not trained "
                "on with --reference, or train a new run with --heldout 8 or more."
            )

    def _note_limits_of_reference(self, scored: Sequence[str]) -> None:
        if not self.measures_loss and FEATURE_DISTANCE not in scored:
            self.notes.append(
                "A folder of videos has no held-out loss. To judge it against the reference "
                f"clips, add --metric {FEATURE_DISTANCE}, which downloads V-JEPA2."
            )

    def _note_absent_domains(self) -> None:
        """A domain too small to spare a clip would otherwise drop out of the result unseen."""
        trained = {clip.domain for run in self._runs for clip in run.clips}
        absent = sorted(trained - {"", *(case.domain for case in self.cases)})
        by_default = not (self.settings.prompts or self.settings.reference or self._folders)
        if absent and by_default and self._heldout and len(trained) <= MOST_DOMAINS:
            self.notes.append(f"No prompt is from these domains: {', '.join(absent)}.")

    def title(self, side: Side) -> str:
        several = len({other.seed for other in self.sides}) > 1
        return f"{side.name}, seed {side.seed}" if several else side.name

    @property
    def measures_loss(self) -> bool:
        return bool(self.reference) and all(side.is_model for side in self.sides)

    @property
    def from_image(self) -> bool:
        if self.settings.from_image is not None:
            return self.settings.from_image
        if self.pretrained and self.pretrained.needs_image:
            return True
        return self._trained("image_share") == 1 and not (self.settings.prompts or self._folders)

    @cached_property
    def pretrained(self) -> Pretrained | None:
        if not any(side.is_model for side in self.sides):
            return None
        if not self.settings.model and len({run.hashes.get("model") for run in self._runs}) > 1:
            raise InputError(
                "These runs were trained on different models. Generate each one's videos into a "
                "folder and compare the folders, or name one --model for all."
            )
        return open_pretrained(self.settings.model or (self._runs[0].model if self._runs else None))

    def sampling(self, case: Case) -> SamplingDefaults:
        assert self.pretrained
        if window := case.window:
            return self.settings.sampling(self.pretrained, window.size, window.frames)
        usual = self.settings.sampling(self.pretrained, self._asked("size"), self._asked("frames"))
        own = {name: value for name, value in case.settings.items() if name != "seed"}
        if "guidance" in own:  # As with --guidance, it holds for both experts.
            own["low_guidance"] = self.settings.low_guidance
        return usual.model_copy(update=own)

    @cached_property
    def cases(self) -> list[Case]:
        if self._folders:
            return cases_of_folders(self.sides, self._prompts(), self.notes)
        if self.settings.prompts:
            return cases_of_prompts(without_repeats(self._prompts(), self.notes))
        if self.reference:
            return self.reference
        if self._heldout:
            return self._unseen(None) if self.from_image else cases_of_prompts(self._heldout)
        suite = "builtin" if self.pretrained and self.pretrained.name == BUILTIN else "motion"
        self.notes.append(f"There are no held-out clips, so the prompts are the suite {suite!r}.")
        return cases_of_prompts(read_suite(suite))

    @cached_property
    def reference(self) -> list[Case]:
        """The real clips, cut as the model takes them."""
        if self.settings.reference:
            return self._unseen(self.settings.reference) if self.pretrained else []
        by_default = self.sides[0].is_base and not (self.settings.prompts or self._folders)
        return self._unseen(None) if by_default and self._heldout else []

    @cached_property
    def reference_files(self) -> dict[str, Path]:
        """The real clips by relative path, where there is no model to cut them for."""
        if self.pretrained or not self.settings.reference:
            return {}
        folder = Path(self.settings.reference).expanduser()
        if not folder.is_dir() or not (videos := find_videos(folder)):
            raise InputError(f"{folder} is not a folder of videos. Give one with --reference.")
        files = by_relative_path(folder, videos)
        matched = sorted(files, key=lambda name: name not in self._folders[0])
        return {name: files[name] for name in matched[: self.settings.max_clips]}

    @property
    def _runs(self) -> list[RunRecord]:
        return [side.run.record for side in self.sides if side.run]

    @property
    def _folders(self) -> list[Mapping[str, Path]]:
        return [side.videos for side in self.sides if side.videos]

    @property
    def _heldout(self) -> list[Prompt]:
        return [Prompt(c.caption, c.domain) for r in self._runs[:1] for c in r.clips if c.heldout]

    def _prompts(self) -> list[Prompt]:
        """Those of --prompts. Their settings matter only where a model samples them."""
        prompts = read_suite(self.settings.prompts) if self.settings.prompts else []
        prompts = [replace(p, text=fill_placeholder(p.text, self._trigger)) for p in prompts]
        if not self.pretrained:
            return prompts
        return fit_prompts(prompts, self.settings, self.pretrained.geometry, self.notes)

    @property
    def _trigger(self) -> str | None:
        """That of the first side that has one. Every side gets the same prompts."""
        return next(filter(None, (side.trigger for side in self.sides)), None)

    def _trained(self, setting: str) -> Any:
        """A setting of the first run, or None."""
        return self._runs[0].settings.get(setting) if self._runs else None

    def _asked(self, setting: str) -> Any:
        return getattr(self.settings, setting) or self._trained(setting)

    def _unseen(self, source: str | None) -> list[Case]:
        """The clips in `source` that no side trained on. None is the first run's held-out clips."""
        assert self.pretrained
        request = window_request(
            self.pretrained,
            self._asked("frames"),
            self._asked("size"),
            max_frames=self._trained("max_frames"),
            buckets=self._trained("buckets") is not False,
        )
        clips = unseen_clips(source, self.sides, request, self.settings.max_clips, self.notes)
        return cases_of_clips([with_trigger(clip, self._trigger) for clip in clips])
