import pytest

from motiontune.simulator.clips import draw_clip
from motiontune.video import Video, write_video


@pytest.fixture(scope="session")
def clip_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for index in range(6):
        write_video(Video(draw_clip(3, index).frames, 8), folder / f"{index}.mp4")
    return sorted(folder.iterdir())
