"""Puts a report's files into a folder that may hold other things too.

Each file carries, in its metadata, a signature that includes its own name. Only a file that bears the
signature for its name is ever replaced or removed, so a figure that the user renamed is theirs. Unlike a
manifest, this cannot be lost or fall out of date when a report is interrupted.
"""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from .errors import InputError

_SUFFIXES = (".html", ".png", ".svg", ".pdf")
# HTML, PNG and SVG have their metadata at the start; PDF has it before the index at its end.
_SEARCHED_BYTES = 1 << 16


def signature(file_name: str) -> str:
    return f"locogym report [{file_name}]"


def prepare(folder: Path) -> None:
    """Creates the folder, and refuses one that cannot be written before any time is spent on drawing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise _unwritable(folder, "it is not a folder") from error
    except OSError as error:
        raise _unwritable(folder, error.strerror) from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise _unwritable(folder, "it is read-only")


def publish(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes the files, each atomically, and removes those of an earlier report that are not among them.

    Nothing is replaced until all are written, so a full disk leaves the earlier report whole.
    """
    drafts: dict[Path, Path] = {}
    try:
        for path in (folder / name for name in files):
            if os.path.lexists(path) and not _is_ours(path):
                raise InputError(
                    f"'{path}' exists and is not part of a locogym report; move it, or choose another --out"
                )
        for name, content in files.items():
            draft = folder / f".{name}.{secrets.token_hex(4)}.tmp"
            with draft.open("xb") as stream:
                drafts[draft] = folder / name
                stream.write(content)
        for draft, path in drafts.items():
            draft.replace(path)
        for path in folder.iterdir():
            if path.name not in files and _is_ours(path):
                path.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(folder, error.strerror) from error
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


def _is_ours(path: Path) -> bool:
    if path.suffix not in _SUFFIXES or path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open("rb") as stream:
            start = stream.read(_SEARCHED_BYTES)
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - _SEARCHED_BYTES))
            return os.fsencode(signature(path.name)) in start + stream.read()
    except OSError:
        return False


def _unwritable(folder: Path, reason: str | None) -> InputError:
    return InputError(f"cannot write the report to '{folder}': {reason}; choose another folder with --out")
