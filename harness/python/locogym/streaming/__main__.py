"""Usage: python -m locogym.streaming TOOL:PLACE, with the run's process on descriptor 3."""

import os
import select
import socket
import sqlite3
import sys
from pathlib import Path

from .rows import RunRows
from .sinks import SINKS, Sink

_SOCKET = 3
_POLLING_SECONDS = 1


def main(destination: str) -> None:
    harness = socket.socket(fileno=_SOCKET)
    tool, _, place = destination.partition(":")
    try:
        sink = SINKS[tool](place)
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == tool
        remedy = f"{tool} is not installed; run `{sys.executable} -m pip install {tool}`"
        harness.send((remedy if is_missing else f"{type(error).__name__}: {error}").encode(errors="replace"))
        return
    harness.send(b"ready")
    run, _, database = harness.recv(1 << 16).partition(b" ")
    if run:
        connection = sqlite3.connect(
            f"{Path(os.fsdecode(database)).absolute().as_uri()}?mode=ro", uri=True, timeout=60
        )
        _follow(RunRows(connection, int(run)), sink, harness)


def _follow(rows: RunRows, sink: Sink, harness: socket.socket) -> None:
    """The harness hangs up once the run's end is recorded."""
    has_begun = has_ended = False
    while not has_ended:
        has_ended = bool(select.select([harness], [], [], _POLLING_SECONDS)[0])
        for step, values in rows.take_news(has_ended=has_ended).items():
            if not has_begun:
                sink.begin(rows.summary())
                has_begun = True
            sink.add(step, values)
    sink.close(has_finished=has_begun and rows.summary().status == "finished")


main(*sys.argv[1:])
