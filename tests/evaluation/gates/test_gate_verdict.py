from itertools import pairwise

from pydantic_core import to_jsonable_python

from motiontune.evaluation.gates.verdict import GATE_NAMES, Gate, Gates


def gates(*outcomes, score=None):
    return Gates(*(Gate(n, o, "Why.", score) for n, o in zip(GATE_NAMES, outcomes, strict=True)))


def test_a_gate_that_was_not_judged_is_never_shown_as_passed():
    verdict = gates(*[True] * 5, None)
    assert not verdict.passed
    assert verdict.unjudged == ("subject",)
    summary, *lines = str(verdict).splitlines()
    assert "passed" not in summary + lines[-1]
    assert "not judged" in lines[-1]
    document = to_jsonable_python(verdict)
    assert (document["passed"], document["subject"]["passed"]) == (False, None)
    assert to_jsonable_python(gates(*[True] * 6))["passed"] is True


def test_no_score_makes_up_for_a_gate():
    worst_first = [
        gates(*[True] * 4, False, False, score=99),
        gates(*[True] * 5, False, score=50),
        gates(*[True] * 5, None, score=9),
        gates(*[True] * 6, score=0.1),
        gates(*[True] * 6, score=0.2),
    ]
    assert all(worse.merit < better.merit for worse, better in pairwise(worst_first))
