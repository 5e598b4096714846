"""From a user's files to training windows and batches."""
