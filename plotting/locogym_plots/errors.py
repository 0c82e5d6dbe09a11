"""The one error that callers are expected to handle."""


class InputError(Exception):
    """Something the user can put right. The message names the value and the remedy."""
