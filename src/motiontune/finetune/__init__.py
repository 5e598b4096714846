"""Fine-tuning with a LoRA: adapters, the flow objective, and held-out probes."""
