"""Point trackers and frozen readers of video."""
