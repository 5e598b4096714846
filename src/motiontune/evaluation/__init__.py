"""Metrics, statistics and verdicts: the evidence of whether a fine-tune helped."""
