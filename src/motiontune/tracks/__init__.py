"""Track supervision (AcrossVAM2.0): labels, head, feedback, losses and presets."""
