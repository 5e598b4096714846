"""The settings of `train-editor`. A default of None follows from the model."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from motiontune.backbone.wan.pretrained import BUILTIN, Pretrained
from motiontune.settings import PathText, choose
from motiontune.training.runs.settings import RunSettings

_MOST_STEPS = 10**7


@dataclass(frozen=True)
class EditorPreset:
    behaviour: bool = True
    """Whether a warm-up is followed by behaviour supervision. Otherwise all is flow matching."""
    preservation: bool = True
    anchor: bool = True


PRESETS = {
    "behaviour": EditorPreset(),
    "direct": EditorPreset(behaviour=False, preservation=False),
    "no-preservation": EditorPreset(preservation=False),
    "no-anchor": EditorPreset(anchor=False),
}
"""The paper's two methods, and two ablations of `behaviour`."""


class EditorSettings(RunSettings):
    model: PathText = None
    """ByteDance/Bernini-R-1.3B-Diffusers, a folder with a copy of it, or builtin."""
    preset: Annotated[str, AfterValidator(lambda name: choose("preset", name, PRESETS))] = (
        "behaviour"
    )
    """behaviour (the paper's), direct (flow matching alone: best where source and target share a
    camera and a scene), or the ablations no-preservation and no-anchor."""
    steps: int | None = Field(None, ge=0, le=_MOST_STEPS)
    """Steps of behaviour supervision (200), or of flow matching for direct (2500)."""
    warmup_steps: int = Field(400, ge=0, le=_MOST_STEPS)
    """Steps of flow matching before behaviour supervision."""
    anchor_steps: int = Field(400, ge=1, le=_MOST_STEPS)
    """Steps of the anchor encoder's training, which comes first."""
    frames: int | None = None
    """Frames in every clip, 4n+1. By default, as many as each pair and the model allow."""
    size: str | None = None
    """HEIGHTxWIDTH. Pairs of another shape get about this area. By default the model's own."""
    rank: int = Field(64, ge=1, le=1024)
    """The adapters' rank."""
    lr: float | None = Field(None, gt=0, le=1)
    """The learning rate of flow matching. By default 0.8 / the model's width."""
    behaviour_lr: float | None = Field(None, gt=0, le=1)
    """The learning rate of behaviour supervision. By default 0.3 of lr."""
    batch_size: int = Field(8, ge=1, le=4096)
    """Pairs in a step."""
    gate: float | None = Field(None, ge=0, le=0.99)
    """The noise level down to which the adapters act. By default a quick test chooses it."""
    reader: str | None = None
    """The frozen network that describes a video's action: vjepa2, or small, which is the default on
    the built-in model."""
    check_reader: bool = True
    """Refuse behaviour supervision by a reader that cannot tell the targets from the sources."""
    rewriter: PathText = None
    """The vision-language model that writes the prompts of generated demonstrations, for pairs
    without a prompt. By default Qwen3-VL, or a template on the built-in model."""

    def resolve(self, pretrained: Pretrained) -> "ResolvedEditorSettings":
        behaviour = PRESETS[self.preset].behaviour
        lr = self.lr or 0.8 / pretrained.dimensions.width
        defaults = {
            "steps": 200 if behaviour else 2500,
            "lr": lr,
            "behaviour_lr": 0.3 * lr,
            "reader": "small" if pretrained.name == BUILTIN else "vjepa2",
        }
        given = {**self.model_dump(exclude_none=True), "model": pretrained.name}
        return ResolvedEditorSettings.parse({**defaults, **given})


class ResolvedEditorSettings(EditorSettings):
    """What `run.json` records."""

    model: str
    steps: int
    lr: float
    behaviour_lr: float
    reader: str

    @property
    def phases(self) -> tuple[int, int]:
        """Steps of flow matching, and then of behaviour supervision."""
        return (
            (self.warmup_steps, self.steps) if PRESETS[self.preset].behaviour else (self.steps, 0)
        )
