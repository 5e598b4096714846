"""What a comparison will generate and what it will ask, settled before any model is loaded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from motiontune.backbone.checkpoint import BUILTIN, Checkpoint, SamplingDefaults, open_checkpoint
from motiontune.cache import Cache
from motiontune.data.clips import Clip
from motiontune.data.dataset import plan_dataset
from motiontune.data.windows import Window
from motiontune.errors import InputError
from motiontune.evaluation.criteria import FEATURE_DISTANCE, HELDOUT_LOSS, TO_REFERENCE
from motiontune.evaluation.prompts import distinct, read_prompts
from motiontune.storage import read_text
from motiontune.training.run import RunRecord
from motiontune.video import find_videos
from motiontune.workflows.compare_settings import CompareSettings
from motiontune.workflows.compare_sides import Side, by_relative_path
from motiontune.workflows.planning import (
    require_image_model,
    require_text_model,
    sampling_settings,
    window_request,
    with_trigger,
)


@dataclass(frozen=True)
class Case:
    """What each side should have one video of."""

    prompt: str
    """Its name in the table: the caption, or the relative path of a folder's video."""
    caption: str
    clip: Clip | None = None
    """The real clip with this caption, which gives the shape and any first frame."""

    @property
    def window(self) -> Window | None:
        return self.clip.middle_window if self.clip else None


