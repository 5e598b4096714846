"""What a job costs in memory and time, and how to make it fit."""
