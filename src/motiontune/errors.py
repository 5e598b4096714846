"""The exceptions that a user can cause."""


class InputError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""


class Stopped(KeyboardInterrupt):
    """The user stopped the job, by Ctrl-C or through a `Reporter`. The same call resumes it."""
