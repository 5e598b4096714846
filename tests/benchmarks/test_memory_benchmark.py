import runpy
from argparse import Namespace
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_the_memory_benchmark_measures_each_case(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    script = runpy.run_path(str(BENCHMARKS / "memory.py"))
    options = Namespace(model="5B", frames=5, tiny=True, cpu_time=True, cases=script["CASES"])
    rows = list(script["rows"](options))
    assert [row.case for row in rows] == script["CASES"]
    assert all(row.measured_bytes > row.measured_step_bytes and "GiB" in str(row) for row in rows)
