"""What a Wan checkpoint is, from its config files alone. No torch, and no weights."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from motiontune.backbone import defaults
from motiontune.backbone.defaults import Editing as Editing
from motiontune.backbone.defaults import SamplingDefaults as SamplingDefaults
from motiontune.cache import Cache
from motiontune.errors import InputError
from motiontune.geometry import Geometry
from motiontune.progress import say
from motiontune.storage import digest, file_digest, read_json, reading

BUILTIN = "builtin"
RECOMMENDED = "Wan-AI/Wan2.2-TI2V-5B-Diffusers"
BERNINI = "ByteDance/Bernini-R-1.3B-Diffusers"
PARTS = ("transformer", "vae", "text_encoder", "tokenizer", "scheduler")


@dataclass(frozen=True)
class Dimensions:
    """The sizes of a transformer, which decide whether an adapter fits it."""

    blocks: int
    width: int
    ffn_width: int
    heads: int

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        width = config["num_attention_heads"] * config["attention_head_dim"]
        return cls(config["num_layers"], width, config["ffn_dim"], config["num_attention_heads"])


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """What opens it again: "builtin", an absolute path, or a Hugging Face name@commit."""
    folder: Path
    geometry: Geometry
    defaults: SamplingDefaults
    takes_image: bool
    """Whether a clean first latent frame can be given, as on the 5B."""
    dimensions: Dimensions
    latent_channels: int
    editing: Editing | None
    """None for a model that was never trained to read a source video."""
    is_bernini: bool
    """Bernini-R samples with projected guidance, and at another shift than its config's."""

    def prompt(self, caption: str) -> str:
        """What asks this model for a video of `caption`."""
        prefix = self.editing.generate_prefix if self.editing else ""
        return prefix + caption.strip() if prefix else caption

    def reads_verbatim(self, prompt: str) -> bool:
        """Whether `prompt` skips Wan's cleaning, which would change its full-width commas."""
        return self.is_bernini and prompt == self.defaults.negative_prompt

    @property
    def scheduler(self) -> dict[str, Any]:
        """The config of its scheduler: Wan's own UniPC, or Euler."""
        path = self.folder / "scheduler/scheduler_config.json"
        match config := read_json(path):
            case {"_class_name": "UniPCMultistepScheduler", "prediction_type": "flow_prediction"}:
                own = {"flow_shift": defaults.BERNINI_R_SHIFT} if self.is_bernini else {}
                return {**config, **own}
            case {"_class_name": "FlowMatchEulerDiscreteScheduler"}:
                return dict(config)
        raise InputError(
            f"{path} is not a flow scheduler. Wan's is UniPCMultistepScheduler with "
            'prediction_type "flow_prediction", use_flow_sigmas and a flow_shift.'
        )

    @property
    def shift(self) -> float:
        """How far the scheduler moves noise levels towards 1."""
        config = self.scheduler
        return float(config.get("flow_shift" if "UniPC" in config["_class_name"] else "shift", 1))

    def part(self, name: str) -> Path:
        """The folder of one of `PARTS`, whose weights a hub model downloads on first use."""
        if self.name != BUILTIN and not Path(self.name).is_absolute():
            _download(self.name, [f"{name}/*"])
        return self.folder / name

    def digest(self, *parts: str, cache: Cache) -> str:
        """A hash of the content of these parts. A file is hashed again only when it changes."""
        return digest(
            {
                f"{part}/{path.name}": _remembered_digest(path, cache)
                for part in parts
                for path in self.part(part).glob("[!.]*")
                if path.is_file()
            }
        )


def builtin_model() -> Path:
    """The folder of the built-in model, which `diffusers.WanPipeline.from_pretrained` loads."""
    return Path(__file__).parents[1] / BUILTIN


def sampling_defaults(model: str | Path | None = None) -> SamplingDefaults:
    """The frames, size, steps, guidance and negative prompt that `generate` uses for `model`."""
    return open_checkpoint(model or BUILTIN).defaults


def open_checkpoint(model: str | Path | None) -> Checkpoint:
    """A Hugging Face name, a folder in diffusers' format, or "builtin", which None also means."""
    if model is None:
        say(
            f"Using the built-in model, a 64-pixel miniature. For a real one: --model {RECOMMENDED}"
        )
    name, folder = _locate(str(model or BUILTIN))
    try:
        return _describe(name, folder)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"The config files in {folder} are not those of a Wan model ({error!r}). "
            f"Use a model such as {RECOMMENDED}."
        ) from error


