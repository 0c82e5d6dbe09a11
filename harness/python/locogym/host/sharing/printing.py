"""What a node prints goes to the harness, line by line and under its name."""

import io
import os
import sys
from collections.abc import Callable
from typing import Any

_write_natively = os.write


class Printer:
    """A node's standard output and error, which it may replace with its own."""

    def __init__(self, print_line: Callable[[bytes], None]) -> None:
        self._print_line = print_line
        self._unfinished = b""
        self._streams: tuple[Any, Any] = _open(1), _open(2)

    def move_in(self) -> None:
        global _current
        _current = self
        sys.stdout, sys.stderr = self._streams

    def move_out(self) -> None:
        global _current
        _current, self._streams = None, (sys.stdout, sys.stderr)

    def write(self, data: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            self._print_line(line)

    def finish_line(self) -> None:
        if self._unfinished:
            self.write(b"\n")


_current: Printer | None = None


def _write(data: Any) -> int:
    if _current is None:
        return _write_natively(2, data)
    _current.write(written := bytes(data))
    return len(written)


class _Output(io.RawIOBase):
    """To whichever node is running, since a library's logging handler keeps the first stream that it sees."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        return _write(data)

    def close(self) -> None:
        """Other nodes may hold it."""


def _open(descriptor: int) -> Any:
    output: Any = _Output(descriptor)
    return io.TextIOWrapper(output, "utf-8", "backslashreplace", write_through=True)


def install() -> None:
    os.write = lambda descriptor, data: (
        _write(data) if descriptor in (1, 2) else _write_natively(descriptor, data)
    )
