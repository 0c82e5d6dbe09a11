"""Tokenizes the text that datasets/reading/tokenizing.cpp sends, a long document a piece at a time."""

import re
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from ..hub.tokenizer import Tokenizer

# The numbers of the file and the domain, whether a document starts, and how many bytes of UTF-8 follow.
_HEADER = struct.Struct("=4q")
_END = -1  # in place of a file's number

_BATCH_CHARACTERS = 1 << 20
_BEFORE_A_WORD = re.compile(r"[ \n](?=\S)")
_NEIGHBOURHOOD = 256  # characters that may bear on the tokens beside a cut


class Piece(NamedTuple):
    file: int
    domain: int
    starts_document: bool
    text: str
    # A later piece begins with the end of the one before, since some tokenizers mark the start of a text.
    repeated_tokens: int = 0


def tokenize(stream: BinaryIO, tokenizer: Tokenizer) -> Iterator[tuple[Piece, list[int]]]:
    """A document gets the tokens that it would get whole. Raises EOFError if the sender gives up."""
    for batch in _batches(_cut_anew(_as_sent(stream), tokenizer)):
        for piece, tokens in zip(batch, tokenizer.encode([piece.text for piece in batch]), strict=True):
            yield (
                piece,
                tokenizer.start + tokens if piece.starts_document else tokens[piece.repeated_tokens :],
            )


def _read(stream: BinaryIO, size: int) -> bytes:
    content = stream.read(size)
    if len(content) < size:
        raise EOFError
    return content


def _as_sent(stream: BinaryIO) -> Iterator[Piece]:
    while True:
        file, domain, starts_document, size = _HEADER.unpack(_read(stream, _HEADER.size))
        if file == _END:
            return
        yield Piece(file, domain, bool(starts_document), _read(stream, size).decode())


def _cut_anew(pieces: Iterable[Piece], tokenizer: Tokenizer) -> Iterator[Piece]:
    held: Piece | None = None
    for piece in pieces:
        if held is None or piece.starts_document:
            if held is not None:
                yield held
            held = piece
        elif found := _harmless_cut(piece.text, tokenizer):
            cut, repeated = found
            yield held._replace(text=held.text + piece.text[:cut])
            held = piece._replace(text=piece.text[cut - _NEIGHBOURHOOD :], repeated_tokens=repeated)
        else:
            held = held._replace(text=held.text + piece.text)
    if held is not None:
        yield held


def _harmless_cut(text: str, tokenizer: Tokenizer) -> tuple[int, int] | None:
    """A place near the start where what follows changes no token before it, and the tokens to repeat."""
    for gap in _BEFORE_A_WORD.finditer(
        text, _NEIGHBOURHOOD, min(16 * _NEIGHBOURHOOD, len(text) - _NEIGHBOURHOOD)
    ):
        for cut in gap.span():
            around = text[cut - _NEIGHBOURHOOD : cut + _NEIGHBOURHOOD]
            before, both = tokenizer.encode([around[:_NEIGHBOURHOOD], around])
            if both[: len(before)] == before:
                return cut, len(before)
    return None


def _batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    characters = 0
    for piece in pieces:
        batch.append(piece)
        characters += len(piece.text) + 100  # an empty text takes memory too
        if characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
