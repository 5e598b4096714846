"""A pretrained Wan model, described from its config files without loading torch or weights."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache as memoised
from pathlib import Path
from typing import Any, Self

import numpy as np

from motiontune.backbone.wan import defaults
from motiontune.backbone.wan.defaults import Editing as Editing
from motiontune.backbone.wan.defaults import SamplingDefaults as SamplingDefaults
from motiontune.backbone.wan.experts import Expert, require_pair, split_at
from motiontune.backbone.wan.hub import download
from motiontune.backbone.wan.single_file import TransformerHeader, split_model, usual_pipeline
from motiontune.errors import InputError
from motiontune.files.cache import Cache
from motiontune.files.downloads import is_hub_name
from motiontune.files.outputs import real_path
from motiontune.files.storage import digest, file_digest, read_json, reading
from motiontune.geometry import Geometry
from motiontune.progress import say_once

BUILTIN = "builtin"
RECOMMENDED = "Wan-AI/Wan2.2-TI2V-5B-Diffusers"
BERNINI = "ByteDance/Bernini-R-1.3B-Diffusers"
PARTS = ("transformer", "vae", "text_encoder", "tokenizer", "scheduler")
MASK_CHANNELS = 4
"""Among the image channels, one for each of the frames that a latent frame holds."""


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
class Pretrained:
    name: str
    """For `open_pretrained`: "builtin", an absolute path or NAME@COMMIT, perhaps after FILE+."""
    hub_name: str | None
    """The Hugging Face model to download missing parts from. None for a local model."""
    folder: Path
    geometry: Geometry
    defaults: SamplingDefaults
    takes_image: bool
    """Whether a first frame can be given. The 5B takes it as a clean first latent frame."""
    needs_image: bool
    """Whether a first frame must be given, as channels beside the latents."""
    experts: tuple[Expert, ...]
    """One transformer, or the high-noise expert followed by the low-noise expert."""
    dimensions: Dimensions
    latent_channels: int
    editing: Editing | None
    """None for a model that was never trained to read a source video."""
    is_bernini: bool
    """Bernini-R samples with projected guidance, and overrides its scheduler's shift."""

    @property
    def title(self) -> str:
        """Its name without a folder or a commit."""
        return Path(self.experts[0].file or self.name).name.partition("@")[0]

    def prompt(self, caption: str) -> str:
        """The prompt for a video of `caption`, with any prefix that this model expects."""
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

    def expert_at(self, sigma: float) -> int:
        """The index of the expert that handles this noise level."""
        return next(i for i, expert in enumerate(self.experts) if sigma >= expert.lowest)

    def part(self, name: str) -> Path:
        """The folder of one part, whose weights a hub model downloads on first use."""
        if self.hub_name:
            download(self.hub_name, [f"{name}/*"])
        return self.folder / name

    def digest(self, *parts: str, cache: Cache) -> str:
        """A hash of these `PARTS`, where "transformer" stands for every expert."""
        files = {name: path for part in parts for name, path in self._files(part)}
        return digest({name: _remembered_digest(path, cache) for name, path in files.items()})

    def _files(self, part: str) -> Iterator[tuple[str, Path]]:
        singles = {each.part: each.file for each in self.experts}
        for name in singles if part == "transformer" else [part]:
            if single := singles.get(name):
                yield name, single
            else:
                found = filter(Path.is_file, self.part(name).glob("[!.]*"))
                yield from ((f"{name}/{path.name}", path) for path in found)


def builtin_model() -> Path:
    """The folder of the built-in model, which `diffusers.WanPipeline.from_pretrained` loads."""
    return Path(__file__).parents[2] / BUILTIN


def sampling_defaults(model: str | Path | None = None) -> SamplingDefaults:
    """The frames, size, steps, guidance and negative prompt that `generate` uses for `model`."""
    return open_pretrained(model or BUILTIN).defaults


def open_pretrained(model: str | Path | None, real: str = RECOMMENDED) -> Pretrained:
    """A Hugging Face name, a folder in diffusers' format, or "builtin", which None also means.

    Or a transformer's single file, as FILE, or as FILE+PIPELINE to name the other parts.
    """
    if model is None:
        say_once(f"Using the built-in model, a 64-pixel miniature. For a real one: --model {real}")
    file, pipeline = split_model(str(model or BUILTIN))
    if file and not pipeline:
        pipeline = usual_pipeline(file)
        say_once(f"{file.name} holds a transformer alone. The other parts come from {pipeline}.")
    name, folder = _locate(str(pipeline))
    try:
        pretrained = _describe(name, folder)
        return _with_file(pretrained, file) if file else pretrained
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"The config files in {folder} are not those of a Wan model ({error!r}). "
            f"Use a model such as {RECOMMENDED}."
        ) from error


