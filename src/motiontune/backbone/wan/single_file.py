"""Checking the header of a transformer that comes as one file, as ComfyUI's models do."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from safetensors import SafetensorError, safe_open

from motiontune.backbone.wan.experts import paired_paths
from motiontune.errors import InputError
from motiontune.files.storage import reading

_SPELLING = re.compile(r"(.+?\.(?:safetensors|gguf|pth?|ckpt))(?:\+(.+))?")
_OWN_KEY = re.compile(
    r"(patch_embedding|(text|time)_embedding|time_projection|head)\..*"
    r"|blocks\.\d+\.(modulation|(norm3|ffn\.[02]|(self|cross)_attn\.([qkvo]|norm_[qk]))\.\w+)"
)
_FOREIGN_KEYS = {
    r"scaled_fp8|scale_weight|weight_scale|comfy_quant": "scaled fp8, or otherwise quantised",
    r"lora[._]": "a LoRA, which goes with --run or --init",
    r"img_emb\.": "Wan 2.1 I2V, which needs a CLIP image encoder",
    r"vace_": "Wan VACE",
}
_FLOATS = {"F32", "F16", "BF16", "F8_E4M3", "F8_E5M2"}
_PIPELINES = {
    # width, input channels, and whether the file is one of a pair
    (1536, 16, False): "Wan-AI/Wan2.1-T2V-1.3B-Diffusers",
    (3072, 48, False): "Wan-AI/Wan2.2-TI2V-5B-Diffusers",
    (5120, 16, False): "Wan-AI/Wan2.1-T2V-14B-Diffusers",
    (5120, 16, True): "Wan-AI/Wan2.2-T2V-A14B-Diffusers",
    (5120, 36, True): "Wan-AI/Wan2.2-I2V-A14B-Diffusers",
}


def split_model(model: str) -> tuple[Path | None, str | None]:
    """The file and the pipeline of `FILE+PIPELINE`, where either may be absent."""
    match = _SPELLING.fullmatch(model)
    if match is None or Path(model).expanduser().is_dir():
        return None, model
    return Path(match[1]).expanduser().absolute(), match[2]  # a link's target may have no suffix


@dataclass(frozen=True)
class TransformerHeader:
    blocks: int
    width: int
    channels: int

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the sizes. A format that would load wrongly is refused, and named in the error."""
        if path.suffix != ".safetensors":
            raise _refusal(path, "GGUF" if path.suffix == ".gguf" else "a pickle")
        try:
            with reading(path), safe_open(path, framework="numpy") as file:
                slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118
                shapes = {
                    key.removeprefix("model.diffusion_model."): each.get_shape()
                    for key, each in slices.items()
                }
                dtypes = {each.get_dtype() for each in slices.values()}
        except SafetensorError as error:
            raise InputError(f"{path} is damaged ({error}). Get a whole copy.") from error
        for pattern, form in _FOREIGN_KEYS.items():
            if any(re.search(pattern, key) for key in shapes):
                raise _refusal(path, form)
        if dtypes - _FLOATS:
            raise _refusal(path, f"quantised to {min(dtypes - _FLOATS)}")
        foreign = [key for key in shapes if not _OWN_KEY.fullmatch(key)]
        embedding = shapes.get("patch_embedding.weight", ())
        if foreign or len(embedding) != 5:
            clue = f"holds {foreign[0]}" if foreign else "has no patch embedding"
            raise _refusal(path, f"not a plain Wan transformer, since it {clue}")
        blocks = {key.split(".")[1] for key in shapes if key.startswith("blocks.")}
        return cls(len(blocks), *embedding[:2])

    def __str__(self) -> str:
        return f"{self.blocks} blocks of width {self.width} on {self.channels} channels"


def usual_pipeline(path: Path) -> str:
    """The published pipeline whose transformer has the sizes of the one in `path`."""
    header = TransformerHeader.read(path)
    sizes = header.width, header.channels
    fitting = [name for key, name in _PIPELINES.items() if key[:2] == sizes]
    if not fitting:
        raise InputError(
            f"{path} has {header}, as no published Wan model does. Name the pipeline that has "
            f"its VAE and text encoder: --model {path}+FOLDER"
        )
    return _PIPELINES.get((*sizes, bool(paired_paths(path))), fitting[0])


def _refusal(path: Path, form: str) -> InputError:
    return InputError(
        f"motiontune cannot use {path} as a model: it is {form}. Use the fp16 or bf16 "
        ".safetensors file of Wan 2.1 T2V or Wan 2.2, or the model's Hugging Face name."
    )
