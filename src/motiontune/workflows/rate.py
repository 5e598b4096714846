"""`motiontune rate`: the blinded A/B package of a comparison, and the tally of its answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from motiontune.errors import InputError
from motiontune.evaluation import ratings
from motiontune.evaluation.comparison.record import COMPARISON, ComparisonRecord
from motiontune.evaluation.comparison.table import REFERENCE, grouped
from motiontune.files.outputs import claim_folder
from motiontune.files.tables import aligned
from motiontune.progress import counted, say
from motiontune.settings import choose


@dataclass(frozen=True)
class Rating:
    control: str
    contender: str
    pairs: int
    package: Path
    """The folder to give to raters."""
    page: Path
    key: Path
    """The file that says which video is which. Raters must not see it."""
    tally: ratings.Tally | None
    """None until there are answers."""
    question: str
    domains: dict[str, ratings.Tally]
    """The tally of each domain's pairs, if there are several."""

    def __str__(self) -> str:
        if self.tally is None:
            return (
                f"{counted(self.pairs, 'blinded pair')} of {self.contender} and {self.control} "
                "can now be rated.\n"
                f"The question is: {self.question}\n"
                f"Give raters the folder {self.package} and nothing else; they open index.html.\n"
                f"Put the files that they save in {self.key.parent}, and run this command again."
            )
        count, (low, high) = self.tally, self.tally.interval
        chosen = self.contender if low > 0.5 else self.control if high < 0.5 else "neither clearly"
        header = ["Domain", self.contender, self.control, "Ties", "Share, 95% interval"]
        rows = [header] if self.domains else []
        for name, own in self.domains.items():
            ends = " to ".join(f"{end:.0%}" for end in own.interval)
            rows.append([name, *map(str, (own.wins, own.losses, own.ties)), ends])
        lines = [
            f"The question was: {self.question}",
            f"Raters chose {chosen} more often: "
            f"{self.contender} in {counted(count.wins, 'pair')} and {self.control} in "
            f"{count.losses}, with {count.ties} tied (exact 95% interval for {self.contender}'s "
            f"share {low:.0%} to {high:.0%}; {counted(count.raters, 'rater')}).",
            aligned(rows, left=[0]),
            "This result is about these models. It says nothing about how they were trained.",
        ]
        return "\n".join(filter(None, lines))


def rate(
    comparison: str | Path,
    *,
    contender: str | None = None,
    question: str | None = None,
    answers: Sequence[str | Path] = (),
) -> Rating:
    """Prepare a comparison's videos for blinded rating, and tally the answers that have come back.

    Args:
        comparison: The folder that `compare` or `study` wrote.
        contender: Which side to rate against the control. By default, the last.
        question: What raters are asked. The video that they choose wins. By default they are asked
            which motion is more natural and truer to the text.
        answers: The files that raters saved. By default, every answers*.json in the comparison's
            folder or in the package.
    """
    from motiontune.pages.rating import write_rating_package

    if question is not None and not question.strip():
        raise InputError("The question is empty. Give its words, or drop --question.")
    folder = Path(comparison).expanduser()
    if not (folder / COMPARISON).is_file():
        raise InputError(
            f"{folder} is not a comparison. Give the --out folder of compare or study."
        )
    record = ComparisonRecord.read(folder / COMPARISON)
    variants = dict.fromkeys(video.variant for video in record.videos)
    names = [name for name in variants if name not in (record.control, REFERENCE)]
    if not names:
        raise InputError(f"{folder} has no videos to rate. Run its comparison again.")
    if contender is None and len(names) > 1:
        say(f"Rating {names[-1]}. For {' or '.join(names[:-1])}, use --contender.")
    contender = choose("contender", contender or names[-1], names)

    # Each contender gets its own package. In a shared one, the control's videos would repeat.
    package = folder / ("rating" if len(names) == 1 else f"rating-{names.index(contender) + 1}")
    page, key_path = package / "index.html", folder / f"{package.name}-key.json"
    pairs = ratings.video_pairs(record.videos, record.control, contender)
    with claim_folder(folder, "comparison"):
        # The key cannot be changed once it is written, so the videos are checked first.
        intact = pairs
        if not page.exists():
            intact = ratings.video_pairs(record.intact_videos(folder), record.control, contender)
        if len(intact) < len(pairs):
            raise InputError("Videos have changed or gone since the comparison. Run it again.")
        asked = question or ratings.QUESTION
        key = ratings.open_key(key_path, pairs, record.control, contender, asked)
        if question not in (None, key.question):
            raise InputError(
                f"{package} asks {key.question!r}. Drop --question, or move the package and "
                f"{key_path.name} away for a new one."
            )
        if not page.exists():
            write_rating_package(page, key, intact)
    found = [path for each in (folder, package) for path in sorted(each.glob("answers*.json"))]
    files = [Path(path).expanduser() for path in answers] or found
    returned = list(ratings.read_answers(key, files, named=bool(answers)))
    prompts = {trial.prompt for trial in key.trials.values()}
    groups = grouped(prompts, record.domains) if returned else {}
    return Rating(
        control=record.control,
        contender=contender,
        pairs=len(key.trials),
        package=package,
        page=page,
        key=key_path,
        tally=ratings.tally(key, returned, prompts) if returned else None,
        question=key.question,
        domains={domain: ratings.tally(key, returned, own) for domain, own in groups.items()},
    )
