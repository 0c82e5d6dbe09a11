"""The tokenizing half of `locogym data prepare`; harness/run/prepare_data.cpp is the other.

    python -m locogym.prepare OUT TOKENIZER SHARD_TOKENS TRAINING_FILES VALIDATION_FILES

It reads the text on standard input (pieces.py), prints a summary as JSON, and exits 2 on bad input.
"""

import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tiktoken

from . import InputError
from .pieces import Piece, read_pieces
from .shards import ShardWriter
from .tokenizer import load_tokenizer

BATCH_CHARACTERS = 1 << 22
PROGRESS_SECONDS = 10


def _batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    characters = 0
    for piece in pieces:
        batch.append(piece)
        characters += len(piece.text) + 1
        if characters >= BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    yield batch


def _tokenize(pieces: Iterable[Piece], tokenizer: tiktoken.Encoding, writers: list[ShardWriter]) -> list[int]:
    """`writers` has each file's. Returns how many tokens each file gave."""

    def encode(piece: Piece) -> list[int]:
        return [tokenizer.eot_token] * piece.starts_document + tokenizer.encode_ordinary(piece.text)

    counts = [0] * len(writers)
    reported = time.monotonic()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for batch in _batches(pieces):
            for piece, tokens in zip(batch, pool.map(encode, batch), strict=True):
                writers[piece.file].add(tokens)
                counts[piece.file] += len(tokens)
            if time.monotonic() - reported > PROGRESS_SECONDS:
                reported = time.monotonic()
                print(f"  {sum(counts):,} tokens", file=sys.stderr)
    return counts


def prepare(
    out: Path, tokenizer: tiktoken.Encoding, shard_tokens: int, training_files: int, validation_files: int
) -> dict[str, int | list[int]]:
    """It writes no shard unless both splits have tokens."""
    out.mkdir(parents=True, exist_ok=True)
    # Hidden until all are written, so that an interrupted run leaves nothing that looks like a corpus.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as folder:
        training = ShardWriter(Path(folder), "train", shard_tokens, tokenizer.n_vocab)
        validation = ShardWriter(Path(folder), "val", shard_tokens, tokenizer.n_vocab)
        writers = [training] * training_files + [validation] * validation_files
        tokens_by_file = _tokenize(read_pieces(sys.stdin.buffer), tokenizer, writers)
        if validation_files == 0:
            validation.add(training.take_last(min(-(-training.tokens // 10), shard_tokens)))
        shards = []
        if training.tokens and validation.tokens:
            training.finish()
            validation.finish()
            shards = sorted(Path(folder).iterdir())
        for shard in shards:
            shard.replace(out / shard.name)
    return {
        "vocabulary": tokenizer.n_vocab,
        "training_tokens": training.tokens,
        "validation_tokens": validation.tokens,
        "shards": len(shards),
        "tokens_by_file": tokens_by_file[:training_files],
    }


def main(out: str, tokenizer: str, *numbers: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(json.dumps(prepare(Path(out).resolve(), load_tokenizer(Path(tokenizer)), *map(int, numbers))))
    except (InputError, OSError) as error:
        print("locogym: " + "".join(c if c.isprintable() else "?" for c in str(error)), file=sys.stderr)
        return 2
    except (KeyboardInterrupt, EOFError):
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
