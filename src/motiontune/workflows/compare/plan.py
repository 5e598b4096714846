"""What a comparison will generate and what it will ask, settled before any model is loaded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from motiontune.backbone.wan.pretrained import (
    Pretrained,
    SamplingDefaults,
    open_pretrained,
)
from motiontune.data.split.holdout import FEWEST_TO_JUDGE
from motiontune.data.triggers import fill_placeholder, with_trigger
from motiontune.data.windows import Window
from motiontune.errors import InputError
from motiontune.evaluation.comparison.criteria import FEATURE_DISTANCE, LOSSES, TO_REFERENCE
from motiontune.evaluation.comparison.table import MOST_DOMAINS
from motiontune.evaluation.prompt_files import Prompt
from motiontune.evaluation.prompt_settings import fit_prompts, without_repeats
from motiontune.evaluation.prompts import general_suite, read_suite
from motiontune.training.runs.record import RunRecord
from motiontune.video import find_videos
from motiontune.workflows.compare.cases import (
    Case,
    cases_of_clips,
    cases_of_folders,
    cases_of_prompts,
    redrawn,
)
from motiontune.workflows.compare.reference import clip_request, unseen_clips
from motiontune.workflows.compare.settings import NO_FIRST_FRAME, CompareSettings
from motiontune.workflows.compare.side_effect_plan import SideEffectPlan, plan_side_effects
from motiontune.workflows.compare.sides import Side, by_relative_path, shared_trigger

_DRAWS = 8
"""About how many draws of noise, in all, stand in for clips when there are too few."""


@dataclass(frozen=True)
class ComparisonPlan:
    sides: Sequence[Side]
    """The control comes first."""
    settings: CompareSettings
    """A size or a length that was not given is the one that the first run trained at."""
    pretrained: Pretrained | None
    """The base model, or None if every side is a folder of videos."""
    from_image: bool
    cases: Sequence[Case]
    reference: Sequence[Case]
    """The real clips, cut to the size and length that the model takes."""
    reference_files: Mapping[str, Path]
    """The real clips by relative path, if there is no model to cut them for."""
    side_effects: SideEffectPlan = field(default_factory=SideEffectPlan)
    notes: Sequence[str] = ()

    @property
    def measures_loss(self) -> bool:
        return bool(self.reference) and all(side.is_model for side in self.sides)

    @property
    def windows(self) -> dict[Window, int]:
        """The windows of the reference clips, each once, numbered from 1 for their files."""
        each = dict.fromkeys(case.window for case in self.reference if case.window)
        return {window: number for number, window in enumerate(each, start=1)}

    def title(self, side: Side) -> str:
        several = len({other.seed for other in self.sides}) > 1
        return f"{side.name}, seed {side.seed}" if several else side.name

    def sampling(self, case: Case) -> SamplingDefaults:
        assert self.pretrained
        if window := case.window:
            return self.settings.sampling(self.pretrained, window.size, window.frames)
        usual = self.settings.sampling(self.pretrained, self.settings.size, self.settings.frames)
        own = {name: value for name, value in case.settings.items() if name != "seed"}
        if "guidance" in own:  # As with --guidance, it holds for both experts.
            own["low_guidance"] = self.settings.low_guidance
        return usual.model_copy(update=own)


def plan_comparison(
    sides: Sequence[Side], settings: CompareSettings, earlier_notes: Sequence[str] = ()
) -> ComparisonPlan:
    """Choose the prompts and the real clips. Bad input is refused now, not after hours of work."""
    settings.scored()  # A mistyped metric is refused before any clip is read.
    notes, runs, pretrained = list(earlier_notes), _runs(sides), _base_model(sides, settings)
    trained = runs[0].settings if runs else {}
    has_prompts = bool(settings.prompts) or any(side.videos for side in sides)
    first_clips = runs[0].clips if runs and not has_prompts else []
    heldout = [Prompt(clip.caption, clip.domain) for clip in first_clips if clip.heldout]

    from_image = settings.from_image
    if from_image is None:
        trained_so = trained.get("image_share") == 1 and not has_prompts
        from_image = trained_so or bool(pretrained and pretrained.needs_image)
    if pretrained:
        settings.check_start(pretrained, from_image)

    cases = _given_cases(sides, settings, pretrained, notes) if has_prompts else []
    shape = {name: getattr(settings, name) or trained.get(name) for name in ("size", "frames")}
    settings = settings.model_copy(update=shape)
    clips = []
    if pretrained and (settings.reference or (heldout and (sides[0].is_base or from_image))):
        clips = _clip_cases(sides, settings, pretrained, notes)
    # Against another run, held-out clips only give first frames, and are not the reference.
    reference = _enough(clips, sides, settings) if settings.reference or sides[0].is_base else []
    cases = cases or reference or clips or cases_of_prompts(heldout or _suite(pretrained, notes))
    files = {} if pretrained else _reference_files(sides[0], settings)

    plan = ComparisonPlan(sides, settings, pretrained, from_image, cases, reference, files)
    _check(plan)
    if pretrained and settings.side_effects and sides[0].is_base:
        effects = plan_side_effects(sides, settings, pretrained, cases, from_image)
        plan = replace(plan, side_effects=effects)
    return replace(plan, notes=[*notes, *_limits(plan, on_heldout=bool(heldout))])


def _enough(clips: list[Case], sides: Sequence[Side], settings: CompareSettings) -> list[Case]:
    """The clips. If a loss decides, and they are too few for an interval, each is repeated."""
    by_loss = settings.metric in (None, *LOSSES) and all(side.is_model for side in sides)
    one_seed = len({side.seed for side in sides}) == 1
    if by_loss and one_seed and 0 < len(clips) < FEWEST_TO_JUDGE:
        return redrawn(clips, min(_DRAWS, settings.max_clips) // len(clips))
    return clips


def _check(plan: ComparisonPlan) -> None:
    for case in plan.cases if plan.pretrained else ():
        plan.sampling(case)
        if plan.from_image and not case.clip:
            raise InputError(NO_FIRST_FRAME)
    if plan.settings.metric in LOSSES and not plan.measures_loss:
        metric = plan.settings.metric
        raise InputError(f"{metric} needs --reference clips, and a model on every side.")
    plan.settings.check_metrics(has_clips=bool(plan.reference or plan.reference_files))


def _limits(plan: ComparisonPlan, on_heldout: bool) -> Iterator[str]:
    """Notes on what this comparison cannot show."""
    settings = plan.settings
    has_clips = plan.reference or plan.reference_files
    asks_learned = has_clips and settings.metric in (None, *TO_REFERENCE)
    has_distance = any(metric.name == FEATURE_DISTANCE for metric in settings.scored())
    if asks_learned and not plan.measures_loss and not has_distance:
        yield (
            "A folder of videos has no held-out loss. To judge it against the reference "
            f"clips, add --metric {FEATURE_DISTANCE}, which downloads V-JEPA2."
        )
    # A small domain may have no held-out clip, and would then be missing without a word.
    trained = {clip.domain for run in _runs(plan.sides) for clip in run.clips}
    absent = sorted(trained - {"", *(case.domain for case in plan.cases)})
    if absent and on_heldout and not settings.reference and len(trained) <= MOST_DOMAINS:
        yield f"No prompt is from these domains: {', '.join(absent)}."
    count = sum(not case.draw for case in plan.reference or plan.cases)
    if (plan.reference or on_heldout) and count < min(FEWEST_TO_JUDGE, settings.max_clips):
        yield (
            f"There are too few clips to judge more than those clips: {count}. For a verdict "
            "on the motion in general, give more that were not trained on with --reference, or "
            "train a new run with --heldout 8 or more."
        )
    if settings.checkpoints:
        yield (
            "The best of many checkpoints scores a little too well, by luck. Confirm it on other "
            "clips."
        )


def _base_model(sides: Sequence[Side], settings: CompareSettings) -> Pretrained | None:
    if not any(side.is_model for side in sides):
        return None
    runs = _runs(sides)
    if not settings.model and len({run.hashes.get("model") for run in runs}) > 1:
        raise InputError(
            "These runs were trained on different models. Generate each one's videos into a "
            "folder and compare the folders, or name one --model for all."
        )
    return open_pretrained(settings.model or (runs[0].model if runs else None))


def _given_cases(
    sides: Sequence[Side],
    settings: CompareSettings,
    pretrained: Pretrained | None,
    notes: list[str],
) -> list[Case]:
    """The cases that the user gave, as folders of videos or with --prompts."""
    prompts = read_suite(settings.prompts) if settings.prompts else []
    trigger = shared_trigger(sides)
    prompts = [replace(p, text=fill_placeholder(p.text, trigger)) for p in prompts]
    if pretrained:
        flags = settings.model_dump(exclude_none=True)
        prompts = fit_prompts(prompts, flags, pretrained.geometry, notes)
    if any(side.videos for side in sides):
        return cases_of_folders(sides, prompts, notes)
    return cases_of_prompts(without_repeats(prompts, notes))


def _clip_cases(
    sides: Sequence[Side], settings: CompareSettings, pretrained: Pretrained, notes: list[str]
) -> list[Case]:
    """The clips of --reference that no side trained on, or else the first run's held-out clips."""
    request, trigger = clip_request(sides, settings, pretrained), shared_trigger(sides)
    clips = unseen_clips(settings.reference or None, sides, request, settings.max_clips, notes)
    return cases_of_clips([with_trigger(clip, trigger) for clip in clips])


def _suite(pretrained: Pretrained | None, notes: list[str]) -> list[Prompt]:
    name = general_suite(pretrained)
    notes.append(f"There are no held-out clips, so the prompts are the suite {name!r}.")
    return read_suite(name)


def _reference_files(control: Side, settings: CompareSettings) -> dict[str, Path]:
    """Up to --max-clips files of --reference. Those named like a control's video come first."""
    if not settings.reference:
        return {}
    folder = Path(settings.reference).expanduser()
    if not folder.is_dir() or not (videos := find_videos(folder)):
        raise InputError(f"{folder} is not a folder of videos. Give one with --reference.")
    files = by_relative_path(folder, videos)
    names = sorted(files, key=lambda name: name not in (control.videos or {}))
    return {name: files[name] for name in names[: settings.max_clips]}


def _runs(sides: Sequence[Side]) -> list[RunRecord]:
    return [side.run.record for side in sides if side.run]
