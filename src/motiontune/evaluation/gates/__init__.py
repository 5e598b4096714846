"""The gates that an edit must pass. None makes up for another."""
