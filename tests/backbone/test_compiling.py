from functools import cache, partial

import torch

from motiontune.backbone.runtime import compiling
from motiontune.progress import forget_what_was_said


def test_a_compiler_that_fails_is_named_once_and_the_job_goes_on(monkeypatch, capsys):
    tries = []

    def without_headers(graph, inputs):
        tries.append(graph)
        raise RuntimeError("fatal error: Python.h: No such file or directory")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=without_headers))
    monkeypatch.setattr(compiling, "_compile", cache(compiling._compile.__wrapped__))
    forget_what_was_said()
    double = compiling.stage(lambda block, states: 2 * states)
    square = compiling.stage(lambda block, states: states * states)
    x = torch.tensor([3.0], requires_grad=True)
    with compiling.compiled(True):
        for _ in range(3):
            square(None, double(None, x)).backward()
    assert x.grad.item() == 3 * 24
    said = capsys.readouterr().err
    assert len(tries) == 2 and said.count("Compiling failed") == 1 and "fatal error" in said
