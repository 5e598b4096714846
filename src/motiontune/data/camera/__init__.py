"""Clips whose camera moves: telling a hand's drift from a move on purpose, and steadying."""
