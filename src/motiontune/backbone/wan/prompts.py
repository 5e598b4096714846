"""How a prompt is cleaned, and how much of it the text encoder reads. It imports no torch."""

import html
import re
from collections.abc import Iterable
from itertools import zip_longest

from motiontune.backbone.wan.pretrained import Pretrained
from motiontune.errors import InputError
from motiontune.progress import is_news, say

TEXT_LENGTH = 512
"""Wan cuts every prompt to this many tokens or pads it with zeros, and attends to them all."""
_MOST_NAMED = 10
_SHOWN_CHARACTERS = 40


def cleaned(prompt: str) -> str:
    """Clean a prompt as Wan's pipelines do. Their own function would import torch."""
    from ftfy import fix_text

    return re.sub(r"\s+", " ", html.unescape(html.unescape(fix_text(prompt)))).strip()


def name_long_prompts(
    pretrained: Pretrained, prompts: Iterable[str], clips: Iterable[str] = ()
) -> None:
    """Say which of `prompts` the text encoder will cut short, once in a job for each.

    Args:
        prompts: The texts as the model gets them, with any prefix or trigger word.
        clips: For each prompt, the name of the clip whose caption it is.
    """
    # A token takes at least one byte, and the tokenizer adds at most two of its own. So only a
    # prompt of many bytes can be too long, and most jobs never load the tokenizer.
    doubtful = [
        (prompt, clip)
        for prompt, clip in zip_longest(prompts, clips)
        if len(prompt.encode(errors="replace")) + 2 > TEXT_LENGTH
    ]
    new = [prompt for prompt, _ in doubtful if is_news(("long prompt", prompt))]
    if not new:
        return
    try:
        lengths = dict(zip(new, _count_tokens(pretrained, new), strict=True))
    except InputError as error:
        say(f"Long captions and prompts may be cut short, but cannot be measured. {error}")
        return
    long = [(prompt, clip) for prompt, clip in doubtful if lengths.get(prompt, 0) > TEXT_LENGTH]
    long = list(dict.fromkeys(long))
    for prompt, clip in long[:_MOST_NAMED]:
        opening = f"{prompt[:_SHOWN_CHARACTERS]}…"
        subject = f"The caption of {clip}" if clip else f"The prompt {opening!r}"
        say(
            f"{subject} has {lengths[prompt]:,} tokens, and the model reads only the first "
            f"{TEXT_LENGTH}. Shorten it, or put the motion first."
        )
    if len(long) > _MOST_NAMED:
        say(f"In all, {len(long):,} are over {TEXT_LENGTH} tokens.")


def _count_tokens(pretrained: Pretrained, prompts: list[str]) -> list[int]:
    from tokenizers import Tokenizer

    path = pretrained.part("tokenizer") / "tokenizer.json"
    try:
        tokenizer = Tokenizer.from_buffer(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged. Get a whole copy.") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return [len(tokenizer.encode(cleaned(prompt))) for prompt in prompts]
