"""What the gates found. A gate that could not be judged is never counted as passed."""

from collections.abc import Iterator
from dataclasses import dataclass, field

ACTION = ("action-margin", "action-onset", "action-order")
GATE_NAMES = (*ACTION, "same instances", "interaction", "subject")

_WORDS = {True: "passed", False: "FAILED", None: "not judged"}


@dataclass(frozen=True)
class Gate:
    name: str
    passed: bool | None
    """None if it could not be judged."""
    reason: str
    """What was measured, or why nothing could be."""
    score: float | None = None
    """The measure, where there is one. Higher is better."""

    def __str__(self) -> str:
        return f"{self.name:<14}  {_WORDS[self.passed]:<10}  {self.reason}"


@dataclass(frozen=True)
class Gates:
    """Every gate of one edit. Iterating gives them in the order of `GATE_NAMES`."""

    action_margin: Gate
    action_onset: Gate
    action_order: Gate
    same_instances: Gate
    interaction: Gate
    subject: Gate
    passed: bool = field(init=False)
    """Whether every gate was judged, and passed."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "passed", all(gate.passed for gate in self))

    def __iter__(self) -> Iterator[Gate]:
        yield from (self.action_margin, self.action_onset, self.action_order)
        yield from (self.same_instances, self.interaction, self.subject)

    @property
    def failed(self) -> tuple[str, ...]:
        return tuple(gate.name for gate in self if gate.passed is False)

    @property
    def unjudged(self) -> tuple[str, ...]:
        return tuple(gate.name for gate in self if gate.passed is None)

    @property
    def merit(self) -> tuple[int, int, float, float]:
        """A key that sorts edits of one source from worst to best.

        Gates passed count most, then gates failed. The margin's and subject's scores break ties.
        """
        passed = sum(bool(gate.passed) for gate in self)
        return passed, -len(self.failed), self.action_margin.score or 0, self.subject.score or 0

    @property
    def summary(self) -> str:
        counts = {"failed": len(self.failed), "not judged": len(self.unjudged)}
        rest = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        return f"Of {len(GATE_NAMES)} gates, {rest}." if rest else "Every gate passed."

    def __str__(self) -> str:
        return "\n".join([self.summary, *(f"  {gate}" for gate in self)])


def unjudged_action(reason: str) -> tuple[Gate, Gate, Gate]:
    margin, onset, order = (Gate(name, None, reason) for name in ACTION)
    return margin, onset, order
