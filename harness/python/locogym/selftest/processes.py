"""Starts the program and PyTorch, each under a time limit."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .findings import CheckError, Json

# Of the whole time: what one process may take, and what is kept for starting and for the report.
SHARE_OF_A_PROCESS = 1 / 5
SHARE_KEPT = 1 / 24
LONGEST_MESSAGE = 400


@dataclass(frozen=True)
class Ended:
    result: Any  # the JSON that it printed
    status: int
    message: str  # the end of its standard error


class Processes:
    """Thread-safe. A call raises CheckError if its process runs out of time or prints no result."""

    def __init__(self, program: str, launcher: str, folder: Path, seconds: float) -> None:
        self._program, self._launcher, self._folder = program, launcher, folder
        self._seconds_each = seconds * SHARE_OF_A_PROCESS
        self._deadline = time.monotonic() + seconds * (1 - SHARE_KEPT)

    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))

    def locogym(
        self,
        *arguments: object,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        interrupt_when: Callable[[], bool] | None = None,
    ) -> Ended:
        """Its database is in `folder`, by default a new one. It gets SIGINT once `interrupt_when` holds."""
        folder = folder or self.new_folder()
        words = [self._program, *arguments, "--json", "--db", folder / "locogym.db"]
        return self._run(f"`locogym {arguments[0]}`", words, folder, environment or {}, interrupt_when)

    def pytorch(self, action: str, **settings: object) -> Json:
        """One of the actions of pytorch/__main__.py."""
        words = [sys.executable, "-P", "-B", "-m", f"{__package__}.pytorch", action, json.dumps(settings)]
        return dict(self._run("plain PyTorch", words, self.new_folder(), {}, None).result)

    def _run(
        self,
        name: str,
        words: Sequence[object],
        folder: Path,
        environment: Mapping[str, str],
        interrupt_when: Callable[[], bool] | None,
    ) -> Ended:
        seconds = max(0, min(self._seconds_each, self._deadline - time.monotonic()))
        with tempfile.TemporaryFile(dir=folder) as output, tempfile.TemporaryFile(dir=folder) as errors:
            # The launcher gives it a process group of its own, and has it die with this process.
            process = subprocess.Popen(
                [self._launcher, str(os.getpid()), "trusted", "0", "0", *map(str, words)],
                cwd=folder,
                env={**os.environ, "TMPDIR": str(folder), **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )
            status = _wait(process, seconds, interrupt_when)
            output.seek(0)
            errors.seek(0)
            printed, message = output.read(), _ending_of(errors.read())
        if status is None:
            raise CheckError(f"{name} was stopped after {seconds:.0f} s. {message}".strip())
        if not printed:
            ending = f"signal {-status}" if status < 0 else f"status {status}"
            raise CheckError(f"{name} ended with {ending}. {message}".strip())
        return Ended(json.loads(printed), status, message)


def _wait(
    process: "subprocess.Popen[bytes]", seconds: float, interrupt_when: Callable[[], bool] | None
) -> int | None:
    """The exit status, or None if it had to be killed."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if process.poll() is not None:
            return process.returncode
        if interrupt_when and interrupt_when():
            process.send_signal(signal.SIGINT)
            interrupt_when = None
        time.sleep(0.002 if interrupt_when else 0.02)
    process.kill()  # its own children die with it
    with contextlib.suppress(subprocess.TimeoutExpired):  # one that is stuck in a driver cannot be killed
        process.wait(2)
    return None


def _ending_of(errors: bytes) -> str:
    """The program's own last message if there is one, and else the end, where Python gives the cause."""
    text = errors.decode(errors="replace")
    _, found, message = text.rpartition("locogym: ")
    if found:
        return abridged(message)
    return " ".join(text.split())[-LONGEST_MESSAGE:]


def abridged(message: str) -> str:
    """On one line. C++ gives the cause first and Python last, so a long one loses its middle."""
    without_stack = message.partition("Exception raised from")[0]
    line, half = " ".join(without_stack.split()), LONGEST_MESSAGE // 2
    return line if len(line) <= LONGEST_MESSAGE else f"{line[:half]} … {line[-half:]}"
