"""Latents, text states and labels: each made once, and cached by content."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from motiontune.backbone.pipeline import Pipeline
from motiontune.backbone.wan.autoencoder import encode, image_channels
from motiontune.backbone.wan.prompts import name_long_prompts
from motiontune.data.labellers import Labeller
from motiontune.data.windows import Window, map_windows
from motiontune.files.cache import Arrays, Cache, Key
from motiontune.progress import bar
from motiontune.video.display import Pixels


@dataclass
class Examples:
    """Reads from the cache. An entry that is missing or damaged is made again on the spot."""

    pipeline: Pipeline
    cache: Cache
    labellers: Sequence[Labeller] = ()
    _unstored_texts: dict[str, Arrays] = field(default_factory=dict, init=False, repr=False)
    """Those that the cache could not take. Making one again would load the text encoder again."""

    def prepare(
        self,
        windows: Iterable[Window],
        prompts: Iterable[str],
        on_window: Callable[[], None] = lambda: None,
    ) -> None:
        """Fill the cache, loading the text encoder and decoding each file at most once."""
        prompts = list(dict.fromkeys(prompts))
        name_long_prompts(self.pipeline.pretrained, prompts)
        self._prepare_texts([prompt for prompt in prompts if self._cached_text(prompt) is None])
        missing: dict[Window, list[Labeller]] = defaultdict(list)
        for window in dict.fromkeys(windows):
            for maker in filter(None, (self._video_encoder, self._image_encoder, *self.labellers)):
                if maker.cached(self.cache, window) is None:
                    missing[window].append(maker)
        with bar("Encoding clips", len(missing)) as progress:
            for _ in self._make(missing):
                progress.advance()
                on_window()
        self.pipeline.rest_vae()

    def text(self, prompt: str) -> Tensor:
        arrays = self._cached_text(prompt) or self._prepare_texts([prompt])
        return torch.from_numpy(arrays["states"])

    def caption(self, caption: str) -> Tensor:
        """The text states that ask the model for a video of `caption`."""
        return self.text(self.pipeline.pretrained.prompt(caption))

    def latents(self, window: Window) -> Tensor:
        """`(C, F, h, w)`"""
        return torch.from_numpy(self._video_encoder.fetch(self.cache, window)["latents"])

    def image_channels(self, window: Window) -> Tensor:
        """`(4 + C, F, h, w)`, for a model that needs an image."""
        assert self._image_encoder
        return torch.from_numpy(self._image_encoder.fetch(self.cache, window)["channels"])

    def labels(self, window: Window) -> Arrays:
        entries = (labeller.fetch(self.cache, window) for labeller in self.labellers)
        return {name: array for entry in entries for name, array in entry.items()}

    def _make(self, missing: dict[Window, list[Labeller]]) -> Iterator[Window]:
        """Threads decode and label the next windows while the VAE encodes this one."""
        cache = self.cache.for_training()

        def label(window: Window, pixels: Pixels) -> tuple[Window, Pixels]:
            for labeller in missing[window]:
                if labeller in self.labellers:
                    labeller.fetch(cache, window, pixels)
            return window, pixels

        for window, pixels in map_windows(label, missing):
            for encoder in missing[window]:
                if encoder not in self.labellers:
                    encoder.fetch(cache, window, pixels)
            yield window

    @cached_property
    def _video_encoder(self) -> Labeller:
        # One window at a time: batching would make the last bits depend on what else was missing.
        def build(pixels: Pixels) -> Arrays:
            return {"latents": encode(self.pipeline.load_vae(), pixels[None])[0].cpu().numpy()}

        vae = self.pipeline.pretrained.digest("vae", cache=self.cache)
        return Labeller("latents", {"vae": vae}, build)

    @cached_property
    def _image_encoder(self) -> Labeller | None:
        def build(pixels: Pixels) -> Arrays:
            channels = image_channels(self.pipeline.load_vae(), pixels[:1], len(pixels))
            return {"channels": channels[0].cpu().numpy()}

        needed = self.pipeline.pretrained.needs_image
        return Labeller("image channels", self._video_encoder.key, build) if needed else None

    @cached_property
    def _text_encoder_key(self) -> Key:
        weights = self.pipeline.pretrained.digest("tokenizer", "text_encoder", cache=self.cache)
        return {"encoder": weights, "dtype": str(self.pipeline.dtype)}

    def _text_key(self, prompt: str) -> Key:
        kind = "verbatim" if self.pipeline.pretrained.reads_verbatim(prompt) else "prompt"
        return {**self._text_encoder_key, kind: prompt}

    def _cached_text(self, prompt: str) -> Arrays | None:
        return self._unstored_texts.get(prompt) or self.cache.get("texts", self._text_key(prompt))

    def _prepare_texts(self, prompts: Sequence[str]) -> Arrays:
        """Encode and store `prompts`, and return the last one's entry."""
        arrays: Arrays = {}
        if prompts:
            with bar("Encoding captions", len(prompts)) as progress:
                for states, prompt in zip(
                    self.pipeline.encode_texts(prompts), prompts, strict=True
                ):
                    arrays = {"states": states.numpy()}
                    if not self.cache.put("texts", self._text_key(prompt), arrays):
                        self._unstored_texts[prompt] = arrays
                    progress.advance()
        return arrays
