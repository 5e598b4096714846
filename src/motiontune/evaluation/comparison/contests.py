"""One contender against the control: its pairs of scores, and its guards."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from motiontune.evaluation.comparison.criteria import (
    HELDOUT_LOSS,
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
from motiontune.evaluation.comparison.statistics import LEVEL, shared_level
from motiontune.evaluation.comparison.table import REFERENCE, SCREEN, BySeed, Scores


@dataclass(frozen=True)
class Contest:
    scores: Scores
    control: str
    variant: str
    primary: Criterion
    level: float = LEVEL
    whole: "Contest | None" = None
    """The same contest over all prompts, if this one is over a domain's."""

    @cached_property
    def pairs(self) -> dict[str, Pairs]:
        """By metric. The primary and the guards are always there, if need be with no pair."""
        criteria = {name: criterion(name) for name in (*self.scores.metrics, *MARGINS)}
        return {
            name: Pairs(each, self._of_control(name), self.scores.of(self.variant, name))
            for name, each in (criteria | {self.primary.name: self.primary}).items()
        }

    @property
    def deciding(self) -> Pairs:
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
        """Any fine-tune can lower held-out loss. One that learned the motion lowers this too."""
        return self.pairs.get(ORDER_CONTRAST) if self.primary.name == HELDOUT_LOSS else None

    @property
    def lacks_clips(self) -> bool:
        """Whether the contender was tuned to change the control's motion, to an unknown goal."""
        scores = self.scores
        return scores.tuned_from.get(self.variant) == self.control and not scores.has_reference

    @cached_property
    def _strict_checks(self) -> dict[str, list[GuardCheck]]:
        return {n: check_guard(self.pairs[n], self.reference(n), MARGINS[n]) for n in MARGINS}

    @cached_property
    def lifted(self) -> bool:
        """Whether the guards give way to a change that was the aim. It then cannot win."""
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
        """A still picture that flickers has motion, but its tracked points go nowhere."""
        pairs = self.pairs.get(TRAVEL)
        checks = check_guard(pairs, self.reference(TRAVEL), NOT_FROZEN) if pairs else []
        return self.fails({TRAVEL: checks})

    def fails(self, checks: Mapping[str, Sequence[GuardCheck]]) -> bool:
        """The margins suit all the prompts. The median of a domain's few often strays past them,
        so a domain must miss by more than luck explains."""
        if self.whole is None:
            return not all(check.passed for own in checks.values() for check in own)
        return any(
            beyond_luck(self.pairs[name], own, self.level) for name, own in checks.items() if own
        )

    def reference(self, metric: str) -> BySeed:
        """The real clips' scores. They widen the guards, so they serve only that question."""
        return self.scores.of(REFERENCE, metric) if self.asks_learned else {}

    def direction(self, pairs: Pairs) -> int:
        """1 if the interval shows a gain, −1 if it shows a loss, and 0 if it shows neither."""
        low, high = pairs.interval(self.level) or (0, 0)
        return pairs.criterion.sign * ((low > 0) - (high < 0))

    def _of_control(self, metric: str) -> BySeed:
        """A screen is not expected to have the confirmation's seeds, nor the reverse."""
        scores = self.scores
        apart = {
            seed
            for variant in scores.variants
            if variant != self.control and variant.startswith(SCREEN) != self.is_screen
            for seed in scores.of(variant, metric)
        } - scores.of(self.variant, metric).keys()
        return {s: own for s, own in scores.of(self.control, metric).items() if s not in apart}


def contests(scores: Scores, control: str, primary: Criterion, parts: int = 1) -> list[Contest]:
    """Screens share one level and the rest another, so that neither sways the other.

    Args:
        parts: How many tables like `scores` are judged side by side. They share the level too.
    """
    every = [Contest(scores, control, v, primary) for v in scores.variants if v != control]
    rivals = Counter(contest.is_screen for contest in every)
    return [replace(each, level=shared_level(parts * rivals[each.is_screen])) for each in every]