def _locate(model: str) -> tuple[str, Path]:
    path = real_path(Path(model).expanduser())
    if model == BUILTIN or path == builtin_model().resolve():
        return BUILTIN, builtin_model()
    if path.exists():
        return str(path), path
    if not is_hub_name(model):
        raise InputError(
            f"There is no model folder {model}. Give a folder in diffusers' format, "
            f"a Hugging Face name such as {RECOMMENDED}, or {BUILTIN}."
        )
    snapshot = download(model, ["model_index.json", "motiontune.json", "*config.json"])
    return f"{model.partition('@')[0]}@{snapshot.name}", snapshot


def _describe(name: str, folder: Path) -> Pretrained:
    index, is_bernini = _read_index(name, folder)
    experts = split_at(index.get("boundary_ratio"))
    transformer, *others = (read_json(folder / each.part / "config.json") for each in experts)
    vae = read_json(folder / "vae/config.json")
    _require_supported(name, transformer, vae, others)
    needs_image = transformer["in_channels"] > vae["z_dim"]
    geometry = Geometry(
        time_stride=vae.get("scale_factor_temporal", 4),
        space_stride=vae.get("scale_factor_spatial", 8),
        patch=transformer["patch_size"][1],
        max_positions=transformer.get("rope_max_seq_len", 1024),
    )
    path = folder / "motiontune.json"
    stated = {**read_json(path)} if path.exists() else {}
    editing = stated.pop("editing", defaults.BERNINI_R_EDITING.model_dump() if is_bernini else None)
    family = defaults.WAN_22_5B if geometry.space_stride == 16 else defaults.WAN_21
    if others:
        family = defaults.WAN_22_I2V if needs_image else defaults.WAN_22_T2V
    usual = defaults.within(geometry, defaults.BERNINI_R if is_bernini else family)
    return Pretrained(
        name=name,
        hub_name=None if name == BUILTIN or Path(name).is_absolute() else name,
        folder=folder,
        geometry=geometry,
        defaults=SamplingDefaults.parse({**usual.model_dump(), **stated}, path),
        takes_image=needs_image or bool(index.get("expand_timesteps")),
        needs_image=needs_image,
        experts=experts,
        dimensions=Dimensions.of(transformer),
        latent_channels=vae["z_dim"],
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


def _require_supported(name: str, transformer: Any, vae: Any, others: list[Any]) -> None:
    if transformer.get("_class_name", "WanTransformer3DModel") != "WanTransformer3DModel":
        fault = f"its transformer is a {transformer['_class_name']}"
    elif transformer.get("image_dim"):
        fault = "it reads its image with a CLIP encoder, as Wan 2.1 I2V does"
    elif transformer["in_channels"] not in (vae["z_dim"], 2 * vae["z_dim"] + MASK_CHANNELS):
        fault = "its transformer takes other channels than latents and a first frame"
    elif any(Dimensions.of(other) != Dimensions.of(transformer) for other in others):
        fault = "its two experts are of different sizes"
    else:
        return
    raise InputError(
        f"motiontune cannot use {name}: {fault}. Use Wan 2.1 T2V, Wan 2.2 A14B, or "
        f"{RECOMMENDED} for both text and images."
    )


def _with_file(pretrained: Pretrained, file: Path) -> Pretrained:
    """Take the transformer's weights from `file`, and a second expert's from the paired file."""
    experts, sizes = pretrained.experts, pretrained.dimensions
    channels = read_json(pretrained.folder / "transformer/config.json")["in_channels"]
    expected = TransformerHeader(sizes.blocks, sizes.width, channels)
    files = require_pair(file) if len(experts) > 1 else [file]
    for path in files:
        if (found := TransformerHeader.read(path)) != expected:
            raise InputError(
                f"{path} has {found}, and {pretrained.name} has {expected}. Name the pipeline "
                f"that it was made for: --model {file}+PIPELINE"
            )
    return replace(
        pretrained,
        name=f"{file}+{pretrained.name}",
        experts=tuple(replace(e, file=path) for e, path in zip(experts, files, strict=True)),
    )


def _remembered_digest(path: Path, cache: Cache) -> str:
    """The file's SHA-256. Weights are slow to hash, so it is cached until the file changes."""
    with reading(path):
        status = path.stat()
    return _digest(path.resolve(), status.st_size, status.st_ctime_ns, cache)


@memoised  # A job asks several times, and the cache on disk may be read-only.
def _digest(path: Path, size: int, changed: int, cache: Cache) -> str:
    key = {"path": str(path), "size": size, "changed": changed}
    entry = cache.fetch(
        "digests", key, lambda: {"sha256": np.frombuffer(bytes.fromhex(file_digest(path)), "u1")}
    )
    return entry["sha256"].tobytes().hex()
