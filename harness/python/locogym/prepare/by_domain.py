"""Tokens for the cache, in stretches that each belong to one domain; see datasets/reading/text_cache.hpp."""

import sys
from array import array
from pathlib import Path

from ..hub.tokenizer import load
from .pieces import tokenize

_HELD_TOKENS = 1 << 22


def write_by_domain(tokenizer_path: str, files: str) -> dict[str, object]:
    """From standard input to standard output."""
    tokenizer = load(Path(tokenizer_path))
    empty = array("H" if tokenizer.vocabulary <= 1 << 16 else "I")
    held: dict[int, array[int]] = {}
    stretches: list[tuple[int, int]] = []
    sizes = [0] * int(files)

    def write_held() -> None:
        for domain, tokens in held.items():
            tokens.tofile(sys.stdout.buffer)
            stretches.append((domain, len(tokens)))
        held.clear()

    count = 0
    for piece, tokens in tokenize(sys.stdin.buffer, tokenizer):
        held.setdefault(piece.domain, empty[:]).extend(tokens)
        sizes[piece.file] += len(tokens)
        count += len(tokens)
        if count >= _HELD_TOKENS:
            write_held()
            count = 0
    write_held()
    sys.stdout.buffer.flush()
    return {
        "vocabulary": tokenizer.vocabulary,
        "width": empty.itemsize,
        "sizes": sizes,
        "stretches": stretches,
    }