@dataclass(frozen=True)
class Plan:
    sides: Sequence[Side]
    """The control comes first."""
    settings: CompareSettings
    notes: list[str] = field(default_factory=list)

    def check(self) -> None:
        """Refuse now whatever would be refused after hours of sampling."""
        scored = [metric.name for metric in self.settings.scored()]
        if self.from_image and self.checkpoint:
            require_image_model(self.checkpoint)
        elif self.checkpoint:
            require_text_model(self.checkpoint, "Give clips with --reference, and --from-image.")
        for case in self.cases:
            if self.checkpoint:
                self.sampling(case)
            if self.checkpoint and self.from_image and not case.clip:
                raise InputError("--from-image needs clips. Give --reference, and drop --prompts.")
        if self.settings.metric == HELDOUT_LOSS and not self.measures_loss:
            raise InputError(f"{HELDOUT_LOSS} needs --reference clips, and a model on every side.")
        has_clips = bool(self.reference or self.reference_files)
        self.settings.check_metrics(has_clips)
        if has_clips and self.settings.metric in (None, *TO_REFERENCE):
            self._note_limits_of_reference(scored)

    def _note_limits_of_reference(self, scored: Sequence[str]) -> None:
        if not self.measures_loss and FEATURE_DISTANCE not in scored:
            self.notes.append(
                "A folder of videos has no held-out loss. To judge it against the reference "
                f"clips, add --metric {FEATURE_DISTANCE}, which downloads V-JEPA2."
            )
        if files := [side.name for side in self.sides if side.weights and not side.run]:
            self.notes.append(
                f"A LoRA file does not say which clips it trained on. If {' or '.join(files)} saw "
                "the reference clips, its gain may be memory rather than learning."
            )

    @property
    def measures_loss(self) -> bool:
        return bool(self.reference) and all(side.is_model for side in self.sides)

    @property
    def from_image(self) -> bool:
        if self.settings.from_image is not None:
            return self.settings.from_image
        if self.checkpoint and self.checkpoint.needs_image:
            return True
        return self._trained("image_share") == 1 and not (self.settings.prompts or self._folders)

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        if not any(side.is_model for side in self.sides):
            return None
        if not self.settings.model and len({run.hashes.get("model") for run in self._runs}) > 1:
            raise InputError(
                "These runs were trained on different models. Generate each one's videos into a "
                "folder and compare the folders, or name one --model for all."
            )
        return open_checkpoint(self.settings.model or (self._runs[0].model if self._runs else None))

    def sampling(self, case: Case) -> SamplingDefaults:
        assert self.checkpoint
        settings, window = self.settings, case.window
        return sampling_settings(
            self.checkpoint,
            window.size if window else settings.size or self._trained("size"),
            frames=window.frames if window else settings.frames or self._trained("frames"),
            steps=settings.steps,
            guidance=settings.guidance,
            low_guidance=settings.low_guidance,
            negative_prompt=settings.negative_prompt,
        )

    @cached_property
    def cases(self) -> list[Case]:
        if self._folders:
            return self._cases_of_folders()
        if self.settings.prompts:
            return _cases_of_prompts(read_prompts(self.settings.prompts))
        if self.reference:
            return self.reference
        if self._heldout_captions:
            if self.from_image:
                return self._cases_of_clips(None)
            return _cases_of_prompts(self._heldout_captions)
        suite = "builtin" if self.checkpoint and self.checkpoint.name == BUILTIN else "motion"
        self.notes.append(f"There are no held-out clips, so the prompts are the suite {suite!r}.")
        return _cases_of_prompts(read_prompts(suite))

    @cached_property
    def reference(self) -> list[Case]:
        """The real clips, cut as the model takes them."""
        if self.settings.reference:
            return self._cases_of_clips(self.settings.reference) if self.checkpoint else []
        by_default = self.sides[0].is_base and not (self.settings.prompts or self._folders)
        return self._cases_of_clips(None) if by_default and self._heldout_captions else []

    @cached_property
    def reference_files(self) -> dict[str, Path]:
        """The real clips by relative path, where there is no model to cut them for."""
        if self.checkpoint or not self.settings.reference:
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
    def _folders(self) -> list[dict[str, Path]]:
        return [dict(side.videos) for side in self.sides if side.videos]

    @property
    def _heldout_captions(self) -> list[str]:
        return [clip.caption for run in self._runs[:1] for clip in run.clips if clip.heldout]

    def _trained(self, setting: str) -> Any:
        """A setting of the first run, or None."""
        return self._runs[0].settings.get(setting) if self._runs else None

    def _cases_of_folders(self) -> list[Case]:
        folders = self._folders
        # A video that a contender lacks stays in, and counts against it.
        expected = folders[:1] if self.sides[0].videos else folders
        names = list(dict.fromkeys(name for folder in expected for name in folder))
        if any(folder.keys().isdisjoint(folders[0]) for folder in folders):
            examples = " and ".join(next(iter(folder)) for folder in folders)
            raise InputError(
                f"The folders have no video in common: they begin with {examples}. Give matched "
                "videos the same path in each."
            )
        if lone := sorted(set().union(*folders) - set(folders[0]).intersection(*folders)):
            self.notes.append(
                f"Videos that are not in every folder: {len(lone)}, such as {lone[0]}."
            )
        if self.settings.prompts:
            captions = read_prompts(self.settings.prompts)
            if len(captions) != len(names):
                raise InputError(
                    f"There are {len(captions)} prompts and {len(names)} videos to match. Give a "
                    "prompt for each video, in the order of their paths."
                )
        else:
            captions = [_caption(self._files(name)) for name in names]
        if self.checkpoint and not all(captions):
            raise InputError(
                f"{self._files(names[captions.index('')])[0]} has no prompt for a model to "
                "match. Put it in a .txt file of the same name, or give --prompts."
            )
        return [Case(name, caption) for name, caption in zip(names, captions, strict=True)]

    def _files(self, name: str) -> list[Path]:
        return [side.videos[name] for side in self.sides if side.videos and name in side.videos]

    def _cases_of_clips(self, source: str | None) -> list[Case]:
        """The clips in `source` that no side trained on. None is the first run's held-out clips."""
        assert self.checkpoint
        path = Path(source or self._runs[0].source).expanduser()
        if source is None and not path.exists():
            raise InputError(
                f"The run's clips are no longer at {path}. Name them with --reference."
            )
        request = window_request(
            self.checkpoint,
            self.settings.frames or self._trained("frames"),
            self.settings.size or self._trained("size"),
            max_frames=self._trained("max_frames"),
            buckets=self._trained("buckets") is not False,
        )
        dataset = plan_dataset(path, request, Cache())
        usable = [clip for clip in dataset.require_usable() if clip.windows[0].frames > 1]
        if source is None:
            heldout = {clip.digest for clip in self._runs[0].clips if clip.heldout}
            usable = [clip for clip in usable if clip.digest in heldout]
        seen = {clip.digest for run in self._runs for clip in run.clips if not clip.heldout}
        unseen = [clip for clip in usable if clip.digest not in seen]
        if not unseen:
            raise InputError(
                f"{path} has no moving clip that was kept out of training, and remembering a clip "
                "is not learning it. Give other clips with --reference."
            )
        if len(unseen) < len(usable):
            self.notes.append(
                f"Clips that were trained on are left out: {len(usable) - len(unseen)}."
            )
        # One entry of each file, by content: copies and segments are not independent evidence.
        files = {clip.digest: clip for clip in reversed(unseen)}
        clips = [files[digest] for digest in sorted(files)[: self.settings.max_clips]]
        clips = [with_trigger(clip, self._trained("trigger")) for clip in clips]
        names = distinct(clip.caption for clip in clips)
        return [Case(name, clip.caption, clip) for name, clip in zip(names, clips, strict=True)]


def _cases_of_prompts(captions: Sequence[str]) -> list[Case]:
    return [Case(*each) for each in zip(distinct(captions), captions, strict=True)]


def _caption(videos: Iterable[Path]) -> str:
    """The text of the first `.txt` file beside one of `videos`."""
    files = (video.with_suffix(".txt") for video in videos)
    return next((" ".join(read_text(file).split()) for file in files if file.is_file()), "")
