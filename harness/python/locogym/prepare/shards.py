"""Writes llm.c's token shards: 256 int32 (magic, version, count, zeros), then the tokens."""

import struct
import sys
import tempfile
from array import array
from collections.abc import Iterable
from pathlib import Path

from ..hub.tokenizer import load
from .pieces import tokenize

HEADER_BYTES = 1024
MAGIC_AND_VERSION = {2: (20240520, 1), 4: (20240801, 7)}  # by the bytes of a token


class ShardWriter:
    """Holds back at least a shard's worth of tokens, so that the end can still be taken for validation."""

    def __init__(self, folder: Path, split: str, shard_tokens: int, vocabulary: int) -> None:
        self.tokens = 0
        self.shards = 0
        self._stem = folder / split
        self._shard_tokens = shard_tokens
        self._waiting = array("H" if vocabulary <= 1 << 16 else "I")

    def add(self, tokens: Iterable[int]) -> None:
        before = len(self._waiting)
        self._waiting.extend(tokens)
        self.tokens += len(self._waiting) - before
        while len(self._waiting) >= 2 * self._shard_tokens:
            self._write_shard()

    def take_last(self, count: int) -> Iterable[int]:
        """`count` is at most a shard's worth."""
        start = len(self._waiting) - count
        taken = self._waiting[start:]
        del self._waiting[start:]
        self.tokens -= count
        return taken

    def finish(self) -> None:
        while self._waiting:
            self._write_shard()

    def _write_shard(self) -> None:
        tokens = self._waiting[: self._shard_tokens]
        del self._waiting[: self._shard_tokens]
        header = struct.pack("<3i", *MAGIC_AND_VERSION[tokens.itemsize], len(tokens))
        with Path(f"{self._stem}_{self.shards:06}.bin").open("wb") as file:
            file.write(header.ljust(HEADER_BYTES, b"\0"))
            tokens.tofile(file)
        self.shards += 1


def write_shards(out: str, tokenizer_path: str, *numbers: str) -> dict[str, int | list[int]]:
    """Of the text on standard input. It writes no shard unless both splits have tokens."""
    shard_tokens, training_files, validation_files = map(int, numbers)
    tokenizer = load(Path(tokenizer_path))
    target = Path(out).resolve()
    target.mkdir(parents=True, exist_ok=True)
    # Hidden until all are written, so that an interrupted run leaves nothing that looks like a corpus.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target) as folder:
        training = ShardWriter(Path(folder), "train", shard_tokens, tokenizer.vocabulary)
        validation = ShardWriter(Path(folder), "val", shard_tokens, tokenizer.vocabulary)
        tokens_by_file = [0] * (training_files + validation_files)
        for piece, tokens in tokenize(sys.stdin.buffer, tokenizer):
            (training if piece.file < training_files else validation).add(tokens)
            tokens_by_file[piece.file] += len(tokens)
        if validation_files == 0:
            validation.add(training.take_last(min(-(-training.tokens // 10), shard_tokens)))
        shards = []
        if training.tokens and validation.tokens:
            training.finish()
            validation.finish()
            shards = sorted(Path(folder).iterdir())
        for shard in shards:
            shard.replace(target / shard.name)
    return {
        "vocabulary": tokenizer.vocabulary,
        "training_tokens": training.tokens,
        "validation_tokens": validation.tokens,
        "shards": len(shards),
        "tokens_by_file": tokens_by_file[:training_files],
    }
