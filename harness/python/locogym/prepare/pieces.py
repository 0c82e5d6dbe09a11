"""The text that harness/run/prepare_data.cpp has read and decoded, in pieces that can be tokenized apart."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

# The file's number, whether a document starts, and how many bytes of UTF-8 follow.
HEADER = struct.Struct("=3q")
END = -1  # in place of a file's number

# GPT-2's pre-tokenizer always starts a word at the blank before it, so a cut there changes no token.
UP_TO_LAST_WORD = re.compile(r".*(?=[ \n]\S)", re.DOTALL)


class Piece(NamedTuple):
    file: int
    starts_document: bool
    text: str


def _read(stream: BinaryIO, size: int) -> bytes:
    content = stream.read(size)
    if len(content) < size:
        raise EOFError
    return content


def _as_sent(stream: BinaryIO) -> Iterator[Piece]:
    while True:
        file, starts_document, size = HEADER.unpack(_read(stream, HEADER.size))
        if file == END:
            return
        yield Piece(file, bool(starts_document), _read(stream, size).decode())


def read_pieces(stream: BinaryIO) -> Iterator[Piece]:
    """Raises EOFError if the sender gives up."""
    held: Piece | None = None
    for piece in _as_sent(stream):
        if held is None or piece.starts_document:
            if held is not None:
                yield held
            held = piece
        elif whole_words := UP_TO_LAST_WORD.match(piece.text):
            yield held._replace(text=held.text + whole_words.group())
            held = piece._replace(text=piece.text[whole_words.end() :])
        else:
            held = held._replace(text=held.text + piece.text)
    if held is not None:
        yield held
