"""Runs a chore for the harness; see harness/base/python_helper.hpp."""

import json
import os
import signal
import sys
from collections.abc import Callable

from .errors import UsageError

_ANSWER = 3  # a file descriptor


def serve(chore: Callable[..., object]) -> None:
    """Calls it with the command's arguments. It should import its libraries itself, so that a missing one
    is reported as such.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        answer = {"result": chore(*sys.argv[1:])}
    except (KeyboardInterrupt, EOFError, BrokenPipeError):  # the harness has given up
        os._exit(1)
    except ModuleNotFoundError as error:
        remedy = f"`{sys.executable} -m pip install {error.name}` installs it"
        answer = {"refusal": f"this needs the Python package {error.name}; {remedy}"}
    except (UsageError, OSError) as error:
        answer = {"refusal": str(error)}
    with open(_ANSWER, "w", encoding="utf-8", errors="replace") as file:
        json.dump(answer, file, ensure_ascii=False)


def first_line(error: BaseException) -> str:
    """Of a library's message, without its full stop."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(". ")
