"""Reads text and JSON Lines piece by piece, so that a corpus need not fit in memory."""

import glob
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO

from . import InputError

PIECE_CHARACTERS = 1 << 18

# GPT-2's pre-tokenizer always starts a word at the blank before it, so a cut there changes no token.
UP_TO_LAST_WORD = re.compile(r".*(?=[ \n]\S)", re.DOTALL)


class Piece(NamedTuple):
    text: str
    starts_document: bool


def find_files(patterns: Sequence[str]) -> list[Path]:
    """Each is a file, a folder or a glob. Hidden files, and a .gz beside its unpacked copy, are left out."""
    files: dict[Path, Path] = {}
    for pattern in patterns:
        given = Path(pattern).expanduser()
        matches = [given] if given.exists() else [Path(match) for match in glob.glob(str(given))]  # noqa: PTH207
        found = sorted(chain.from_iterable(map(_files_at, matches)), key=str)
        if not found:
            raise InputError(f"there is no file at '{pattern}'. Check the path.")
        for file in found:
            files.setdefault(file.resolve(), file)
    return [file for key, file in files.items() if key.suffix != ".gz" or key.with_suffix("") not in files]


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for entry in path.iterdir() if not entry.name.startswith(".") for file in _files_at(entry)]


@contextmanager
def _open_text(file: Path) -> Iterator[TextIO]:
    try:
        with file.open("rb") as stored:
            raw = gzip.GzipFile(fileobj=stored) if stored.peek(2).startswith(b"\x1f\x8b") else stored
            encoding = json.detect_encoding(raw.peek(4)[:4])
            yield io.TextIOWrapper(raw, encoding=encoding)
    except UnicodeError as error:
        raise InputError(f"'{file}' cannot be decoded ({error}); save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read '{file}': {error}") from None


def is_json_lines(file: Path, file_format: str) -> bool:
    if file_format != "auto":
        return file_format == "jsonl"
    if file.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json")):
        return True
    if file.is_fifo():
        raise InputError(f"'{file}' is a pipe, which can be read only once; give its --format, text or jsonl")
    with _open_text(file) as stream:
        start = stream.read(PIECE_CHARACTERS).lstrip()
        if not start.startswith("{"):
            return False
        first, _, rest = (start + stream.readline()).partition("\n")
    try:
        json.loads(first)
    except ValueError:
        return first.startswith('{"') and rest.startswith('{"')
    return True


def _records(stream: TextIO, file: Path, field: str) -> Iterator[Piece]:
    for number, line in enumerate(stream, 1):
        if not line.strip():
            continue
        place = f"'{file}', line {number}"
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{place} is not valid JSON: {error.msg}, column {error.colno}. JSON Lines has one whole "
                "object a line; --format text reads any file as it is."
            ) from None
        if not isinstance(record, dict):
            raise InputError(f"{place} is not a JSON object; --format text reads any file as it is")
        if not isinstance(record.get(field), str):
            raise InputError(
                f"{place} has no text in the field '{field}'; set --field. It has: {', '.join(record)}."
            )
        yield Piece(record[field], True)


def _plain_text(stream: TextIO, file: Path) -> Iterator[Piece]:
    rest, is_first = "", True
    while block := stream.read(PIECE_CHARACTERS):
        if "\0" in block:
            raise InputError(f"'{file}' is not text: it has a NUL byte. Give a text file.")
        whole_words = UP_TO_LAST_WORD.match(block)
        if whole_words:
            yield Piece(rest + whole_words.group(), is_first)
            rest, is_first = block[whole_words.end() :], False
        else:
            rest += block
    if rest:
        yield Piece(rest, is_first)


def read_pieces(files: Sequence[Path], file_format: str, field: str) -> Iterator[Piece]:
    """A text file is one document, and so is each record of JSON Lines."""
    for file in files:
        has_records = is_json_lines(file, file_format)
        with _open_text(file) as stream:
            yield from _records(stream, file, field) if has_records else _plain_text(stream, file)
