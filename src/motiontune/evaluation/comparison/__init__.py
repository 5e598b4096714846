"""From a table of scores to effects, guards and a verdict."""
