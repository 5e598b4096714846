"""Before and after on a few clips' captions, by the sampler that `generate` uses."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from motiontune.backbone.sampling_settings import sampling_settings
from motiontune.data.clips import Clip
from motiontune.data.examples import Examples
from motiontune.devices import OutOfMemory
from motiontune.finetune.tuned import Tuned
from motiontune.pages.videos import VideoRow
from motiontune.perception.trails import draw_tracks
from motiontune.progress import say
from motiontune.video import Video

_PlainAndTracked: TypeAlias = tuple[dict[str, Video], dict[str, Video]]

_MOST_STEPS = 20
_MOST_TIME = 0.1
"""Previews before the last are skipped while they have taken more of the run's time than this."""


def tracked(videos: dict[str, Video]) -> dict[str, Video]:
    """Each video with its tracks drawn, under a label that says so."""
    return {f"{label}, tracked": draw_tracks(video) for label, video in videos.items()}


@dataclass
class Previews:
    tuned: Tuned
    examples: Examples
    clips: Sequence[Clip]
    from_image: bool
    rows: Sequence[VideoRow] = ()
    """The latest that were made."""
    _started: float = field(default_factory=time.monotonic)
    _seconds: float = 0.0
    _before: Sequence[_PlainAndTracked] = ()

    def update(self, note: str, *, is_last: bool) -> None:
        """Make `rows` anew with the adapter as it stands, if there is time and memory."""
        start = time.monotonic()
        if not is_last and self._seconds > _MOST_TIME * (start - self._started):
            return
        try:
            self.rows = self._make_rows(note) if self.clips else ()
        except OutOfMemory:
            say("There is no memory for previews, so training goes on without them.")
            self.clips = ()
        self.tuned.pipeline.rest_vae()
        self._seconds += time.monotonic() - start

    def _make_rows(self, note: str) -> list[VideoRow]:
        self._before = self._before or self._sample_base_model()
        rows = []
        for seed, (clip, (before, tracks)) in enumerate(zip(self.clips, self._before, strict=True)):
            after = {"tuned": self._sample(self.tuned, seed)}
            videos = before | after | tracks | tracked(after)
            rows.append(VideoRow(clip.caption, videos, f"{clip.name}, {note}"))
        return rows

    def _sample_base_model(self) -> list[_PlainAndTracked]:
        """Each clip and the base model's video, without and with their tracks."""
        before = []
        for seed, window in enumerate(clip.middle_window for clip in self.clips):
            base = self._sample(replace(self.tuned, adapters=None), seed)
            videos = {"clip": Video(window.read(), window.fps), "base": base}
            before.append((videos, tracked(videos)))
        return before

    def _sample(self, model: Tuned, seed: int) -> Video:
        """From the caption of clip number `seed`, in that clip's shape."""
        clip, pipeline = self.clips[seed], model.pipeline
        window, steps = clip.middle_window, min(pipeline.pretrained.defaults.steps, _MOST_STEPS)
        sampling = sampling_settings(
            pipeline.pretrained, window.size, frames=window.frames, steps=steps
        )
        text = self.examples.caption(clip.caption)
        negative = self.examples.text(sampling.negative_prompt)
        images = window.read()[:1] if self.from_image else None
        return model.generate([text], negative, [seed], sampling, images)[0]
