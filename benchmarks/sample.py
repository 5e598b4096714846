"""Twelve guided sampling steps without the VAE, against `WanPipeline`."""

from collections.abc import Iterator
from functools import partial

import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanPipeline
from harness import Options, Row, main
from random_wan import (
    DEVICE,
    ON_CPU,
    ON_CUDA,
    PROMPT_TOKENS,
    TEXT_WIDTH,
    WAN_5B,
    padded,
    parser,
    random_transformers,
    start_race,
)

from motiontune.backbone.conditions import Conditions
from motiontune.backbone.denoiser import Denoiser, GuidedExpert
from motiontune.backbone.sampler import sample, seeded_noise

STEPS, GUIDANCE = 12, 5.0
NEGATIVE_TOKENS = 128
"""About the length of Wan's own negative prompt."""
CASES = {"sample": 1000} | ({"sample-one": 1} if ON_CUDA else {})
"""How many videos the job has. A GPU compiles for many, and not for one."""


def rows(options: Options) -> Iterator[Row]:
    race, shape = start_race(options), WAN_5B.as_asked(options)
    model, stock_model = random_transformers(shape)
    scheduler = UniPCMultistepScheduler(
        prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=5.0
    )
    # The 5B's own pipeline embeds a timestep for each token. That gives the same video, and with
    # few blocks it would be much of the baseline's time, so it is left off.
    pipeline = WanPipeline(
        tokenizer=None,
        text_encoder=None,
        vae=AutoencoderKLWan(base_dim=4, z_dim=shape.channels).to(DEVICE),  # never run
        scheduler=scheduler,
        transformer=stock_model,
    )
    pipeline.set_progress_bar_config(disable=True)
    noise = seeded_noise(shape.latents, [0]).to(DEVICE)
    prompt, negative = (
        torch.randn(tokens, TEXT_WIDTH).to(DEVICE) for tokens in (PROMPT_TOKENS, NEGATIVE_TOKENS)
    )

    # Both sides subtract the noise that they start from, since it would hide a small difference.
    def ours(videos: int) -> torch.Tensor:
        expert, conditions = GuidedExpert(lambda: model, GUIDANCE), Conditions([prompt], negative)
        denoiser = Denoiser([expert], conditions, job_steps=videos * STEPS)
        return sample(denoiser, scheduler, noise, STEPS) - noise

    def stock() -> torch.Tensor:
        clean = pipeline(
            prompt_embeds=padded(prompt),
            negative_prompt_embeds=padded(negative),
            latents=noise,
            num_frames=shape.frames,
            num_inference_steps=STEPS,
            guidance_scale=GUIDANCE,
            output_type="latent",
        ).frames
        return clean - noise

    projection, feed, attention = shape.flops()
    shared = 4 * projection + attention  # by both guidance passes
    flops = STEPS * (2 * shape.blocks * (6 * projection + 2 * feed + attention) - shared)
    for case, videos in CASES.items():
        yield race.run(case, "WanPipeline", str(shape), partial(ours, videos), stock, flops)


if __name__ == "__main__":
    main(parser(__doc__, cpu_blocks=1).parse_args(), rows, warm_up=ON_CPU)
