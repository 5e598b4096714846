"""Metrics, statistics and pages: the evidence of whether a fine-tune helped."""
