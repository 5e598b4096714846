"""OmniEdit-Bench Temporal: edit each case, and have a vision-language model mark the edits.

python recipes/editing/omniedit.py temporal_benchmark.json --out DIR [--run RUN | --model NAME]

Without --run the frozen model edits. DIR/VIDEO_ID.mp4 is kept if it is there, so the same command
resumes, and --no-generate marks the outputs of any tool. A missing output scores zero.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import tyro

import motiontune
from motiontune.errors import InputError
from motiontune.files.storage import read_json
from motiontune.perception.language import VisionLanguageModel
from motiontune.progress import say

JUDGE = "Qwen/Qwen3-VL-32B-Instruct"
FRAMES = 12
ASPECTS = {
    "accuracy": "how fully video 2 does what the instruction asks",
    "preservation": "how well it keeps all that the instruction does not concern",
    "realism": "how natural it looks",
    "consistency": "how steady its subjects are over time",
}


def score(accuracy: float, preservation: float, realism: float, consistency: float) -> float:
    """20 · [0.5 A + (A / 5)(0.2 P + 0.15 R + 0.15 C)], from marks out of 5."""
    rest = 0.2 * preservation + 0.15 * realism + 0.15 * consistency
    return 20 * (0.5 * accuracy + accuracy / 5 * rest)


def mark(source: Path, output: Path, instruction: str, judge: VisionLanguageModel) -> float:
    """The score of one edit. An InputError if it cannot be read, or a mark is missing."""
    question = (
        f"Video 2 is video 1, edited by this instruction: {instruction}\nGive marks from 0 to 5, "
        'each on a line such as "realism: 3", for '
        + "; ".join(f"{aspect}, {meaning}" for aspect, meaning in ASPECTS.items())
    )
    answer = judge.ask(question, [motiontune.read_video(path).frames for path in (source, output)])
    marks = [re.search(rf"(?i){aspect}\W+([0-4]\.\d+|[0-5])(?!\d)", answer) for aspect in ASPECTS]
    if not all(marks):
        raise InputError(f"The judge did not give four marks: {answer!r}")
    return score(*(float(found[1]) for found in marks))


def tally(
    cases: Sequence[dict[str, str]], videos: Path, out: Path, judge: VisionLanguageModel
) -> dict[str, object]:
    """The mean over every case. Leaving out those with no score would inflate it."""
    scores, unscored = {}, {}
    for case in cases:
        name, source = str(case["video_id"]), videos / case["source_video"]
        try:
            scores[name] = mark(source, output_of(case, out), case["editing_instruction"], judge)
        except InputError as error:
            unscored[name] = str(error)
    mean = sum(scores.values()) / len(cases)
    return {"score": mean, "cases": len(cases), "scored_zero": unscored, "scores": scores}


def output_of(case: dict[str, str], out: Path) -> Path:
    return out / f"{Path(str(case['video_id'])).name}.mp4"


def main(
    benchmark: Path,
    /,
    out: Path,
    run: Path | None = None,
    model: str | None = None,
    judge: str = JUDGE,
    generate: bool = True,
) -> None:
    """Print the score, from 0 to 100, as JSON. Sources are found from the benchmark's folder."""
    cases = read_json(benchmark)
    for case in cases:
        if generate and not (output := output_of(case, out)).exists():
            source, instruction = (
                benchmark.parent / case["source_video"],
                case["editing_instruction"],
            )
            try:
                motiontune.edit(
                    source, instruction, out=output, run=run, model=model, frozen=not run
                )
            except InputError as error:
                say(f"{case['video_id']}: {error}")
    marker = VisionLanguageModel(judge, frames=FRAMES)
    marker.ask("Are you ready?", [], most_tokens=1)  # A judge that cannot load is not a score of 0.
    print(json.dumps(tally(cases, benchmark.parent, out, marker), indent=2))


if __name__ == "__main__":
    tyro.cli(main)
