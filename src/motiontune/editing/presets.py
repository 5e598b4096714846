"""The recipes of `train-editor`: the paper's two, and the ablations of its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    behaviour: bool = True
    """Whether a warm-up is followed by behaviour supervision. Otherwise all is flow matching."""
    preservation: bool = True
    anchor: bool = True


PRESETS = {
    "behaviour": Preset(),
    "direct": Preset(behaviour=False, preservation=False),
    "no-preservation": Preset(preservation=False),
    "no-anchor": Preset(anchor=False),
}
