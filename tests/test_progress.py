import numpy as np

from motiontune import world
from motiontune.progress import counted


def test_only_a_count_of_one_is_singular():
    assert [counted(n, "clip") for n in np.arange(3)] == ["0 clips", "1 clip", "2 clips"]


def test_a_command_counts_one_thing_in_the_singular(tmp_path):
    assert "Wrote 1 clip and 1 pair to" in str(world(out=tmp_path, clips=1, pairs=1))
