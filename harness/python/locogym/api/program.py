"""Runs one command of the program, in a process of its own; see harness/base/driver.hpp."""

import contextlib
import json
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import RunError, UsageError
from ..installation import PROGRAM, program_environment
from .progress import Progress

Json = dict[str, Any]
_BAD_INPUT = 2


@dataclass
class Outcome:
    result: Any = None  # what --json printed
    status: int = 0
    was_interrupted: bool = False
    page: Json | None = None  # what the command would have drawn, as locogym_plots reads it
    error: str = ""
    refusals: list[str] = field(default_factory=list)  # of a study's runs that never started


def call(command: str, arguments: Iterable[object], database: Path, *, progress: bool = False) -> Outcome:
    """Raises unless there is a result. Ctrl-C is passed on; a second one ends the command at once."""
    outcome = Outcome()
    with (
        tempfile.NamedTemporaryFile() as news,
        tempfile.NamedTemporaryFile() as messages,
        tempfile.TemporaryFile() as result,
        open(messages.name, "ab") as appending,  # noqa: PTH123
        contextlib.closing(Progress(is_shown=progress)) as bar,
    ):
        words = [PROGRAM, command, "--json", "--db", database, *arguments]
        with _started(words, news.name, result, appending) as process:
            _follow(process, _Lines(news), _Lines(messages), bar, outcome)
        outcome.status = process.returncode
        result.seek(0)
        printed = result.read()
    if printed:
        outcome.result = json.loads(printed)
    elif outcome.was_interrupted:  # before there was anything to keep
        raise KeyboardInterrupt
    elif outcome.status == _BAD_INPUT:
        raise UsageError(outcome.error)
    else:
        ending = f"signal {-outcome.status}" if outcome.status < 0 else f"status {outcome.status}"
        raise RunError(outcome.error or f"`locogym {command}` ended with {ending}")
    return outcome


@contextlib.contextmanager
def _started(
    words: list[object], news: str, result: BinaryIO, messages: BinaryIO
) -> Iterator["subprocess.Popen[bytes]"]:
    environment = program_environment() | {"LOCOGYM_DRIVER": news}
    process = subprocess.Popen(
        list(map(str, words)),
        stdin=subprocess.DEVNULL,
        stdout=result,
        stderr=messages,
        env=environment,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class _Lines:
    """The whole lines that a file has gained."""

    def __init__(self, file: Any) -> None:
        self._file, self._unfinished = file, b""

    def take(self, *, is_last: bool) -> list[str]:
        *lines, self._unfinished = (self._unfinished + self._file.read()).split(b"\n")
        if is_last and self._unfinished:
            lines.append(self._unfinished)
        return [line.decode(errors="replace") for line in lines]


def _follow(
    process: "subprocess.Popen[bytes]", news: _Lines, messages: _Lines, bar: Progress, outcome: Outcome
) -> None:
    has_ended = False
    while not has_ended:
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
            is_last = process.returncode is not None
            for line in messages.take(is_last=is_last):
                bar.say(line)
            for line in news.take(is_last=False):
                _hear(json.loads(line), bar, outcome)
            has_ended = is_last
        except KeyboardInterrupt:
            if outcome.was_interrupted:
                raise
            outcome.was_interrupted = True
            process.send_signal(signal.SIGINT)


def _hear(news: Json, bar: Progress, outcome: Outcome) -> None:
    match news["event"]:
        case "step":
            bar.show_step(news)
        case "runs":
            bar.show_runs(news["done"], news["total"])
        case "page":
            outcome.page = news["content"]
        case "error":
            outcome.error = news["message"]
        case "refusal":
            outcome.refusals.append(news["message"])
