"""A simulated world in which a clip is an action times an appearance, with exact tracks."""
