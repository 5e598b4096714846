"""The untrained parts of the built-in model: diffusers' own Wan classes, at a small size."""

import math
import re
import string
from typing import Any

import torch
from diffusers import AutoencoderKLWan, WanTransformer3DModel
from transformers import T5Tokenizer, UMT5Config, UMT5EncoderModel

from motiontune.simulator.actions import EXTRAS
from motiontune.simulator.appearances import COLOURS
from motiontune.simulator.clips import caption, instruction
from motiontune.simulator.motions import MOTIONS

CHANNELS = 16
TEXT_WIDTH = 64


@torch.no_grad()
def new_vae() -> AutoencoderKLWan:
    """Strides of 4 in time and 8 in space. It is narrow where the picture is large."""
    torch.manual_seed(0)
    vae = AutoencoderKLWan(
        base_dim=16,
        z_dim=CHANNELS,
        dim_mult=[1, 2, 4],
        num_res_blocks=1,
        temperal_downsample=[True, True],
        in_channels=12,
        out_channels=12,
        patch_size=2,
        latents_mean=[0.0] * CHANNELS,
        latents_std=[1.0] * CHANNELS,
    )
    # Start near a linear map that loses no signal, with a narrow posterior.
    for name, layer in vae.named_modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Conv3d):
            torch.nn.init.orthogonal_(layer.weight, 0.1 if name.endswith(("conv2", "proj")) else 1)
    vae.quant_conv.weight[CHANNELS:] *= 0.1
    vae.quant_conv.bias[CHANNELS:] = -6
    vae.decoder.conv_out.weight.mul_(0.3)
    return vae


def new_tokenizer() -> T5Tokenizer:
    """A piece for each word of the world, held-out ones included. Other words are spelt out."""
    texts = [caption(colour, motion, EXTRAS) for colour in COLOURS for motion in MOTIONS]
    texts += [instruction(motion) for motion in MOTIONS]
    words = {f"▁{word}" for word in re.findall(r"[\w-]+", " ".join(texts))}
    signs = string.ascii_letters + string.digits + string.punctuation
    pieces = sorted(words | {"▁", *signs, *(f"▁{letter}" for letter in string.ascii_letters)})
    special = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0)]
    return T5Tokenizer(vocab=special + [(piece, -1.0) for piece in pieces], extra_ids=0)


def new_text_encoder() -> UMT5EncoderModel:
    """It is never trained: each state is its word's random code, plus a little of its context."""
    torch.manual_seed(0)
    config = UMT5Config(
        vocab_size=len(new_tokenizer()),
        d_model=TEXT_WIDTH,
        d_kv=16,
        d_ff=TEXT_WIDTH,
        num_layers=1,
        num_heads=4,
        dropout_rate=0.0,
    )
    encoder = UMT5EncoderModel(config).eval().requires_grad_(False)
    attention, feed_forward = encoder.encoder.block[0].layer
    attention.SelfAttention.o.weight.mul_(0.3)
    feed_forward.DenseReluDense.wo.weight.mul_(0.3)
    return encoder.half().float()


@torch.no_grad()
def new_transformer() -> WanTransformer3DModel:
    torch.manual_seed(0)
    transformer = WanTransformer3DModel(
        num_attention_heads=5,
        attention_head_dim=32,
        in_channels=CHANNELS,
        out_channels=CHANNELS,
        text_dim=TEXT_WIDTH,
        freq_dim=64,
        ffn_dim=640,
        num_layers=6,
    )
    transformer.proj_out.weight.zero_()
    text = transformer.condition_embedder.text_embedder
    for layer in (text.linear_1, text.linear_2):
        torch.nn.init.kaiming_normal_(layer.weight)
        layer.bias.zero_()
    for block in transformer.blocks:
        block.scale_shift_table[:, [2, 5]] += 0.5
        _aim_heads(block.attn1, transformer.rope)
        # Some 500 unmasked padding tokens would draw all attention. Their key is the key's bias,
        # so point it away from the queries.
        away = torch.randn_like(block.attn2.to_q.bias)
        block.attn2.to_q.bias.copy_(0.4 * away)
        block.attn2.to_k.bias.copy_(-0.1 * away)
        block.attn2.norm_q.weight.fill_(math.sqrt(2))
        block.attn2.norm_k.weight.fill_(math.sqrt(2))
    return transformer


def _aim_heads(attention: Any, rope: Any) -> None:
    """Start each head looking at one neighbouring place or frame, or along a whole axis.

    On so small a grid only each axis's fastest rotary pair, at one radian a step, tells tokens
    apart. A constant query and key on that pair add about 4 cos(Δ − offset) to the logit.
    """
    for head in range(attention.heads):
        for start in 0, rope.t_dim, rope.t_dim + rope.h_dim:
            if torch.rand(()) < 0.3:
                continue
            first = head * rope.attention_head_dim + start
            pair = slice(first, first + 2)
            offset = (-1, 0, 0, 1)[torch.randint(4, ())]
            for layer, angle in (attention.to_q, offset), (attention.to_k, 0):
                layer.weight[pair] *= 0.3
                layer.bias[pair] = 2.5 * torch.tensor([math.cos(angle), math.sin(angle)])
    attention.norm_q.weight.fill_(1.6)
    attention.norm_k.weight.fill_(1.6)
