"""What a video shows of its camera: the path, and whether anything else moves."""