def _locate(model: str) -> tuple[str, Path]:
    path = Path(model).expanduser().resolve()
    if model == BUILTIN or path == builtin_model().resolve():
        return BUILTIN, builtin_model()
    if path.exists():
        return str(path), path
    # A mistyped path whose parent is here must not be sent to the hub.
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", model) or path.parent.exists():
        raise InputError(
            f"There is no model folder {model}. Give a folder in diffusers' format, "
            f"a Hugging Face name such as {RECOMMENDED}, or {BUILTIN}."
        )
    snapshot = _download(model, ["model_index.json", "motiontune.json", "*config.json"])
    return f"{model.partition('@')[0]}@{snapshot.name}", snapshot


def _download(model: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    name, _, revision = model.partition("@")
    try:
        return Path(snapshot_download(name, allow_patterns=patterns, revision=revision or None))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot get {name} from Hugging Face: {str(error).splitlines()[0]} "
            "Check the name and the connection, or give a folder."
        ) from error


def _describe(name: str, folder: Path) -> Checkpoint:
    index, is_bernini = _read_index(name, folder)
    transformer = read_json(folder / "transformer/config.json")
    vae = read_json(folder / "vae/config.json")
    _require_supported(name, index, transformer, vae)
    geometry = Geometry(
        time_stride=vae.get("scale_factor_temporal", 4),
        space_stride=vae.get("scale_factor_spatial", 8),
        patch=transformer["patch_size"][1],
        max_positions=transformer.get("rope_max_seq_len", 1024),
    )
    path = folder / "motiontune.json"
    stated = {**read_json(path)} if path.exists() else {}
    editing = stated.pop("editing", defaults.BERNINI_R_EDITING.model_dump() if is_bernini else None)
    usual = _usual(geometry, is_bernini)
    return Checkpoint(
        name=name,
        folder=folder,
        geometry=geometry,
        defaults=SamplingDefaults.parse({**usual.model_dump(), **stated}, path),
        takes_image=bool(index.get("expand_timesteps")),
        dimensions=Dimensions.of(transformer),
        latent_channels=transformer["in_channels"],
        editing=None if editing is None else Editing.parse(editing, path),
        is_bernini=is_bernini,
    )


def _read_index(name: str, folder: Path) -> tuple[Any, bool]:
    """The pipeline's own config, and whether it is Bernini-R, which has a config.json instead."""
    config = read_json(folder / "config.json") if (folder / "config.json").is_file() else {}
    if config.get("model_type") == "bernini_renderer":
        if not config.get("skip_transformer_2"):
            raise InputError(
                f"motiontune cannot use {name}: it is the Bernini-R of two experts. Use {BERNINI}."
            )
        return {}, True
    if not (folder / "model_index.json").is_file():
        raise InputError(
            f"{name} has no model_index.json, so it is not a whole pipeline in diffusers' "
            f"format. Use a model such as {RECOMMENDED}."
        )
    return read_json(folder / "model_index.json"), False


def _usual(geometry: Geometry, is_bernini: bool) -> SamplingDefaults:
    """The defaults of the model's family, as far as this one's positions reach."""
    wan = defaults.WAN_22_5B if geometry.space_stride == 16 else defaults.WAN_21
    family = defaults.BERNINI_R if is_bernini else wan
    limits = {
        "frames": geometry.max_frames,
        "height": geometry.max_side,
        "width": geometry.max_side,
    }
    return family.model_copy(update={k: min(getattr(family, k), v) for k, v in limits.items()})


def _require_supported(name: str, index: Any, transformer: Any, vae: Any) -> None:
    if transformer.get("_class_name", "WanTransformer3DModel") != "WanTransformer3DModel":
        fault = f"its transformer is a {transformer['_class_name']}"
    elif index.get("boundary_ratio") is not None:
        fault = "it has two experts, as Wan 2.2 A14B does"
    elif transformer["in_channels"] != vae["z_dim"]:
        fault = "it takes its image as extra channels, as Wan 2.1 I2V does"
    else:
        return
    raise InputError(
        f"motiontune cannot use {name}: {fault}. Use Wan 2.1 T2V, or {RECOMMENDED} for both "
        "text and images."
    )


def _remembered_digest(path: Path, cache: Cache) -> str:
    with reading(path):
        status = path.stat()
    key = {"path": str(path.resolve()), "size": status.st_size, "changed": status.st_ctime_ns}
    entry = cache.fetch(
        "digests", key, lambda: {"sha256": np.frombuffer(bytes.fromhex(file_digest(path)), "u1")}
    )
    return entry["sha256"].tobytes().hex()
