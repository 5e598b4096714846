"""Putting a trigger word into captions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from motiontune.data.clips import Clip
from motiontune.progress import counted

_PLACEHOLDER = re.compile(r"\[(trigger|name)\]", re.IGNORECASE)
"""Where ai-toolkit's captions want the trigger word."""


def has_trigger(prompt: str, trigger: str | None) -> bool:
    return trigger is None or bool(re.search(rf"(?<!\w){re.escape(trigger)}(?!\w)", prompt))


def fill_placeholder(prompt: str, trigger: str | None) -> str:
    """With the trigger word for each `[trigger]`. Without a trigger word they are removed."""
    if not _PLACEHOLDER.search(prompt):
        return prompt
    return " ".join(_PLACEHOLDER.sub(lambda _: trigger or "", prompt).split()) or prompt


def with_trigger(clip: Clip, trigger: str | None) -> Clip:
    caption = fill_placeholder(clip.caption, trigger)
    return replace(
        clip, caption=caption if has_trigger(caption, trigger) else f"{trigger} {caption}"
    )


def trigger_remarks(clips: Sequence[Clip], trigger: str | None) -> Iterator[str]:
    """Warnings about changes that `with_trigger` makes to captions, which may be a surprise."""
    if trigger is None:
        if marked := [clip for clip in clips if _PLACEHOLDER.search(clip.caption)]:
            yield f"[trigger] is removed from {_such_as(marked)}. Give --trigger to fill it in."
        return
    # The text encoder reads another case as another word, so only the exact trigger counts.
    lacking = [c for c in clips if not has_trigger(fill_placeholder(c.caption, trigger), trigger)]
    if near := [c for c in lacking if has_trigger(c.caption.lower(), trigger.lower())]:
        yield (
            f"The model reads {trigger!r} in another letter case as another word, so "
            f"{trigger!r} is also put before {_such_as(near)}."
        )


def _such_as(clips: Sequence[Clip]) -> str:
    return f"{counted(len(clips), 'caption')}, such as that of {clips[0].name}"
