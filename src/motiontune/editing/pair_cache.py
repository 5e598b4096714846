"""All that training reads of the pairs: each thing made once, and cached by content."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from motiontune.backbone.pipeline import clips_per_pass
from motiontune.backbone.wan.prompts import name_long_prompts
from motiontune.data.examples import Examples
from motiontune.data.labellers import Labeller
from motiontune.data.pairs import EditPair
from motiontune.data.windows import Window, read_windows
from motiontune.editing.adapter import source_context
from motiontune.editing.losses import appearance
from motiontune.editing.source_model import Scenes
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
    """What the model expects before an instruction."""

    def prepare(self, pairs: Sequence[EditPair], prompts: Iterable[str] = ()) -> None:
        """Fill the cache, with the text states of other `prompts` too."""
        cache, wanted = self.examples.cache.for_training(), defaultdict(list)
        instructions = [self.prefix + pair.instruction for pair in pairs]
        name_long_prompts(self.examples.pipeline.pretrained, instructions, (p.name for p in pairs))
        self.examples.prepare(
            (window for pair in pairs for window in (pair.source, pair.target)),
            [*prompts, *instructions],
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
        """The places in `pairs` of each micro-batch: as many of one shape as are worth batching."""
        groups = defaultdict(list)
        for place, pair in enumerate(pairs):
            groups[pair.source.frames, pair.source.size].append(place)
        for shape, places in groups.items():
            together = clips_per_pass(2 * self.examples.pipeline.pretrained.geometry.tokens(*shape))
            yield from (places[i : i + together] for i in range(0, len(places), together))

    def scenes(self, pairs: Sequence[EditPair]) -> Scenes:
        sources = [pair.source for pair in pairs]
        return Scenes(
            self.latents(sources),
            self._stacked(self._scene, sources, "context"),
            [self.examples.text(self.prefix + pair.instruction) for pair in pairs],
        )

    def latents(self, windows: Sequence[Window]) -> Tensor:
        return torch.stack([self.examples.latents(w) for w in windows]).to(self.reader.device)

    def features(self, windows: Sequence[Window]) -> Tensor:
        """The reader's, of sources or targets: `(B, S, h, w, C)`."""
        return self._stacked(self._features, windows, "features")

    def appearances(self, sources: Sequence[Window]) -> Tensor:
        return self._stacked(self._scene, sources, "appearance")

    def demonstration(self, pair: EditPair) -> Arrays:
        """Of the pair's own demonstration, or else of its target."""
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
        pipeline = self.examples.pipeline
        patch = pipeline.pretrained.geometry.patch

        def build(frames: Pixels) -> Arrays:
            return {
                "context": source_context(pipeline.vae, frames, patch).cpu().numpy(),
                "appearance": appearance(torch.tensor(frames[None]))[0].numpy(),
            }

        vae = pipeline.pretrained.digest("vae", cache=self.examples.cache)
        return Labeller("scenes", {"vae": vae, "patch": patch, "version": _VERSION}, build)
