"""Parquet and Arrow files as JSON Lines, a few rows at a time."""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any

import pyarrow
import pyarrow.ipc
import pyarrow.parquet

from ..errors import UsageError
from ..helper import first_line

_ROWS_AT_ONCE = 256
_TEXT_TYPES = (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view())
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def print_records(path: str, field_option: str, text: str, *others: str) -> None:
    """Of the column `text` and the `others`. `field_option` is how a message spells the choice of `text`."""
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    try:
        with pyarrow.OSFile(os.fsencode(path)) as file:
            for rows in _batches(file, _Columns(path, field_option, text, others)):
                sys.stdout.buffer.write("".join(encode(row) + "\n" for row in rows.to_pylist()).encode())
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UsageError(
            f"data file '{path}' is truncated or damaged, or is neither Parquet nor Arrow: "
            f"{first_line(error)}. Copy or download it again."
        ) from None


class _Columns:
    def __init__(self, path: str, field_option: str, text: str, others: tuple[str, ...]) -> None:
        self._path, self._field_option, self._text, self._others = path, field_option, text, others

    def among(self, schema: Any) -> list[str]:
        """A name such as meta.source may be a field of the column meta."""
        names = [name if name in schema.names else name.partition(".")[0] for name in self._others]
        for name in (self._text, *names):
            if schema.names.count(name) != 1:
                remedy = (
                    f"set {self._field_option}"
                    if name == self._text
                    else "name another, or try --sharding by-file"
                )
                raise UsageError(
                    f"data file '{self._path}' has no column '{name}'; {remedy}. "
                    f"Choose from: {', '.join(schema.names)}."
                )
        kind = schema.field(self._text).type
        if (kind.value_type if pyarrow.types.is_dictionary(kind) else kind) not in _TEXT_TYPES:
            raise UsageError(
                f"data file '{self._path}': column '{self._text}' is {kind}, not text; set "
                f"{self._field_option}. Give tokens as a .npy file."
            )
        return list(dict.fromkeys([self._text, *names]))


def _batches(file: Any, columns: _Columns) -> Iterator[Any]:
    head = file.read_at(min(file.size(), 6), 0)
    file.seek(0)
    if head.startswith(b"PAR"):
        # With a buffer, a row group is not read whole.
        table = pyarrow.parquet.ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        yield from table.iter_batches(
            _ROWS_AT_ONCE, columns=columns.among(table.schema_arrow), use_threads=False
        )
        return
    if head == b"ARROW1":
        reader = pyarrow.ipc.open_file(file)
        stored = map(reader.get_batch, range(reader.num_record_batches))
    else:
        # pyarrow takes a cut between two batches for the end.
        if file.read_at(len(_END_OF_STREAM), max(0, file.size() - len(_END_OF_STREAM))) != _END_OF_STREAM:
            raise ValueError("it has no end mark")
        file.seek(0)
        reader = stored = pyarrow.ipc.open_stream(file)
    names = columns.among(reader.schema)
    for batch in stored:
        chosen = batch.select(names)
        chosen.validate(full=True)
        for start in range(0, len(chosen), _ROWS_AT_ONCE):
            yield chosen.slice(start, _ROWS_AT_ONCE)
