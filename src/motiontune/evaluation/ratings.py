"""Blinded A/B ratings: dealing the sides, and the tally of the answers."""

import random
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from pydantic import BaseModel

from motiontune.evaluation.comparison.record import Stored
from motiontune.evaluation.comparison.statistics import Interval, binomial_interval

Position: TypeAlias = Literal["left", "right"]

QUESTION = "In which video is the motion more natural and truer to the text?"

# The system's own randomness: anyone could replay a seed to learn the sides.
_CHANCE = random.SystemRandom()


class Trial(BaseModel, frozen=True):
    """One pair of videos, and the secret of where the contender's is shown."""

    seed: str
    prompt: str
    contender: Position


class Key(Stored, frozen=True):
    """What raters must not see."""

    package: str
    """A random name, which ties answers to this deal."""
    videos: str
    """A hash of the videos that were dealt."""
    control: str
    contender: str
    question: str = QUESTION
    trials: dict[str, Trial]
    """By opaque name, in the order shown."""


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
    """Exact, at 95%."""


def deal(pairs: Sequence[tuple[str, str]]) -> dict[str, Trial]:
    """Shuffle (seed, prompt) pairs, with the contender on the left in a random half of them.

    A rater who leans to one side of the screen then favours neither model.
    """
    positions: list[Position] = ["left", "right"]
    dealt = _CHANCE.sample(positions * ((len(pairs) + 1) // 2), len(pairs))
    return {
        opaque_name(): Trial(seed=seed, prompt=prompt, contender=position)
        for (seed, prompt), position in zip(_CHANCE.sample(pairs, len(pairs)), dealt, strict=True)
    }


def opaque_name() -> str:
    return _CHANCE.randbytes(8).hex()


def tally(key: Key, answers: Iterable[Answers], prompts: Container[str]) -> Tally:
    """Of the pairs of these `prompts`. Each rater counts once, by their last save. Each pair counts
    once, by its raters' majority, since more raters are not more videos."""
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
