"""Prompts to text states, as Wan's pipelines make them."""

from typing import Any

import torch
from torch import Tensor

from motiontune.backbone.wan.prompts import TEXT_LENGTH, cleaned


@torch.no_grad()
def encode_text(tokenizer: Any, encoder: Any, prompt: str, *, verbatim: bool = False) -> Tensor:
    """`(tokens, width)` in fp32. The encoder masks its padding, so leaving it out is exact."""
    text = prompt if verbatim else cleaned(prompt)
    tokens = tokenizer(text, max_length=TEXT_LENGTH, truncation=True, return_tensors="pt")
    return encoder(tokens.input_ids.to(encoder.device)).last_hidden_state[0].float()
