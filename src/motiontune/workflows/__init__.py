"""One module per command, and the pieces that commands share."""
