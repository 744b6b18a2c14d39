"""The two kinds of failure that a user sees as one line instead of a traceback."""


class InputError(ValueError):
    """Bad input or a missing program. The message names the culprit and the way out. Exit status 2."""


class CheckFailed(Exception):
    """A check ran and the thing under test failed it. Exit status 1."""
