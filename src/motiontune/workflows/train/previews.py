"""Before and after on a few clips' captions, by the sampler that `generate` uses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from motiontune.backbone.sampling_settings import sampling_settings
from motiontune.backbone.wan.pretrained import Pretrained, SamplingDefaults
from motiontune.data.clips import Clip
from motiontune.data.examples import Examples
from motiontune.devices import OutOfMemory
from motiontune.finetune.tuned import Tuned
from motiontune.pages.videos import VideoRow
from motiontune.perception.trails import draw_tracks
from motiontune.progress import say
from motiontune.training.memory.arithmetic import Work, sampling_work, vae_work
from motiontune.video import Video

_PlainAndTracked: TypeAlias = tuple[dict[str, Video], dict[str, Video]]

_MOST_STEPS = 16
_SHARE = 0.03
"""Previews before the last add at most this share to the arithmetic of the steps."""


def preview_work(pretrained: Pretrained, clips: Sequence[Clip]) -> Work:
    """The work of making one video for each clip."""
    total = Work()
    for sampling in (_sampling(pretrained, clip) for clip in clips):
        decoding = vae_work(pretrained, sampling.frames, sampling.size).decoding
        total += sampling_work(pretrained, sampling) + decoding
    return total


def preview_steps(evaluated: Iterable[int], previews: Work, step: Work) -> list[int]:
    """The steps, among those `evaluated`, after which to preview. The last is always one."""
    *earlier, last = evaluated
    gap, chosen = previews.flops / (_SHARE * step.flops), [0]
    for number in earlier:
        if number - chosen[-1] >= gap:
            chosen.append(number)
    return [*chosen[1:], last]


def _sampling(pretrained: Pretrained, clip: Clip) -> SamplingDefaults:
    window, steps = clip.middle_window, min(pretrained.defaults.steps, _MOST_STEPS)
    return sampling_settings(pretrained, window.size, frames=window.frames, steps=steps)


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
    _before: Sequence[_PlainAndTracked] = ()

    def update(self, note: str) -> None:
        """Make `rows` anew with the adapter as it stands, if there is memory."""
        try:
            self.rows = self._make_rows(note) if self.clips else ()
        except OutOfMemory:
            say("There is no memory for previews, so training goes on without them.")
            self.clips = ()
        self.tuned.pipeline.rest_vae()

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
        clip = self.clips[seed]
        sampling = _sampling(model.pipeline.pretrained, clip)
        text = self.examples.caption(clip.caption)
        negative = self.examples.text(sampling.negative_prompt)
        images = clip.middle_window.read()[:1] if self.from_image else None
        return model.generate([text], negative, [seed], sampling, images)[0]
