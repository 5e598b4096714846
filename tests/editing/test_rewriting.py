import numpy as np

from motiontune.editing.rewriting import rewrite
from motiontune.simulator.clips import draw_pair
from motiontune.simulator.motions import TRAINED


def test_the_template_gives_the_targets_own_caption():
    for index in range(0, len(TRAINED), 3):
        pair = draw_pair(5, index, TRAINED)
        assert rewrite(pair.source.frames, pair.instruction, None) == pair.target.caption


def test_a_puck_is_named_only_where_the_world_could_have_one():
    source = draw_pair(5, 0).source
    prompt = rewrite(source.frames, "stay still", None)
    assert prompt == f"a {source.appearance.colour} block stays still"


def test_what_the_template_cannot_say_is_left_as_it_is():
    frames = draw_pair(5, 0).source.frames
    assert rewrite(frames, "Make it {dance}", None) == "Make it {dance}"
    assert rewrite(np.zeros_like(frames), "go left", None) == "go left"


def test_a_model_is_shown_the_source_and_the_instruction_and_writes_the_prompt():
    class Describing:
        def ask(self, question, videos):
            return f"{[len(video) for video in videos]} frames, waving: {'wave hello' in question}"

    source = np.zeros((3, 8, 8, 3), np.uint8)
    assert rewrite(source, "wave hello", Describing()) == "[3] frames, waving: True"
