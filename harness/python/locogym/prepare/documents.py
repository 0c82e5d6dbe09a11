"""Reads text and JSON Lines piece by piece, so that a corpus need not fit in memory."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from . import InputError

PIECE_CHARACTERS = 1 << 18

# GPT-2's pre-tokenizer always starts a word at the blank before it, so a cut there changes no token.
UP_TO_LAST_WORD = re.compile(r".*(?=[ \n]\S)", re.DOTALL)


class Piece(NamedTuple):
    text: str
    starts_document: bool


class Source(NamedTuple):
    split: str  # train or val
    format: str  # text, jsonl, or auto to go by the first line
    path: Path


def read_sources(table: Path) -> list[Source]:
    """The files that locogym chose: the three fields of each, all ended by a NUL."""
    fields = os.fsdecode(table.read_bytes()).split("\0")[:-1]
    return [Source(fields[i], fields[i + 1], Path(fields[i + 2])) for i in range(0, len(fields), 3)]


def _parse(line: str) -> object:
    return json.loads(line, parse_int=float)  # int() refuses a number of thousands of digits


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


def is_json_lines(source: Source) -> bool:
    if source.format != "auto":
        return source.format == "jsonl"
    file = source.path
    if file.is_fifo():
        raise InputError(f"'{file}' is a pipe, which can be read only once; give its --format, text or jsonl")
    with _open_text(file) as stream:
        start = stream.read(PIECE_CHARACTERS).lstrip()
        if not start.startswith("{"):
            return False
        first, _, rest = (start + stream.readline()).partition("\n")
    try:
        _parse(first)
    except ValueError:
        return first.startswith('{"') and rest.startswith('{"')
    return True


def _records(stream: TextIO, file: Path, field: str) -> Iterator[Piece]:
    for number, line in enumerate(stream, 1):
        if not line.strip():
            continue
        place = f"'{file}', line {number}"
        try:
            record = _parse(line)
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


def read_pieces(source: Source, field: str) -> Iterator[Piece]:
    """A text file is one document, and so is each record of JSON Lines."""
    has_records = is_json_lines(source)
    with _open_text(source.path) as stream:
        yield from _records(stream, source.path, field) if has_records else _plain_text(stream, source.path)
