import pytest

from motiontune import InputError
from motiontune.geometry import Geometry, evenly_spaced, parse_size

WAN_5B = Geometry(space_stride=16)


def test_the_papers_clip_is_1950_tokens_on_the_5b():
    assert WAN_5B.latent_shape(17, (480, 832)) == (5, 30, 52)
    assert WAN_5B.tokens(17, (480, 832)) == 1950


@pytest.mark.parametrize(("frames", "nearest"), [(80, "77 or 81"), (0, "1"), (10**6, "4093")])
def test_a_frame_count_that_does_not_fit_is_refused_with_its_neighbours(frames, nearest):
    with pytest.raises(InputError, match=f"Use {nearest}."):
        WAN_5B.check_frames(frames)


def test_a_size_that_does_not_fit_is_refused_with_its_neighbours():
    WAN_5B.check_size((704, 1280))
    with pytest.raises(InputError, match=r"height of 720 \(use 704 or 736\):"):
        WAN_5B.check_size((720, 1280))


def test_sizes_are_read_as_people_type_them():
    assert {parse_size(text) for text in ("480x832", "480X832", " 480 × 832")} == {(480, 832)}
    with pytest.raises(InputError, match="HEIGHTxWIDTH"):
        parse_size("480p")


def test_evenly_spaced_places_run_from_end_to_end_and_repeat_only_when_they_must():
    assert evenly_spaced(17, 5) == [0, 4, 8, 12, 16]
    assert evenly_spaced(2, 4) == [0, 0, 1, 1]
    assert evenly_spaced(0, 0) == []
    for length in range(2, 40):
        for count in range(2, length + 1):
            places = evenly_spaced(length, count)
            assert (places[0], places[-1], len(set(places))) == (0, length - 1, count)
