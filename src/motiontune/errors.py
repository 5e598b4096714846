"""The one exception that a user can cause."""


class InputError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""
