import pytest

from motiontune import Message, Reporter, Stopped
from motiontune.progress import say
from motiontune.threads import map_threads


def test_a_reporter_hears_other_threads_and_stops_them_in_the_middle_of_an_item():
    events, gave_up = [], []

    def work(item, stop):
        say(item)
        reporter.stop()
        gave_up.append(stop.wait(60))

    with Reporter(events.append) as reporter, pytest.raises(Stopped):
        list(map_threads(work, ["a long scan"], threads=1, ahead=1))
    assert events == [Message("a long scan")] and gave_up == [True]
