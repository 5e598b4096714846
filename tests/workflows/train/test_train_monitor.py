import signal
from unittest.mock import patch

import pytest

from motiontune.finetune.adapters import read_loras_of_run
from motiontune.tracks import probes
from motiontune.training import loop


def test_a_stopped_runs_page_gives_the_step_that_was_saved(quick_train, tmp_path):
    def interrupted(objective, samples, *rest, real=loop.step_gradient):
        if samples.stop == 6:
            signal.raise_signal(signal.SIGINT)
        return real(objective, samples, *rest)

    with patch.object(loop, "step_gradient", interrupted), pytest.raises(KeyboardInterrupt):
        quick_train(steps=100)
    page = (tmp_path / "run/report.html").read_text()
    assert "Stopped" in page and "Step 3 of 100" in page


def test_the_feedbacks_share_runs_the_base_model_once_and_is_the_same_for_it(quick_train):
    def share(run):
        return read_loras_of_run(run / "adapter.safetensors")[1].feedback_share

    settings = {"preset": "full", "heldout": 0, "micro_batch_size": 1}
    with patch.object(probes, "predict", wraps=probes.predict) as predict:
        straight = quick_train("straight", steps=2, **settings)
    assert predict.call_count == 4 * (1 + 2 * 3)  # four levels, and three saves
    quick_train("resumed", steps=1, **settings)
    assert 0 < share(straight) == share(quick_train("resumed", steps=2, **settings))
