"""Work whose effects on this process must not last."""

import os
import pickle
import tempfile
from collections.abc import Callable
from typing import TypeVar

from ...errors import UsageError
from ..author import describe

Result = TypeVar("Result")


def in_fork(work: Callable[[], Result]) -> Result:
    """What it prints is shown only if it fails; the workers will print it again."""
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as printed:
        if (child := os.fork()) == 0:
            try:
                for stream in (1, 2):
                    os.dup2(printed.fileno(), stream)
                outcome: object
                try:
                    outcome = work()
                except BaseException as error:
                    outcome = UsageError(str(error) if isinstance(error, UsageError) else describe(error))
                pickle.dump(outcome, answer)
                answer.flush()
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        for file in (answer, printed):
            file.seek(0)
        saved = answer.read()
        result: Result | UsageError = (
            pickle.loads(saved)
            if saved
            else UsageError(f"the model's file ended its process with status {status}")
        )
        if isinstance(result, UsageError):
            os.write(2, printed.read()[-60_000:])
            raise result
        return result
