"""The command behind `locogym data prepare`. It takes the request as JSON, prints a summary as JSON, and
exits 2 on bad input."""

import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import tiktoken

from . import InputError
from .documents import Piece, Source, is_json_lines, read_pieces, read_sources
from .shards import ShardWriter
from .tokenizer import cached_vocabulary, load_tokenizer

BATCH_CHARACTERS = 1 << 22
PROGRESS_SECONDS = 10


@dataclass(frozen=True)
class Request:
    files: str  # a table, for read_sources
    out: str
    tokenizer: str | None
    field: str | None
    shard_tokens: int


def _batches(files: Sequence[Source], field: str) -> Iterator[list[tuple[int, Piece]]]:
    """Each piece comes with the index of its file."""
    batch: list[tuple[int, Piece]] = []
    characters = 0
    for index, file in enumerate(files):
        for piece in read_pieces(file, field):
            batch.append((index, piece))
            characters += len(piece.text) + 1
            if characters >= BATCH_CHARACTERS:
                yield batch
                batch, characters = [], 0
    yield batch


def _tokenize(
    files: Sequence[Source], request: Request, tokenizer: tiktoken.Encoding, writer: ShardWriter
) -> list[int]:
    """Returns how many tokens each file gave."""

    def encode(piece: Piece) -> list[int]:
        return [tokenizer.eot_token] * piece.starts_document + tokenizer.encode_ordinary(piece.text)

    counts = [0] * len(files)
    reported = time.monotonic()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for batch in _batches(files, request.field or "text"):
            encoded = pool.map(encode, [piece for _, piece in batch])
            for (index, _), tokens in zip(batch, encoded, strict=True):
                writer.add(tokens)
                counts[index] += len(tokens)
            if time.monotonic() - reported > PROGRESS_SECONDS:
                reported = time.monotonic()
                print(f"  {writer.tokens:,} tokens", file=sys.stderr)
    return counts


def prepare(request: Request) -> dict[str, int | str | list[int]]:
    out = Path(request.out).resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out '{request.out}' is in use; name a new or empty folder")
    sources = read_sources(Path(request.files))
    files = [source for source in sources if source.split == "train"]
    held_out = [source for source in sources if source.split == "val"]
    if request.field is not None and not any(map(is_json_lines, sources)):
        raise InputError(f"--field {request.field} is for JSON Lines, and '{files[0].path}' is plain text")
    tokenizer = load_tokenizer(
        Path(request.tokenizer) if request.tokenizer is not None else cached_vocabulary()
    )
    out.mkdir(parents=True, exist_ok=True)
    # Hidden until all are written, so that an interrupted run leaves nothing that looks like a corpus.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as folder:
        training = ShardWriter(Path(folder), "train", request.shard_tokens, tokenizer.n_vocab)
        validation = ShardWriter(Path(folder), "val", request.shard_tokens, tokenizer.n_vocab)
        tokens_by_file = _tokenize(files, request, tokenizer, training)
        if held_out:
            _tokenize(held_out, request, tokenizer, validation)
        else:
            validation.add(training.take_last(min(-(-training.tokens // 10), request.shard_tokens)))
        if training.tokens == 0 or validation.tokens == 0:
            empty = (held_out if training.tokens and held_out else files)[0].path
            raise InputError(f"'{empty}' is empty; give files with text in them")
        training.finish()
        validation.finish()
        for shard in sorted(Path(folder).iterdir()):
            shard.replace(out / shard.name)
    return {
        "folder": request.out,
        "vocabulary": tokenizer.n_vocab,
        "training_tokens": training.tokens,
        "validation_tokens": validation.tokens,
        "shards": training.shards + validation.shards,
        "tokens_by_file": tokens_by_file,
    }


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(json.dumps(prepare(Request(**json.loads(sys.argv[1])))))
    except (InputError, OSError) as error:
        print("locogym: " + "".join(c if c.isprintable() else "?" for c in str(error)), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
