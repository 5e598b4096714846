"""Wan: checkpoints, the forward pass, LoRA and the sampler."""
