"""A LoRA on the transformer's layers, and the files that other trainers write."""
