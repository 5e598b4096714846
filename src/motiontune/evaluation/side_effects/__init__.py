"""What a fine-tune changes besides the motion that it was meant to learn."""
