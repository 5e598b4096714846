"""Wan's own layout: its files, its transformer, its VAE and its text encoder."""
