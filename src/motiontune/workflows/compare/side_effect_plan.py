"""Which videos and clips the side effects are measured on. A real model takes minutes a video."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, cycle, islice, zip_longest
from pathlib import Path

from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.data.clips import Clip
from motiontune.data.dataset import plan_dataset
from motiontune.data.triggers import with_trigger
from motiontune.errors import InputError
from motiontune.evaluation.prompts import SUITES, distinct, general_suite, read_suite
from motiontune.evaluation.side_effects.other_prompts import other_prompts
from motiontune.files.cache import Cache
from motiontune.workflows.compare.cases import Case
from motiontune.workflows.compare.reference import clip_request
from motiontune.workflows.compare.settings import CompareSettings
from motiontune.workflows.compare.sides import Side, shared_trigger

SIDE_EFFECTS = "side-effects"
"""The folder, in a comparison's, for the videos that only the side effects need."""
SAMPLES = 8
"""How many videos of each side measure each harm. Checkpoints are many, and get half as many."""


@dataclass(frozen=True)
class SideEffectPlan:
    """A case that the comparison has anyway is the same object here, and is generated once."""

    sides: Sequence[Side] = ()
    """The base model, then each run or LoRA. In a study, only those of the first seed."""
    clips: Mapping[str, Sequence[Clip]] = field(default_factory=dict)
    """By contender, the clips whose look it may copy. There are none if they are not known."""
    own: Sequence[Case] = ()
    """The clips' captions, from text. There are none if the model needs an image."""
    others: Sequence[Case] = ()
    """Prompts that were not trained."""

    @property
    def cases(self) -> list[Case]:
        return [*self.own, *self.others]


def plan_side_effects(
    sides: Sequence[Side],
    settings: CompareSettings,
    pretrained: Pretrained,
    made: Sequence[Case],
    from_image: bool,
) -> SideEffectPlan:
    """`sides` begins with base. The comparison generates the cases `made`, perhaps `from_image`."""
    tuned = [side for side in sides if side.weights and side.seed == sides[0].seed]
    if not tuned:
        return SideEffectPlan()
    count = SAMPLES // 2 if settings.checkpoints else SAMPLES
    clips = _clips_of(tuned, settings, pretrained)
    in_turn = [clip for turn in zip_longest(*clips.values()) for clip in turn if clip]
    taught = list({clip.digest + clip.name: clip for clip in in_turn}.values())
    reusable = made if from_image == pretrained.needs_image else []

    own = [case for case in reusable if case.clip][:count]
    own += [_case(clip.caption, clip) for clip in islice(cycle(taught), count - len(own))]

    trained = [clip.caption for side in tuned if side.run for clip in side.run.record.clips]
    trained += [clip.caption for clip in taught]
    if not trained and settings.prompts and settings.prompts not in SUITES:
        trained = [case.caption for case in made]  # People test a LoRA on what it was taught.
    suite = [prompt.text for prompt in read_suite(general_suite(pretrained))]
    known = {case.caption: case for case in reusable}
    shapes = chain((case.clip for case in made if case.clip), (c for c in taught if c.is_video))
    others = [
        known.get(prompt) or _case(prompt, clip)
        for prompt, clip in zip(other_prompts(suite, trained, count), cycle([*shapes] or [None]))
    ]
    if pretrained.needs_image or not taught:
        own = []
    cases = _named([*own, *others], made)
    return SideEffectPlan([sides[0], *tuned], clips, cases[: len(own)], cases[len(own) :])


def _clips_of(
    tuned: Sequence[Side], settings: CompareSettings, pretrained: Pretrained
) -> dict[str, list[Clip]]:
    """Up to --max-clips for each side: a run's own clips, or for a LoRA file --reference."""
    request, trigger = clip_request(tuned, settings, pretrained), shared_trigger(tuned)

    @cache
    def found(source: str | None) -> list[Clip]:
        with suppress(InputError):  # Clips that have gone must not stop the rest of a comparison.
            if source:
                return plan_dataset(Path(source).expanduser(), request, Cache()).usable
        return []

    def of(side: Side) -> list[Clip]:
        if not side.run:
            return found(settings.reference)
        files = {clip.digest for clip in side.run.record.clips}
        trained = {clip.digest for clip in side.run.record.clips if not clip.heldout}
        own = [clip for clip in found(side.run.record.source) if clip.digest in trained]
        return own or [clip for clip in found(settings.reference) if clip.digest in files]

    def few(clips: Sequence[Clip]) -> list[Clip]:
        chosen = sorted(clips, key=lambda clip: clip.digest)[: settings.max_clips]
        return [with_trigger(clip, trigger) for clip in chosen]

    return {side.name: few(of(side)) for side in tuned}


def _case(caption: str, clip: Clip | None) -> Case:
    """A case without a name yet. A clip that moves gives it its shape, and any first frame."""
    return Case("", caption, clip=clip if clip and clip.is_video else None)


def _named(cases: Sequence[Case], made: Sequence[Case]) -> list[Case]:
    """The cases, with a name of its own for each new one."""
    names = distinct((case.caption for case in cases), taken=[case.prompt for case in made])
    return [c if c.prompt else replace(c, prompt=n) for c, n in zip(cases, names, strict=True)]
