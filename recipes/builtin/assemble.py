"""Step 4: put the parts together as a diffusers folder, with half-precision files."""

from pathlib import Path

import tyro
from diffusers import UniPCMultistepScheduler, WanPipeline
from parts import new_text_encoder, new_tokenizer, new_transformer, new_vae

from motiontune.backbone.wan.pretrained import SamplingDefaults
from motiontune.files.storage import read_json, write_json
from motiontune.files.weights import read_weights
from motiontune.simulator.motions import FPS, FRAMES
from motiontune.simulator.shots import SIZE

SHIFT = 5.0
SAMPLING = SamplingDefaults(
    frames=FRAMES, height=SIZE[0], width=SIZE[1], fps=FPS, steps=16, guidance=2, negative_prompt=""
)


def main(work: Path, out: Path, /) -> None:
    """Write the pipeline trained in WORK to OUT."""
    vae, transformer = new_vae(), new_transformer()
    vae.load_state_dict(read_weights(work / "vae/weights.safetensors"))
    transformer.load_state_dict(read_weights(work / "transformer/weights.safetensors"))
    world = read_weights(work / "world.safetensors")
    vae.register_to_config(latents_mean=world["mean"].tolist(), latents_std=world["std"].tolist())
    WanPipeline(
        tokenizer=new_tokenizer(),
        text_encoder=new_text_encoder().half(),
        vae=vae.half(),
        transformer=transformer.half(),
        scheduler=UniPCMultistepScheduler(
            prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=SHIFT
        ),
        expand_timesteps=True,
    ).save_pretrained(out)
    # transformers, unlike diffusers, would load in the precision that the files have.
    config = out / "text_encoder/config.json"
    write_json(config, {**read_json(config), "dtype": "float32"})
    write_json(out / "motiontune.json", SAMPLING.model_dump())


if __name__ == "__main__":
    tyro.cli(main)
