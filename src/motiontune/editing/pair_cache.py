"""The latents, texts and features that an editor trains on, each made once and cached."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.pipeline import Pipeline, clips_per_pass
from motiontune.backbone.wan.prompts import name_long_prompts
from motiontune.data.examples import Examples
from motiontune.data.labellers import Labeller
from motiontune.data.pairs import EditPair
from motiontune.data.windows import Window, read_windows
from motiontune.editing.adapter import source_context
from motiontune.editing.losses import appearance
from motiontune.files.cache import Arrays, Key
from motiontune.perception.behaviour import disordered
from motiontune.perception.readers import BehaviourReader
from motiontune.progress import bar
from motiontune.randomness import rng
from motiontune.video.display import Pixels

_VERSION = 1


@dataclass
class PairCache:
    examples: Examples
    reader: BehaviourReader
    prefix: str
    """The text that the model expects before an instruction."""
    micro_batch_size: int | None = None
    """The most pairs in one pass. By default, as many as are worth batching."""

    @property
    def pipeline(self) -> Pipeline:
        return self.examples.pipeline

    def prepare(self, pairs: Sequence[EditPair]) -> None:
        """Fill the cache for these pairs. No entry depends on which other pairs are given."""
        cache, wanted = self.examples.cache.for_training(), defaultdict(list)
        instructions = [self.prefix + pair.instruction for pair in pairs]
        name_long_prompts(self.pipeline.pretrained, instructions, (p.name for p in pairs))
        self.examples.prepare(
            (window for pair in pairs for window in (pair.source, pair.target)),
            [self.pipeline.pretrained.defaults.negative_prompt, *instructions],
        )
        for pair in pairs:
            for window, labeller in (
                (pair.source, self._scene),
                (pair.source, self._features),
                (pair.target, self._features),
                (pair.demo or pair.target, self._demonstration),
            ):
                if labeller.cached(cache, window) is None:
                    wanted[window].append(labeller)
        with bar("Reading behaviour", len(wanted)) as progress:
            for window, pixels in read_windows(wanted):
                for labeller in wanted[window]:
                    labeller.fetch(cache, window, pixels)
                progress.advance()

    def by_shape(self, pairs: Sequence[EditPair]) -> Iterator[list[int]]:
        """Split `pairs` into micro-batches of one shape each, and yield their indices."""
        groups = defaultdict(list)
        for place, pair in enumerate(pairs):
            groups[pair.source.frames, pair.source.size].append(place)
        for shape, places in groups.items():
            together = clips_per_pass(2 * self.pipeline.pretrained.geometry.tokens(*shape))
            together = min(together, self.micro_batch_size or together)
            yield from (places[i : i + together] for i in range(0, len(places), together))

    def conditions(self, pairs: Sequence[EditPair]) -> Conditions:
        """The pairs' instructions and sources: all that the frozen model needs to edit them."""
        return Conditions(
            texts=[self.examples.text(self.prefix + pair.instruction) for pair in pairs],
            negative=self.examples.text(self.pipeline.pretrained.defaults.negative_prompt),
            sources=[self.latents([pair.source for pair in pairs])],
        )

    def contexts(self, pairs: Sequence[EditPair]) -> Tensor:
        """The `source_context` of each pair's source."""
        return self._stacked(self._scene, [pair.source for pair in pairs], "context")

    def latents(self, windows: Sequence[Window]) -> Tensor:
        return torch.stack([self.examples.latents(w) for w in windows]).to(self.reader.device)

    def features(self, windows: Sequence[Window]) -> Tensor:
        """The reader's features of sources or targets, `(B, S, h, w, C)`."""
        return self._stacked(self._features, windows, "features")

    def appearances(self, sources: Sequence[Window]) -> Tensor:
        return self._stacked(self._scene, sources, "appearance")

    def demonstration(self, pair: EditPair) -> Arrays:
        """`read_demonstration` of the pair's demonstration, or of its target if it has none."""
        return self._demonstration.fetch(self.examples.cache, pair.demo or pair.target)

    def stack(self, entries: Sequence[Arrays], name: str) -> Tensor:
        return torch.from_numpy(np.stack([e[name] for e in entries])).to(self.reader.device).float()

    def read_demonstration(self, frames: Pixels) -> Arrays:
        """The reader's `features` `(4, S, h, w, C)`: in order, reversed, shuffled and repeated."""
        versions = [frames, *disordered(frames, rng(0, "controls")).values()]
        return {"features": np.stack([self._read(version) for version in versions])}

    @property
    def demonstration_key(self) -> Key:
        return {**self.reader.key, "controls": _VERSION}

    def _read(self, frames: Pixels) -> np.ndarray:
        with torch.no_grad():
            return self.reader(frames[None])[0].half().cpu().numpy()

    def _stacked(self, labeller: Labeller, windows: Sequence[Window], name: str) -> Tensor:
        return self.stack([labeller.fetch(self.examples.cache, w) for w in windows], name)

    @cached_property
    def _features(self) -> Labeller:
        return Labeller("behaviour", self.reader.key, lambda clip: {"features": self._read(clip)})

    @cached_property
    def _demonstration(self) -> Labeller:
        return Labeller("demonstrations", self.demonstration_key, self.read_demonstration)

    @cached_property
    def _scene(self) -> Labeller:
        pipeline = self.pipeline
        patch = pipeline.pretrained.geometry.patch

        def build(frames: Pixels) -> Arrays:
            return {
                "context": source_context(pipeline.load_vae(), frames, patch).cpu().numpy(),
                "appearance": appearance(torch.tensor(frames[None]))[0].numpy(),
            }

        vae = pipeline.pretrained.digest("vae", cache=self.examples.cache)
        return Labeller("scenes", {"vae": vae, "patch": patch, "version": _VERSION}, build)
