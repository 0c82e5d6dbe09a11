"""Notes the files that the interpreter really opens or looks for on behalf of an author's file.

A result is known by them (docs/studies.md). The interpreter's own files, installed packages and locogym are
left out. harness/plugins/code.cpp works out the same fingerprints.
"""

import functools
import hashlib
import importlib.util
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..installation import LIBRARY_FOLDERS

_NOT_THE_AUTHORS = (*LIBRARY_FOLDERS, "/dev/fd/", "/proc/", "/sys/", "/etc/", "/usr/share/")
_CODE_SUFFIXES = (".py", ".so")
_ABSENT = ""
_MOST_BYTES_HASHED = 64 << 20


class _Watch(threading.local):
    is_noting = False  # which itself opens and tests files


@dataclass
class Notes:
    """Of one author's file. A strategy and a model in one interpreter each have their own."""

    folder: str | None = None  # nothing is noted without it
    most_of_a_kind: int | None = None
    versions: set[tuple[str, str]] = field(default_factory=set)
    count_by_suffix: Counter[str] = field(default_factory=Counter)
    read: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)


class Reading:
    def __init__(self) -> None:
        self.notes = Notes()
        self._is_listening = False
        self._watch = _Watch()

    def begin(self, folder: str, most_of_a_kind: int | None = None) -> None:
        """`folder` holds the author's file. Code aside, only `most_of_a_kind` files of one suffix count."""
        if not self._is_listening:
            self._is_listening = True
            sys.addaudithook(self._hear)
            sys.meta_path.append(self)
            # These raise no audit event.
            for owner, test in (
                (os.path, "exists"),
                (os.path, "isfile"),
                (Path, "exists"),
                (Path, "is_file"),
            ):
                setattr(owner, test, self._noting(getattr(owner, test)))
        self.notes.folder, self.notes.most_of_a_kind = folder, most_of_a_kind

    def take_news(self) -> dict[str, list[str]]:
        """For a reply: `read` has a path and its fingerprint in turn, and `written` has paths."""
        news = {"read": self.notes.read, "written": self.notes.written}
        self.notes.read, self.notes.written = [], []
        return {key: texts for key, texts in news.items() if texts}

    def find_spec(self, module: str, folders: Sequence[str] | None, target: object = None) -> None:
        """As the last of the import system's finders, it hears of each module that was not found."""
        stem = module.rpartition(".")[2]
        for folder in filter(os.path.isdir, sys.path if folders is None else folders):
            self._note(Path(folder, f"{stem}.py"))
            self._note(Path(folder, stem, "__init__.py"))

    def _noting(self, test: Callable[..., bool]) -> Callable[..., bool]:
        @functools.wraps(test)
        def noted(path: Any, **keywords: Any) -> bool:
            answer = test(path, **keywords)
            self._note(path)
            return answer

        return noted

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note(arguments[0], is_written=arguments[2] & (os.O_CREAT | os.O_WRONLY) != 0)
        elif event == "os.rename":
            self._note(arguments[1], is_written=True)
        elif event == "import" and arguments[1] is not None:  # an extension module
            self._note(arguments[1])

    def _note(self, given: Any, is_written: bool = False) -> None:
        if self.notes.folder is None or self._watch.is_noting or isinstance(given, int):
            return
        self._watch.is_noting = True
        try:
            self._note_path(Path(os.fsdecode(given)).absolute(), is_written)
        except (OSError, ValueError):  # the author's own call meets it too
            pass
        finally:
            self._watch.is_noting = False

    def _note_path(self, path: Path, is_written: bool) -> None:
        if path.suffix == ".pyc" and path.parent.name == "__pycache__":
            if is_written:
                return
            path = Path(importlib.util.source_from_cache(str(path)))
        if str(path.parent) != self.notes.folder and str(path).startswith(_NOT_THE_AUTHORS):
            return
        name = os.fsencode(path).decode(errors="replace")
        is_code = path.suffix in _CODE_SUFFIXES
        if is_written:
            self.notes.written.append(name)
            return
        if not is_code and self.notes.count_by_suffix[path.suffix] == self.notes.most_of_a_kind:
            return
        if path.exists() and not path.is_file():
            return
        status = path.stat() if path.exists() else None
        version = _ABSENT if status is None else f"{status.st_size} bytes at {status.st_mtime_ns}"
        if (name, version) in self.notes.versions:
            return
        self.notes.versions.add((name, version))
        self.notes.count_by_suffix[path.suffix] += 1
        if status is not None and (is_code or status.st_size <= _MOST_BYTES_HASHED):
            with path.open("rb") as file:
                version = hashlib.file_digest(file, "sha256").hexdigest()
        self.notes.read += [name, version]


READING = Reading()
