"""A contest is one contender against the control: their paired scores, and the guards' results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from motiontune.evaluation.comparison.criteria import (
    LOSSES,
    ORDER_CONTRAST,
    TO_REFERENCE,
    TRAVEL,
    Criterion,
    criterion,
)
from motiontune.evaluation.comparison.guards import (
    LIFTED_MARGINS,
    MARGINS,
    NOT_FROZEN,
    GuardCheck,
    beyond_luck,
    check_guard,
)
from motiontune.evaluation.comparison.pairs import Pairs
from motiontune.evaluation.comparison.statistics import Interval, shared_level
from motiontune.evaluation.comparison.table import DRAW, REFERENCE, SCREEN, BySeed, Scores, grouped


@dataclass(frozen=True)
class Contest:
    scores: Scores
    control: str
    variant: str
    primary: Criterion
    rivals: int
    """How many contests are judged side by side. The more there are, the wider the intervals."""
    parts: Mapping[str, Scores]
    """Each domain's own scores, if there are several domains."""
    whole: "Contest | None" = None
    """The same contest over all prompts, if this one covers only one domain's."""

    @property
    def level(self) -> float:
        return shared_level(self.rivals)

    @cached_property
    def domains(self) -> dict[str, "Contest"]:
        """The same contest over each domain's prompts alone."""
        rivals = self.rivals * len(self.parts)
        return {
            domain: replace(self, scores=scores, rivals=rivals, parts={}, whole=self)
            for domain, scores in self.parts.items()
        }

    @cached_property
    def pairs(self) -> dict[str, Pairs]:
        """By metric. The primary metric and the guards are included even if they have no scores."""
        criteria = {name: criterion(name) for name in (*self.scores.metrics, *MARGINS)}
        return {
            name: Pairs(each, self._of_control(name), self.scores.of(self.variant, name))
            for name, each in (criteria | {self.primary.name: self.primary}).items()
        }

    @property
    def deciding(self) -> Pairs:
        """The pairs of the primary metric."""
        return self.pairs[self.primary.name]

    @property
    def is_screen(self) -> bool:
        return self.variant.startswith(SCREEN)

    @property
    def asks_learned(self) -> bool:
        """Whether the question is "did it learn the clips", rather than "is it better"."""
        return self.primary.name in TO_REFERENCE

    @property
    def order_contrast(self) -> Pairs | None:
        """A check on a held-out loss, which may also fall if a model only moves less."""
        return self.pairs.get(ORDER_CONTRAST) if self.primary.name in LOSSES else None

    @property
    def redrawn_clips(self) -> int:
        """How many clips the verdict rests on, if its prompts are draws of noise. Otherwise 0."""
        prompts = {prompt for _, prompt in self.deciding.by_place}
        clips = {DRAW.sub("", prompt) for prompt in prompts}
        return len(clips) if clips != prompts else 0

    @property
    def lacks_clips(self) -> bool:
        """Whether the contender was tuned to move differently, but no clips show how it should."""
        scores = self.scores
        return scores.tuned_from.get(self.variant) == self.control and not scores.has_reference

    @cached_property
    def _strict_checks(self) -> dict[str, list[GuardCheck]]:
        return {n: check_guard(self.pairs[n], self.reference(n), MARGINS[n]) for n in MARGINS}

    @cached_property
    def lifted(self) -> bool:
        """Whether the guards are loosened because the motion changed as meant. It cannot win."""
        return self.lacks_clips and self.fails({"motion": self._strict_checks["motion"]})

    @cached_property
    def checks(self) -> dict[str, list[GuardCheck]]:
        if not self.lifted:
            return self._strict_checks
        return {
            name: check_guard(self.pairs[name], {}, margins, new_scenes=True)
            for name, margins in LIFTED_MARGINS.items()
        }

    @property
    def stands_still(self) -> bool:
        """Whether tracked points hardly travel. Flicker alone can pass the motion guard."""
        return self.fails({TRAVEL: self.travel_checks(NOT_FROZEN)})

    def travel_checks(self, margins: Interval) -> list[GuardCheck]:
        pairs = self.pairs.get(TRAVEL)
        return check_guard(pairs, self.reference(TRAVEL), margins) if pairs else []

    def fails(self, checks: Mapping[str, Sequence[GuardCheck]]) -> bool:
        """Whether a guard fails. A domain has few prompts, so its median often misses a guard by
        chance. It therefore fails only if it misses by more than luck explains."""
        if self.whole is None:
            return not all(check.passed for own in checks.values() for check in own)
        return any(
            beyond_luck(self.pairs[name], own, self.level) for name, own in checks.items() if own
        )

    def reference(self, metric: str) -> BySeed:
        """The real clips' scores, which widen the guards, if the question is what was learned."""
        return self.scores.of(REFERENCE, metric) if self.asks_learned else {}

    def direction(self, pairs: Pairs) -> int:
        """1 if the interval shows a gain, −1 if it shows a loss, and 0 if it shows neither."""
        low, high = pairs.interval(self.level) or (0, 0)
        return pairs.criterion.sign * ((low > 0) - (high < 0))

    def _of_control(self, metric: str) -> BySeed:
        """The control's scores, without the seeds that only screens, or only main runs, use."""
        scores = self.scores
        apart = {
            seed
            for variant in scores.variants
            if variant != self.control and variant.startswith(SCREEN) != self.is_screen
            for seed in scores.of(variant, metric)
        } - scores.of(self.variant, metric).keys()
        return {s: own for s, own in scores.of(self.control, metric).items() if s not in apart}


def contests(scores: Scores, control: str, primary: Criterion) -> list[Contest]:
    """Each contender's contest. Screens rival only each other, so adding one changes no verdict."""
    asked = (prompt for own in scores.of(control, primary.name).values() for prompt in own)
    parts = {domain: scores.only(own) for domain, own in grouped(asked, scores.domains).items()}
    kinds = {name: name.startswith(SCREEN) for name in scores.variants if name != control}
    rivals = Counter(kinds.values())
    return [Contest(scores, control, v, primary, rivals[kind], parts) for v, kind in kinds.items()]
