"""A pretrained model on a device. Each of its parts is loaded once, when first asked for."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import Tensor

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.denoiser import Denoiser, GuidedExpert
from motiontune.backbone.runtime.convolution import convolve_with_onednn
from motiontune.backbone.runtime.offload import WeightOffloader
from motiontune.backbone.runtime.stored_weights import store_blocks
from motiontune.backbone.sampler import noise_levels, sample, seeded_noise
from motiontune.backbone.wan.autoencoder import decode, encode, image_channels
from motiontune.backbone.wan.experts import Expert
from motiontune.backbone.wan.forward import Tap, Transformer
from motiontune.backbone.wan.pretrained import Dimensions, Pretrained, SamplingDefaults
from motiontune.backbone.wan.prompts import name_long_prompts
from motiontune.backbone.wan.text import encode_text
from motiontune.devices import (
    USABLE_MEMORY,
    OutOfMemory,
    footprint,
    free_memory,
    release_memory,
    within_memory,
    working_dtype,
)
from motiontune.errors import InputError
from motiontune.files.storage import read_json
from motiontune.linear import freeze_linear_layers
from motiontune.progress import bar, say, without_bars

_PASS_TOKENS = 4096
_ENCODER_HEADROOM = 1.15
_LOADING_REMEDY = "A model is loaded whole. Close other programs, or use a smaller model."


def clips_per_pass(tokens: int) -> int:
    """How many clips of this length to batch. Past about 4,096 tokens, a device gains nothing."""
    return max(1, _PASS_TOKENS // tokens)


def sampling_bytes(dimensions: Dimensions, device: torch.device, tokens: int) -> int:
    """The peak memory of the activations in a pass over that many tokens, without gradients."""
    return (
        tokens * (5 * dimensions.width + 2 * dimensions.ffn_width) * working_dtype(device).itemsize
    )


@dataclass
class Pipeline:
    pretrained: Pretrained
    device: torch.device
    fp8: bool = False
    """Whether to round the blocks' linear weights to fp8."""
    offloaded: int | None = None
    """How many blocks' weights stay in main memory. By default, the fewest that sampling needs."""
    videos: int = 1
    """How many videos the job samples with each set of weights. A long job is compiled."""
    _experts: WeightOffloader | None = field(default=None, init=False, repr=False)
    _vae: Any = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        release_memory(self.device)  # An earlier job's model may not be garbage-collected yet.

    @property
    def dtype(self) -> torch.dtype:
        return working_dtype(self.device)

    def load_experts(self) -> WeightOffloader:
        """The transformers of `pretrained.experts`, of which the device holds one at a time."""
        if self._experts is None:
            models = [self._load_expert(each) for each in self.pretrained.experts]
            self._experts, defaults = WeightOffloader(models, self.device), self.pretrained.defaults
            self._experts.offload(self.offloaded or 0)
            streams = 2 if self.pretrained.editing else 1
            tokens = self.pretrained.geometry.tokens(defaults.frames, defaults.size)
            self._offload_to_fit(streams * tokens)
        return self._experts

    def load_transformer(self, expert: int = 0) -> Transformer:
        """That expert, on the device. The first is the only one, or the one for high noise."""
        return self.load_experts().bring(expert)

    def load_vae(self) -> Any:
        if self._vae is None:
            self._vae = self._load("vae", diffusers.AutoencoderKLWan, torch_dtype=torch.float32)
            if self.device.type == "cpu":
                convolve_with_onednn(self._vae.encoder)
        return self._vae if self._vae.device == self.device else self._vae.to(self.device)

    def rest_vae(self) -> None:
        """Move the VAE off the device, to make room for training. `load_vae` brings it back."""
        if self._vae is not None:
            self._vae.clear_cache()  # A pass that ran out of memory leaves this cache full.
            self._vae.to("cpu")

    def sigmas(self, steps: int) -> list[float]:
        """The σ at which each of that many sampling steps starts."""
        return [level.sigma for level in noise_levels(self._new_scheduler(), steps)]

    def encode_texts(self, prompts: Sequence[str]) -> Iterator[Tensor]:
        """Each prompt's text states, on the CPU. The encoder (11 GiB) is freed afterwards."""
        name_long_prompts(self.pretrained, prompts)
        with _loading(folder := self._folder("tokenizer")):
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        encoder = self._load(
            "text_encoder", transformers.AutoModelForTextEncoding, dtype=self.dtype
        )
        if encoder.get_memory_footprint() * _ENCODER_HEADROOM < free_memory(self.device):
            encoder.to(self.device)
        for prompt in prompts:
            verbatim = self.pretrained.reads_verbatim(prompt)
            yield encode_text(tokenizer, encoder, prompt, verbatim=verbatim).cpu()
        del encoder
        release_memory(self.device)

    def generate(
        self,
        texts: Sequence[Tensor],
        negative: Tensor,
        seeds: Sequence[int],
        sampling: SamplingDefaults,
        images: NDArray[np.uint8] | None = None,
        *taps: Tap | None,
    ) -> list[NDArray[np.uint8]]:
        """Frames `(T, H, W, 3)` for each text and seed, from `images` `(B, H, W, 3)` if given.

        `taps` are none, or one for each expert.
        """
        geometry, shape = self.pretrained.geometry, (sampling.frames, sampling.size)
        latent_shape = self.pretrained.latent_channels, *geometry.latent_shape(*shape)
        together = clips_per_pass(geometry.tokens(*shape))
        parts = [slice(start, start + together) for start in range(0, len(texts), together)]
        videos: list[NDArray[np.uint8]] = []
        with bar("Sampling", len(parts) * sampling.steps) as progress:
            for part in parts:
                conditions = Conditions(texts[part], negative)
                if images is not None:
                    conditions = self._with_images(conditions, images[part], sampling.frames)
                self._offload_to_fit(len(seeds[part]) * geometry.tokens(*shape))
                noise = seeded_noise(latent_shape, seeds[part]).to(self.device)
                latents = self.denoise(noise, conditions, sampling, taps, on_step=progress.advance)
                videos.extend(self.decode(latents))
        return videos

    def denoise(
        self,
        latents: Tensor,
        conditions: Conditions,
        sampling: SamplingDefaults,
        taps: Sequence[Tap | None] = (),
        span: slice = slice(None),
        on_step: Callable[[], None] = lambda: None,
    ) -> Tensor:
        """Clean latents from noise, or the result of a `span` of the steps. See `sample`."""
        low_guidance = sampling.guidance if sampling.low_guidance is None else sampling.low_guidance
        experts = [
            GuidedExpert(
                load=partial(self.load_transformer, index),
                guidance=low_guidance if index else sampling.guidance,
                lowest=expert.lowest,
                tap=taps[index] if taps else None,
            )
            for index, expert in enumerate(self.pretrained.experts)
        ]
        job_steps = self.videos * sampling.steps
        denoiser = Denoiser(experts, conditions, self.pretrained.is_bernini, job_steps)
        latents = sample(denoiser, self._new_scheduler(), latents, sampling.steps, span, on_step)
        return conditions.with_first_frames(latents)

    def decode(self, latents: Tensor) -> NDArray[np.uint8]:
        """Frames `(B, T, H, W, 3)`. At the 5B's default size, decoding takes about 18 GiB."""
        with suppress(OutOfMemory), within_memory():
            return decode(self.load_vae(), latents)
        # Tiling changes the pixels, so first try again with the transformer off the device.
        if self._experts is not None:
            self._experts.rest()
            with suppress(OutOfMemory), within_memory():
                return decode(self.load_vae(), latents)
        say("The frames are too large to decode whole on this device, and are decoded in tiles.")
        vae = self.load_vae()
        vae.enable_tiling()
        try:
            return decode(vae, latents)
        finally:
            vae.disable_tiling()

    def _offload_to_fit(self, tokens: int) -> None:
        """Offload enough blocks that both guidance passes over that many tokens fit the GPU."""
        if self.offloaded is None and self.device.type == "cuda":
            experts = self.load_experts()
            needed = sampling_bytes(self.pretrained.dimensions, self.device, 2 * tokens)
            free = int(USABLE_MEMORY * free_memory(self.device))
            experts.fit_within(free - footprint(self.device, 0, needed))

    def _with_images(
        self, conditions: Conditions, images: NDArray[np.uint8], frames: int
    ) -> Conditions:
        vae = self.load_vae()
        if self.pretrained.needs_image:
            return replace(conditions, image_channels=image_channels(vae, images, frames))
        return replace(conditions, first_frames=encode(vae, images[:, None]))

    def _new_scheduler(self) -> Any:
        config = self.pretrained.scheduler
        return getattr(diffusers, config["_class_name"]).from_config(config)

    def _load_expert(self, expert: Expert) -> Transformer:
        kind = diffusers.WanTransformer3DModel
        if expert.file is None:
            model = self._load(expert.part, kind, torch_dtype=self.dtype)
        else:
            config = str(self.pretrained.folder / expert.part)
            with _loading(expert.file):
                model = kind.from_single_file(
                    str(expert.file), config=config, torch_dtype=self.dtype
                ).requires_grad_(False)
        freeze_linear_layers(model)
        store_blocks(model, self.fp8)
        return model

    def _load(self, part: str, kind: Any, **options: object) -> Any:
        with _loading(folder := self._folder(part)):
            model, report = kind.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True, **options
            )
        if report["missing_keys"]:
            raise InputError(
                f"The weights in {folder} lack {min(report['missing_keys'])}. Get a whole copy."
            )
        return model.eval().requires_grad_(False)

    def _folder(self, part: str) -> Path:
        folder = self.pretrained.part(part)
        if not folder.is_dir():
            raise InputError(f"The model has no folder {folder}. Get a whole copy.")
        return folder


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    try:
        with without_bars(diffusers, transformers), within_memory(_LOADING_REMEDY):
            yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"Cannot load {path}: {str(error).strip().splitlines()[0]} "
            "Get a whole copy, with its weights as safetensors."
        ) from error


def count_parameters(pretrained: Pretrained) -> int:
    """One expert's parameters, from its config file alone."""
    config = read_json(pretrained.folder / "transformer/config.json")
    with torch.device("meta"):
        return int(diffusers.WanTransformer3DModel.from_config(config).num_parameters())
