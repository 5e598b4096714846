"""A checkpoint's parts on a device, each loaded when it is first needed."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import diffusers
import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import Tensor

from motiontune.backbone.autoencoder import decode, encode
from motiontune.backbone.checkpoint import Checkpoint, SamplingDefaults
from motiontune.backbone.forward import Tap, Transformer
from motiontune.backbone.linear import freeze_linear_layers
from motiontune.backbone.sampler import sample, seeded_noise
from motiontune.backbone.text import encode_text
from motiontune.devices import OutOfMemory, free_memory, within_memory, working_dtype
from motiontune.errors import InputError
from motiontune.progress import bar, say
from motiontune.storage import read_json

_PASS_TOKENS = 4096
_ENCODER_HEADROOM = 1.15


def clips_per_pass(tokens: int) -> int:
    """How many clips of this length to batch. Past about 4,096 tokens, a device gains nothing."""
    return max(1, _PASS_TOKENS // tokens)


@dataclass
class Pipeline:
    checkpoint: Checkpoint
    device: torch.device
    _vae: Any = field(default=None, init=False, repr=False)

    @property
    def dtype(self) -> torch.dtype:
        return working_dtype(self.device)

    @cached_property
    def transformer(self) -> Transformer:
        model = self._load("transformer", diffusers.WanTransformer3DModel, torch_dtype=self.dtype)
        freeze_linear_layers(model)
        return model.to(self.device)

    @property
    def vae(self) -> Any:
        if self._vae is None:
            self._vae = self._load("vae", diffusers.AutoencoderKLWan, torch_dtype=torch.float32)
        return self._vae if self._vae.device == self.device else self._vae.to(self.device)

    def rest_vae(self) -> None:
        """Give the VAE's place on the device to training, until it is next used."""
        if self._vae is not None:
            self._vae.to("cpu")

    @cached_property
    def scheduler(self) -> Any:
        config = self.checkpoint.scheduler
        return getattr(diffusers, config["_class_name"]).from_config(config)

    def encode_texts(self, prompts: Iterable[str]) -> Iterator[Tensor]:
        """Text states, on the CPU. The encoder, of 11 GiB, leaves the device afterwards."""
        with self._loading("tokenizer") as folder:
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        encoder = self._load(
            "text_encoder", transformers.AutoModelForTextEncoding, dtype=self.dtype
        )
        if encoder.get_memory_footprint() * _ENCODER_HEADROOM < free_memory(self.device):
            encoder.to(self.device)
        for prompt in prompts:
            verbatim = self.checkpoint.reads_verbatim(prompt)
            yield encode_text(tokenizer, encoder, prompt, verbatim=verbatim).cpu()
        del encoder
        if self.device.type != "cpu":
            gc.collect()
            torch.get_device_module(self.device).empty_cache()

    def generate(
        self,
        texts: Sequence[Tensor],
        negative: Tensor,
        seeds: Sequence[int],
        sampling: SamplingDefaults,
        images: NDArray[np.uint8] | None = None,
        tap: Tap | None = None,
    ) -> list[NDArray[np.uint8]]:
        """Frames `(T, H, W, 3)` for each text and seed, from `images` `(B, H, W, 3)` if given."""
        geometry, shape = self.checkpoint.geometry, (sampling.frames, sampling.size)
        latent_shape = self.checkpoint.latent_channels, *geometry.latent_shape(*shape)
        together = clips_per_pass(geometry.tokens(*shape))
        parts = [slice(start, start + together) for start in range(0, len(texts), together)]
        videos: list[NDArray[np.uint8]] = []
        with bar("Sampling", len(parts) * sampling.steps) as progress:
            for part in parts:
                latents = sample(
                    self.transformer,
                    self.scheduler,
                    seeded_noise(latent_shape, seeds[part]).to(self.device),
                    texts[part],
                    negative,
                    steps=sampling.steps,
                    guidance=sampling.guidance,
                    projected_guidance=self.checkpoint.is_bernini,
                    first_frames=None if images is None else encode(self.vae, images[part, None]),
                    tap=tap,
                    on_step=progress.advance,
                )
                videos.extend(self.decode(latents))
        return videos

    def decode(self, latents: Tensor) -> NDArray[np.uint8]:
        """Frames `(B, T, H, W, 3)`. At the 5B's own size, decoding them whole takes ~18 GiB."""
        with suppress(OutOfMemory), within_memory():
            return decode(self.vae, latents)
        say("The frames are too large to decode whole on this device, and are decoded in tiles.")
        self.vae.enable_tiling()
        try:
            return decode(self.vae, latents)
        finally:
            self.vae.disable_tiling()

    def _load(self, part: str, kind: Any, **options: object) -> Any:
        with self._loading(part) as folder:
            model, report = kind.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True, **options
            )
        if report["missing_keys"]:
            raise InputError(
                f"The weights in {folder} lack {min(report['missing_keys'])}. Get a whole copy."
            )
        return model.eval().requires_grad_(False)

    @contextmanager
    def _loading(self, part: str) -> Iterator[Any]:
        folder = self.checkpoint.part(part)
        if not folder.is_dir():
            raise InputError(f"The model has no folder {folder}. Get a whole copy.")
        try:
            with _without_library_bars():
                yield folder
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(
                f"Cannot load {folder}: {str(error).strip().splitlines()[0]} "
                "Get a whole copy, with its weights as safetensors."
            ) from error


@contextmanager
def _without_library_bars() -> Iterator[None]:
    shown = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            transformers.logging.enable_progress_bar()


def count_parameters(checkpoint: Checkpoint) -> int:
    """The transformer's parameters, from its config file alone."""
    config = read_json(checkpoint.folder / "transformer/config.json")
    with torch.device("meta"):
        return int(diffusers.WanTransformer3DModel.from_config(config).num_parameters())
