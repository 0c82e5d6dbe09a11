"""Writes llm.c's token shards: 256 int32 (magic, version, count, zeros), then the tokens."""

import struct
from array import array
from collections.abc import Iterable
from pathlib import Path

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
