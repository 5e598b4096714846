"""VADD: change the action in a video, from a demonstration."""
