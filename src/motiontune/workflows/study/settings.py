"""What a study trains and how it compares: a study file, and the flags that override it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from motiontune.errors import InputError
from motiontune.evaluation.comparison.table import SCREEN
from motiontune.files.toml import paths_beside, read_toml
from motiontune.settings import Settings, choose
from motiontune.workflows.compare.settings import CompareSettings
from motiontune.workflows.compare.sides import BASE
from motiontune.workflows.train.presets import PRESETS
from motiontune.workflows.train.settings import TrainSettings

ABLATION = ("flow", "predict", "feedback", "full")
_PAPER = Path(__file__).with_name("paper.toml")
_WARM_SEED = 2**32
"""The warm start's seed is unusual, so that no later run repeats its clips and noise."""
_PATHS = ("model", "init", "preserve", "config", "prompts", "reference", "weights", "vbench")


@dataclass(frozen=True)
class Arm:
    """One run of a study, with the training settings that set it apart."""

    name: str
    seed: int
    settings: Mapping[str, object]


class Screen(Settings):
    """A sweep to choose a setting. Each run changes one, and is compared with `flow`."""

    sweep: dict[str, list[Any]] = Field(min_length=1)
    """The values to try, by training setting."""
    preset: str = "full"
    seed: int = 100
    steps: int | None = None
    """By default, as many as the study's other runs."""

    def arms(self) -> Iterator[Arm]:
        """The control comes first."""
        shared = {"seed": self.seed} | ({"steps": self.steps} if self.steps else {})
        yield Arm("flow", self.seed, {**shared, "preset": "flow"})
        if self.preset != "flow":
            yield Arm(f"{SCREEN} {self.preset}", self.seed, {**shared, "preset": self.preset})
        for name, values in self.sweep.items():
            if name in ("seed", "model"):
                raise InputError(f"A screen cannot sweep the {name}, which all its runs share.")
            if len(set(map(str, values))) < len(values):
                raise InputError(f"The sweep of {name} repeats a value. Name each once.")
            for value in values:
                changed = {**shared, "preset": self.preset, name.replace("-", "_"): value}
                yield Arm(f"{SCREEN} {name}={value}", self.seed, changed)


class StudySettings(Settings):
    presets: list[str] | None = None
    """The first is the control. By default the paper's four, or none if there is a screen."""
    seeds: list[int] = Field([0, 1, 2], min_length=1)
    warm_steps: int | None = Field(None, ge=0)
    train: dict[str, Any] = Field({})
    """Settings of `train`, and its `config`."""
    compare: dict[str, Any] = Field({})
    screen: dict[str, Any] | None = None

    @classmethod
    def gather(cls, config: str | Path | None, **flags: Any) -> Self:
        """The settings of a study file, or of "paper", overridden by the flags that were given."""
        path = _PAPER if config == "paper" else Path(config).expanduser() if config else None
        stored = cls.parse(read_toml(path), path).model_dump(exclude_unset=True) if path else {}
        for table in ("train", "compare"):
            own = paths_beside(path, _given(stored.get(table, {})), _PATHS) if path else {}
            flags[table] = own | _given(flags[table])
        return cls.parse(stored | _given(flags))

    @property
    def training(self) -> dict[str, object]:
        """The training settings that all runs share."""
        given = dict(self.train)
        config = given.pop("config", None)
        for name in given.keys() & {"preset", "seed"}:
            raise InputError(f"A study trains several {name}s. Use --{name}s, not --{name}.")
        settings = TrainSettings.gather(config, given)
        shared = settings.model_dump(exclude_unset=True, exclude={"preset", "seed"})
        return {"previews": 0, "early_stop": False} | shared

    @property
    def comparing(self) -> CompareSettings:
        for name in self.compare.keys() & {"seed", "checkpoints", "model"}:
            raise InputError(f"A study compares each run as it was trained. Drop compare.{name}.")
        return CompareSettings.parse({"device": self.train.get("device"), **self.compare})

    @property
    def screens(self) -> list[Arm]:
        if self.screen is None:
            return []
        screen = Screen.parse(self.screen, "[screen]")
        if screen.seed in self.seeds:
            raise InputError(
                f"Seed {screen.seed} cannot both choose a setting and confirm it. Give the screen "
                "another."
            )
        return list(screen.arms())

    @property
    def arms(self) -> list[Arm]:
        """Each preset on each seed."""
        return [
            Arm(name, seed, {"seed": seed} if name == BASE else {"preset": name, "seed": seed})
            for name in self.confirmed
            for seed in self.seeds
        ]

    def warm_start(self, shared: Mapping[str, object]) -> Arm | None:
        """The plain LoRA that all runs begin from, unless they have an `init` or want none.

        By default `motion` wants none, since it would keep the look that the warm start copied.
        """
        has_motion = any(PRESETS[name].motion_only for name in self.confirmed if name != BASE)
        if shared.get("init") or self.warm_steps == 0 or (has_motion and not self.warm_steps):
            return None
        own = {"preset": "flow", "seed": _WARM_SEED, "steps": self.warm_steps}
        return Arm("warm-start", _WARM_SEED, _given(own))

    @property
    def confirmed(self) -> list[str]:
        """The presets that are trained on every seed."""
        for name, values in (("presets", self.presets or []), ("seeds", self.seeds)):
            if len(set(values)) < len(values):
                raise InputError(f"The {name} repeat, which would only copy a run. Name each once.")
        if self.presets is None:
            return [] if self.screen else list(ABLATION)
        if len(self.presets) < 2:
            raise InputError("Name a control and a contender, as in: --presets flow full")
        return [choose("preset", name, [BASE, *PRESETS]) for name in self.presets]


def _given(values: Mapping[str, object]) -> dict[str, object]:
    return {name.replace("-", "_"): value for name, value in values.items() if value is not None}
