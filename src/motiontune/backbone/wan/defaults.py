"""How each family of models is meant to be prompted and sampled, which no config file says."""

from math import prod
from typing import Self

from motiontune.geometry import Geometry, Size
from motiontune.settings import Settings

# The negative prompt that Wan's authors publish and sample with.
WAN_NEGATIVE_PROMPT = (
    "色调艳丽，过曝，静态，细节模糊不清，字幕，风格，作品，画作，画面，静止，整体发灰，最差质量，"
    "低质量，JPEG压缩残留，丑陋的，残缺的，多余的手指，画得不好的手部，画得不好的脸部，畸形的，"
    "毁容的，形态畸形的肢体，手指融合，静止不动的画面，杂乱的背景，三条腿，背景人很多，倒着走"
)


class SamplingDefaults(Settings):
    """How a model is meant to be sampled. A `motiontune.json` in its folder can state them."""

    frames: int
    height: int
    width: int
    fps: float
    steps: int = 50
    guidance: float = 5.0
    low_guidance: float | None = None
    """The guidance of the low-noise expert. None means the same as `guidance`."""
    negative_prompt: str = WAN_NEGATIVE_PROMPT

    @property
    def size(self) -> Size:
        return self.height, self.width

    def with_guidance(self, guidance: float) -> Self:
        return self.model_copy(update={"guidance": guidance})


class Editing(Settings):
    """How a model that takes a source video is asked to edit it."""

    guidance: float
    """The strength of projected guidance; 1 turns it off."""
    demonstration_guidance: float | None = None
    """The strength for generating a demonstration, if not the model's usual one."""
    edit_prefix: str = ""
    """The text that is put before an instruction."""
    generate_prefix: str = ""
    """The text that is put before a text-to-video prompt."""


WAN_21 = SamplingDefaults(frames=81, height=480, width=832, fps=16)
WAN_22_5B = SamplingDefaults(frames=121, height=704, width=1280, fps=24)
WAN_22_T2V = WAN_21.model_copy(update={"steps": 40, "guidance": 4.0, "low_guidance": 3.0})
WAN_22_I2V = WAN_21.model_copy(update={"steps": 40, "guidance": 3.5})

# The defaults of Bernini's command line. The model was trained with exactly these prefixes.
BERNINI_R = SamplingDefaults(frames=81, height=480, width=848, fps=16, steps=40, guidance=4.0)
BERNINI_R_SHIFT = 5.0
BERNINI_R_EDITING = Editing(
    guidance=4.0,
    edit_prefix=(
        "You are a helpful assistant for editing. You might need to adjust the video's style, "
        "lighting, colors, textures, and the subject's pose or action."
    ),
    generate_prefix="You are a helpful assistant specialized in text-to-video generation.",
)


_TRAINING_SIZE = (480, 832)
"""AcrossVAM2.0 and DiffSynth-Studio both train the 5B at this size, though it samples larger."""


def training_size(sampling: SamplingDefaults) -> Size:
    """The size whose area a LoRA trains at: the model's own, unless that is well above 480p."""
    return _TRAINING_SIZE if prod(sampling.size) > 1.1 * prod(_TRAINING_SIZE) else sampling.size


def within(geometry: Geometry, family: SamplingDefaults) -> SamplingDefaults:
    """A family's defaults, reduced to the most frames and pixels that this model can address."""
    limits = {
        "frames": geometry.max_frames,
        "height": geometry.max_side,
        "width": geometry.max_side,
    }
    return family.model_copy(update={k: min(getattr(family, k), v) for k, v in limits.items()})
