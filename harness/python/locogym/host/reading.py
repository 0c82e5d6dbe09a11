"""Notes the files that the interpreter really opens for an author's file, by which a result is known.

The interpreter's own files, installed packages and locogym are left out.
"""

import hashlib
import importlib.util
import os
import site
import sys
import sysconfig
import threading
from pathlib import Path
from typing import Any

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_SYSTEM = ("/dev", "/proc", "/sys", "/etc", "/usr/share")
_NOT_THE_AUTHORS = tuple(f"{folder}/" for folder in (*_LIBRARIES, *_SYSTEM, Path(__file__).parents[1]))


class _Watch(threading.local):
    is_hashing = False  # which opens the file once more


class Reading:
    def __init__(self) -> None:
        self._folder: str | None = None
        self._only_code = False
        self._watch = _Watch()
        self._versions: set[tuple[str, int, int]] = set()
        self._read: list[str] = []
        self._written: list[str] = []

    def begin(self, folder: str, only_code: bool) -> None:
        """`folder` holds the author's file. A model's other files are data, which has a hash of its own."""
        if self._folder is None:
            sys.addaudithook(self._hear)
        self._folder, self._only_code = folder, only_code

    def take_news(self) -> dict[str, list[str]]:
        """For a reply: `read` has a path and its hash in turn, and `written` has paths."""
        news = {"read": self._read, "written": self._written}
        self._read, self._written = [], []
        return {key: texts for key, texts in news.items() if texts}

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            self._note(os.fsdecode(arguments[0]), is_written=arguments[2] & os.O_ACCMODE != os.O_RDONLY)
        elif event == "import" and arguments[1] is not None:  # an extension module
            self._note(arguments[1], is_written=False)

    def _note(self, opened: str, is_written: bool) -> None:
        path = Path(opened).absolute()
        if path.suffix == ".pyc" and path.parent.name == "__pycache__":
            path = Path(importlib.util.source_from_cache(str(path)))
        if self._watch.is_hashing or not self._counts(path):
            return
        name = os.fsencode(path).decode(errors="replace")
        if is_written:
            self._written.append(name)
            return
        self._watch.is_hashing = True
        try:
            self._hash(path, name)
        except OSError:  # the author's own call meets it next
            pass
        finally:
            self._watch.is_hashing = False

    def _counts(self, path: Path) -> bool:
        if self._only_code and path.suffix not in (".py", ".so"):
            return False
        return str(path.parent) == self._folder or not str(path).startswith(_NOT_THE_AUTHORS)

    def _hash(self, path: Path, name: str) -> None:
        status = path.stat()
        version = (name, status.st_mtime_ns, status.st_size)
        if path.is_file() and version not in self._versions:
            self._versions.add(version)
            with path.open("rb") as file:
                self._read += [name, hashlib.file_digest(file, "sha256").hexdigest()]


READING = Reading()
