"""The presets of `train-editor`: the paper's two methods, and two ablations of `behaviour`."""

from dataclasses import dataclass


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
