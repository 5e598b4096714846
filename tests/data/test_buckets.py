import pytest

from motiontune.data.buckets import bucket


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        ((1080, 1920), (480, 832)),
        ((480, 854), (480, 832)),
        ((1920, 1080), (832, 480)),
        ((1000, 1000), (640, 640)),
        ((480, 640), (480, 640)),
        ((121, 161), (112, 160)),
        ((5, 5), (16, 16)),
    ],
)
def test_a_clip_keeps_its_shape_and_is_not_enlarged(clip, expected):
    assert bucket(clip, (480, 832), 16, enlarge=False) == expected


@pytest.mark.parametrize(("size", "step"), [((480, 832), 16), ((704, 1280), 32), ((256, 256), 16)])
def test_all_shapes_fall_into_a_few_valid_sizes_of_about_the_area(size, step):
    buckets = {width: bucket((100, width), size, step, enlarge=True) for width in range(42, 240)}
    assert len(set(buckets.values())) <= 7
    for clip_width, (height, width) in buckets.items():
        assert height % step == width % step == 0
        assert height * width == pytest.approx(size[0] * size[1], rel=0.1)
        assert width / height == pytest.approx(clip_width / 100, rel=0.2)
