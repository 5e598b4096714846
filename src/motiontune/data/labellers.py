"""Arrays that are made from a window's pixels once, and cached by content."""

from collections.abc import Callable
from dataclasses import dataclass

from motiontune.data.windows import Window
from motiontune.files.cache import Arrays, Cache, Key
from motiontune.video.display import Pixels


@dataclass(frozen=True)
class Labeller:
    """Such as an auxiliary signal, made from exactly the pixels that the VAE encodes."""

    kind: str
    key: Key
    """All that shapes the arrays, besides the pixels."""
    build: Callable[[Pixels], Arrays]

    def cached(self, cache: Cache, window: Window) -> Arrays | None:
        return cache.get(self.kind, self._key(window))

    def fetch(self, cache: Cache, window: Window, pixels: Pixels | None = None) -> Arrays:
        """The window is read only if the entry is missing and its `pixels` are not given."""

        def build() -> Arrays:
            return self.build(window.read() if pixels is None else pixels)

        return cache.fetch(self.kind, self._key(window), build)

    def _key(self, window: Window) -> Key:
        return {"maker": dict(self.key), "window": window.key}
