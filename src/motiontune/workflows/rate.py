"""`motiontune rate`: the blinded A/B package of a comparison, and the tally of its answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from motiontune.errors import InputError
from motiontune.evaluation.ratings import Answers, Key, Tally, deal, opaque_name, tally
from motiontune.evaluation.record import RECORD, ComparedVideo, Record
from motiontune.evaluation.table import REFERENCE
from motiontune.progress import bar, say
from motiontune.settings import choose
from motiontune.storage import claim_folder, digest

_Pairs: TypeAlias = Mapping[tuple[str, str], tuple[ComparedVideo, ComparedVideo]]
"""The control's video and the contender's, by seed and prompt."""


@dataclass(frozen=True)
class Rating:
    control: str
    contender: str
    pairs: int
    package: Path
    """The folder to give to raters."""
    page: Path
    key: Path
    """The file to keep from them."""
    tally: Tally | None
    """None until there are answers."""

    def __str__(self) -> str:
        if self.tally is None:
            return (
                f"{self.pairs} blinded pairs of {self.contender} and {self.control} are ready.\n"
                f"Give raters the folder {self.package} and nothing else; they open index.html.\n"
                f"Put the files that they save in {self.key.parent}, and run this command again."
            )
        count, (low, high) = self.tally, self.tally.interval
        preferred = self.contender if low > 0.5 else self.control if high < 0.5 else None
        return (
            f"{f'Raters prefer {preferred}' if preferred else 'No preference is shown'}: "
            f"{self.contender} won {count.wins} pairs and {self.control} won {count.losses}, with "
            f"{count.ties} tied (exact 95% interval for {self.contender}'s share {low:.0%} to "
            f"{high:.0%}; {count.raters} rater{'s' * (count.raters > 1)})."
        )


def rate(
    comparison: str | Path, *, contender: str | None = None, answers: Sequence[str | Path] = ()
) -> Rating:
    """Prepare a comparison's videos for blinded rating, and tally the answers that have come back.

    Args:
        comparison: The folder that `compare` or `study` wrote.
        contender: Which side to rate against the control. By default, the last.
        answers: The files that raters saved. By default, every answers*.json in the comparison's
            folder or in the package.
    """
    folder = Path(comparison).expanduser()
    if not (folder / RECORD).is_file():
        raise InputError(
            f"{folder} is not a comparison. Give the --out folder of compare or study."
        )
    record = Record.read(folder / RECORD)
    variants = dict.fromkeys(video.variant for video in record.videos)
    names = [name for name in variants if name not in (record.control, REFERENCE)]
    if not names:
        raise InputError(f"{folder} has no videos to rate. Run its comparison again.")
    if contender is None and len(names) > 1:
        say(f"Rating {names[-1]}. For {' or '.join(names[:-1])}, use --contender.")
    contender = choose("contender", contender or names[-1], names)

    # Each contender has its own package: in a shared one, the control is the video that recurs.
    package = folder / ("rating" if len(names) == 1 else f"rating-{names.index(contender) + 1}")
    page, key_path = package / "index.html", folder / f"{package.name}-key.json"
    pairs = _pairs(record.videos, record.control, contender)
    with claim_folder(folder, "comparison"):
        key = _key(key_path, pairs, record.control, contender)
        if not page.exists():
            _write_package(page, key, _pairs(record.intact_videos(folder), key.control, contender))
    returned = list(
        _returned(key, [Path(path).expanduser() for path in answers], [folder, package])
    )
    count = tally(key, returned) if returned else None
    return Rating(record.control, contender, len(key.trials), package, page, key_path, count)


def _pairs(videos: Sequence[ComparedVideo], control: str, contender: str) -> _Pairs:
    first, second = (
        {(video.seed, video.prompt): video for video in videos if video.variant == variant}
        for variant in (control, contender)
    )
    return {place: (first[place], second[place]) for place in first if place in second}


def _key(path: Path, pairs: _Pairs, control: str, contender: str) -> Key:
    """The stored key, which is never replaced, or else a new one."""
    videos = digest([[*place, a.sha256, b.sha256] for place, (a, b) in sorted(pairs.items())])
    package = path.with_name(path.name.removesuffix("-key.json"))
    if path.exists():
        key = Key.read(path)
        if key.videos == videos:
            return key
    if path.exists() or package.exists():
        raise InputError(
            f"{package} was dealt from other videos, or its key is lost. Move it and {path.name} "
            "away, then run this command again for a new package."
        )
    trials = deal(list(pairs))
    key = Key(
        package=opaque_name(), videos=videos, control=control, contender=contender, trials=trials
    )
    key.write(path)
    return key


def _write_package(page: Path, key: Key, pairs: _Pairs) -> None:
    from motiontune.evaluation.pages.rating import BlindPair, write_rating_package

    if len(pairs) < len(key.trials):
        raise InputError("Videos have changed or gone since the comparison. Run it again first.")

    def blinded() -> Iterator[BlindPair]:
        with bar("Blinding", len(key.trials)) as progress:
            for name, trial in key.trials.items():
                control, contender = pairs[trial.seed, trial.prompt]
                order = (contender, control) if trial.contender == "left" else (control, contender)
                yield BlindPair(name, control.caption, *(Path(video.path) for video in order))
                progress.advance()

    write_rating_package(page, key.package, blinded())


def _returned(key: Key, named: Sequence[Path], folders: Sequence[Path]) -> Iterator[Answers]:
    found = (path for folder in folders for path in sorted(folder.glob("answers*.json")))
    for path in named or found:
        answers = Answers.read(path)
        if answers.package == key.package and answers.choices.keys() <= key.trials.keys():
            yield answers
        elif named or answers.package == key.package:
            raise InputError(f"{path} answers another package. Check --contender, or leave it out.")
        else:
            say(f"{path} answers another package, and is not counted.")
