"""What locogym raises."""

from typing import Any


class UsageError(Exception):
    """Bad input, refused before anything was recorded. The message names the value and the remedy."""


class RunError(Exception):
    """A run failed. The message has the traceback of the code that failed, in the run's own process."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result  # the Run or the study as far as it came, or None
