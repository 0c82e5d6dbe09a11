"""The command behind `locogym data prepare`. It takes the request as JSON, prints a summary as JSON, and
exits 2 on bad input."""

import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import tiktoken

from . import InputError
from .documents import Piece, find_files, is_json_lines, read_pieces
from .shards import ShardWriter
from .tokenizer import cached_vocabulary, load_tokenizer

BATCH_CHARACTERS = 1 << 22
PROGRESS_SECONDS = 10


@dataclass(frozen=True)
class Request:
    inputs: list[str]
    validation: list[str]
    out: str
    tokenizer: str | None
    format: str
    field: str | None
    shard_tokens: int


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


def _tokenize(
    files: Sequence[Path], request: Request, tokenizer: tiktoken.Encoding, writer: ShardWriter
) -> None:
    def encode(piece: Piece) -> list[int]:
        return [tokenizer.eot_token] * piece.starts_document + tokenizer.encode_ordinary(piece.text)

    reported = time.monotonic()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for batch in _batches(read_pieces(files, request.format, request.field or "text")):
            for tokens in pool.map(encode, batch):
                writer.add(tokens)
            if time.monotonic() - reported > PROGRESS_SECONDS:
                reported = time.monotonic()
                print(f"  {writer.tokens:,} tokens", file=sys.stderr)


def prepare(request: Request) -> dict[str, int | str]:
    out = Path(request.out).resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out '{request.out}' is in use; name a new or empty folder")
    held_out = find_files(request.validation)
    held_places = {file.resolve() for file in held_out}
    files = [file for file in find_files(request.inputs) if file.resolve() not in held_places]
    if not files:
        raise InputError("every input is also given to --validation; leave some for training")
    if request.field is not None and not any(
        is_json_lines(file, request.format) for file in files + held_out
    ):
        raise InputError(f"--field {request.field} is for JSON Lines, and '{files[0]}' is plain text")
    tokenizer = load_tokenizer(
        Path(request.tokenizer) if request.tokenizer is not None else cached_vocabulary()
    )
    out.mkdir(parents=True, exist_ok=True)
    # Hidden until all are written, so that an interrupted run leaves nothing that looks like a corpus.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as folder:
        training = ShardWriter(Path(folder), "train", request.shard_tokens, tokenizer.n_vocab)
        validation = ShardWriter(Path(folder), "val", request.shard_tokens, tokenizer.n_vocab)
        _tokenize(files, request, tokenizer, training)
        if held_out:
            _tokenize(held_out, request, tokenizer, validation)
        else:
            validation.add(training.take_last(min(-(-training.tokens // 10), request.shard_tokens)))
        if training.tokens == 0 or validation.tokens == 0:
            raise InputError(
                f"'{(held_out if training.tokens else files)[0]}' is empty; give files with text in them"
            )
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
