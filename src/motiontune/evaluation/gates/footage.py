"""The gates for real video, from a reader of behaviour, DINOv2 and an optional judge.

Videos are uint8 RGB `(T, H, W, 3)`, each of any length and size. Below, `cos` compares behaviour
descriptors, and o, s and r are the output, the source and the reference.
"""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from motiontune.errors import InputError
from motiontune.evaluation.gates.verdict import ACTION, Gate, Gates, unjudged_action
from motiontune.perception.behaviour import action_margin, describe, disordered
from motiontune.perception.encoders import Dinov2
from motiontune.perception.language import VisionLanguageModel
from motiontune.perception.readers import BehaviourReader, SmallReader
from motiontune.randomness import rng
from motiontune.video.arranging import stretch
from motiontune.video.display import Pixels

SAME_SUBJECT = 0.75
"""This lies between DINOv2's cosine for one person in two takes, and for two people in a room."""

_MARGIN, _ONSET, _ORDER = ACTION
_SOURCE = "the source"
_FEWEST_FRAMES = 4
_SUBJECT_FRAMES = 6
_SETTING = "Video 2 is video 1, edited by this instruction: {instruction}\n{question} "
_QUESTIONS = {
    "same instances": (
        "Does video 2 keep the same people and objects as video 1, from start to finish?",
        "Does any person or object in video 2 vanish, double, turn transparent or come from "
        "nowhere, other than by leaving or entering the view?",
    ),
    "interaction": (
        "In video 2, does whoever holds, pushes or touches an object really make contact with it?",
        "In video 2, does any object float, pass through another, or move without being touched?",
    ),
}
"""For each gate, a question whose right answer is yes, and one whose right answer is no."""


def footage_gates(
    output: Pixels,
    source: Pixels,
    reference: Pixels | None,
    instruction: str,
    *,
    reader: BehaviourReader | None,
    judge: VisionLanguageModel | None,
    device: str | None = None,
) -> Gates:
    """Judge an edit of `source`, whose action should be that of a demonstration or a target."""
    instances, interaction = (
        _judged(name, output, source, instruction, judge) for name in _QUESTIONS
    )
    action = _action(output, source, reference, reader)
    return Gates(*action, instances, interaction, _subject(output, source, device))


@torch.no_grad()
def _action(
    output: Pixels, source: Pixels, reference: Pixels | None, reader: BehaviourReader | None
) -> tuple[Gate, Gate, Gate]:
    """Each gate asks that the output be nearer the reference than to its rivals.

    Margin: cos(o, r) − cos(o, s) > 0, which is its score. Also, o is nearer to r than to a copy of
    r that is shifted by half the picture.
    Onset: o is nearer r than to r a quarter of its length late or early, and than to two late
    edits: all of s and then all of r, and the first half of s and then the second half of r.
    Order: o is nearer r than to r reversed or shuffled.
    """
    if reference is None:
        return unjudged_action("There is no demonstration or target to compare the action with.")
    if reader is None or isinstance(reader, SmallReader):  # That one knows only simulated clips.
        return unjudged_action("It needs an editor that was trained with --reader vjepa2.")
    if min(map(len, (output, source, reference))) < _FEWEST_FRAMES:
        return unjudged_action(f"An action needs at least {_FEWEST_FRAMES} frames of each video.")

    ours, old, new = (
        stretch(v, reader.frames, (reader.side,) * 2) for v in (output, source, reference)
    )
    half, controls = reader.frames // 2, disordered(new, rng(0, "order of a gate's control"))
    rivals = {
        _MARGIN: {
            _SOURCE: old,
            "the reference moved across": np.roll(new, reader.side // 2, axis=2),
            "the reference moved down": np.roll(new, reader.side // 2, axis=1),
        },
        _ONSET: {
            "the reference begun late": _delayed(new, half // 2),
            "the reference begun early": _delayed(new, -half // 2),
            "the source replayed before the edit": np.concatenate([old[::2], new[::2]]),
            "the source edited halfway through": np.concatenate([old[:half], new[half:]]),
        },
        _ORDER: {f"the reference {name}": controls[name] for name in ("reversed", "shuffled")},
    }

    def e(frames: Pixels) -> Tensor:
        return describe(reader(frames[None]))

    edit, wanted, gates = e(ours), e(new), []
    for name, clips in rivals.items():
        margins = {rival: float(action_margin(edit, wanted, e(v))) for rival, v in clips.items()}
        rival, least = min(margins.items(), key=lambda item: item[1])
        reason = f"Its margin is {least:+.3f} over {rival} (limit 0)."
        gates.append(Gate(name, least > 0, reason, margins.get(_SOURCE, least)))
    margin, onset, order = gates
    return margin, onset, order


def _delayed(frames: Pixels, lag: int) -> Pixels:
    """Later by `lag` frames, with the first or last frame held."""
    return frames[(np.arange(len(frames)) - lag).clip(0, len(frames) - 1)]


@lru_cache(maxsize=1)
def _dinov2(folder: Path, device: str | None) -> Dinov2:
    """DINOv2 is small, so it stays loaded from one edit to the next."""
    return Dinov2(folder, device)


def _subject(output: Pixels, source: Pixels, device: str | None) -> Gate:
    """Each of six frames must be within `SAME_SUBJECT` of one of six frames of the source."""
    name = "subject"
    try:
        encoder = _dinov2(Dinov2.weights.locate(), device)
        ours, old = encoder(
            [stretch(v, _SUBJECT_FRAMES, (encoder.side,) * 2) for v in (output, source)]
        )
    except InputError as error:
        return Gate(name, None, str(error))
    least = float((ours @ old.T).max(1).min())
    reason = f"Its least likeness to the source is {least:.2f} by DINOv2 (limit {SAME_SUBJECT})."
    return Gate(name, least >= SAME_SUBJECT, reason, least)


def _judged(
    name: str, output: Pixels, source: Pixels, instruction: str, judge: VisionLanguageModel | None
) -> Gate:
    """Ask a question and its opposite, so that a judge who always says yes decides nothing."""
    if judge is None:
        return Gate(name, None, "It needs a vision-language model, named by edit's --judge.")
    questions = (
        _SETTING.format(instruction=instruction, question=question) + "Answer only yes or no."
        for question in _QUESTIONS[name]
    )
    try:
        answers = [judge.ask(question, [source, output]) for question in questions]
    except InputError as error:  # The edit is kept even if the judge does not fit in memory.
        return Gate(name, None, str(error))
    match [_clear_answer(answer) for answer in answers]:
        case ["yes", "no"]:
            return Gate(name, True, "The judge finds no fault.")
        case ["no", "yes"]:
            return Gate(name, False, f"The judge says yes to: {_QUESTIONS[name][1]}")
    said = " and ".join(repr(answer[:60]) for answer in answers)
    return Gate(name, None, f"To a question and its opposite, the judge says {said}.")


def _clear_answer(answer: str) -> str | None:
    """A yes or no that opens the answer, stands alone, and is not followed by the other."""
    found = re.match(r"\W*(yes|no)(?:\s*$|[.,!:;*\n])", answer.lower())
    both = re.search(r"\byes\b", answer.lower()) and re.search(r"\bno\b(?! \w)", answer.lower())
    return found[1] if found and not both else None
