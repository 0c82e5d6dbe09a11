"""Turns text into shards of GPT-2 tokens, for `locogym data prepare`."""


class InputError(Exception):
    """Bad input. The message names the value and the remedy."""
