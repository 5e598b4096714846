"""Blinded A/B ratings: the secret key to which video is shown where, and the tally of answers."""

import random
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import BaseModel

from motiontune.errors import InputError
from motiontune.evaluation.comparison.record import ComparedVideo, Stored
from motiontune.evaluation.comparison.statistics import Interval, binomial_interval
from motiontune.files.storage import digest
from motiontune.progress import say

Position: TypeAlias = Literal["left", "right"]
VideoPairs: TypeAlias = Mapping[tuple[str, str], tuple[ComparedVideo, ComparedVideo]]
"""The control's video and the contender's, by seed and prompt."""

QUESTION = "In which video is the motion more natural and truer to the text?"

# This is not seeded, since a rater could replay a seed to learn which video is which.
_CHANCE = random.SystemRandom()


class Trial(BaseModel, frozen=True):
    """One pair of videos, and the secret of where the contender's is shown."""

    seed: str
    prompt: str
    contender: Position


class RatingKey(Stored, frozen=True):
    """Which video of each pair is the contender's. Raters must not see this file."""

    package: str
    """A random name, which ties the raters' answers to this key."""
    videos: str
    """A hash of the videos in the package."""
    control: str
    contender: str
    question: str = QUESTION
    trials: dict[str, Trial]
    """The pairs in the order shown, each under a random name."""


class Answers(Stored, frozen=True):
    """What the page saves for one rater."""

    package: str
    rater: str
    saved: float = 0
    choices: dict[str, Position | Literal["same"]]


@dataclass(frozen=True)
class Tally:
    """How many pairs went to the contender, to the control, and to neither."""

    raters: int
    wins: int
    losses: int
    ties: int
    share: float | None
    """Wins as a share of the pairs that were not tied."""
    interval: Interval
    """The exact 95% interval of `share`."""


def deal(pairs: Sequence[tuple[str, str]]) -> dict[str, Trial]:
    """Shuffle (seed, prompt) pairs, with the contender on the left in a random half of them.

    A rater who leans to one side of the screen then favours neither model.
    """
    positions: list[Position] = ["left", "right"]
    dealt = _CHANCE.sample(positions * ((len(pairs) + 1) // 2), len(pairs))
    return {
        _random_name(): Trial(seed=seed, prompt=prompt, contender=position)
        for (seed, prompt), position in zip(_CHANCE.sample(pairs, len(pairs)), dealt, strict=True)
    }


def _random_name() -> str:
    return _CHANCE.randbytes(8).hex()


def video_pairs(videos: Sequence[ComparedVideo], control: str, contender: str) -> VideoPairs:
    first, second = (
        {(video.seed, video.prompt): video for video in videos if video.variant == variant}
        for variant in (control, contender)
    )
    return {place: (first[place], second[place]) for place in first if place in second}


def open_key(
    path: Path, pairs: VideoPairs, control: str, contender: str, question: str
) -> RatingKey:
    """Read the key at `path`, or write a new one there. A stored key is never replaced."""
    videos = digest([[*place, a.sha256, b.sha256] for place, (a, b) in sorted(pairs.items())])
    package = path.with_name(path.name.removesuffix("-key.json"))
    if path.exists() and (key := RatingKey.read(path)).videos == videos:
        return key
    if path.exists() or package.exists():
        raise InputError(
            f"{package} was made from other videos, or its key is lost. Move it and {path.name} "
            "away, then run this command again for a new package."
        )
    key = RatingKey(
        package=_random_name(),
        videos=videos,
        control=control,
        contender=contender,
        question=question,
        trials=deal(list(pairs)),
    )
    key.write(path)
    return key


def read_answers(key: RatingKey, files: Sequence[Path], named: bool) -> Iterator[Answers]:
    """The answers to this key. Those to another key are an error if the user `named` the file."""
    for path in files:
        answers = Answers.read(path)
        if answers.package == key.package and answers.choices.keys() <= key.trials.keys():
            yield answers
        elif named or answers.package == key.package:
            raise InputError(f"{path} answers another package. Check --contender, or leave it out.")
        else:
            say(f"{path} answers another package, and is not counted.")


def tally(key: RatingKey, answers: Iterable[Answers], prompts: Container[str]) -> Tally:
    """Count the pairs of these `prompts`. Only each rater's last save is used. A pair counts once,
    for the majority of its raters, since more raters do not add more videos."""
    latest = {each.rater: each for each in sorted(answers, key=lambda each: each.saved)}
    leads: Counter[str] = Counter()
    for each in latest.values():
        for name, choice in each.choices.items():
            if (trial := key.trials[name]).prompt in prompts:
                leads[name] += 0 if choice == "same" else 1 if choice == trial.contender else -1
    wins = sum(lead > 0 for lead in leads.values())
    decided = sum(lead != 0 for lead in leads.values())
    return Tally(
        raters=len(latest),
        wins=wins,
        losses=decided - wins,
        ties=len(leads) - decided,
        share=wins / decided if decided else None,
        interval=binomial_interval(wins, decided),
    )
