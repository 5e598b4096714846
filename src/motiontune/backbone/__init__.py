"""The pretrained model: its files, the forward pass, LoRA and the sampler."""
