"""The time and memory of converting tables and packed records into the cache, at two sizes."""

import json
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measure import CORPUS, locogym_run

MEGABYTES = (100, 1000)
RECORD_BYTES = 4000


def write(file: Path, megabytes: int) -> None:
    """Parquet has one row group, which is the hardest to stream."""
    import pyarrow.ipc
    import pyarrow.parquet

    text = CORPUS.read_text()
    starts = (i * 7919 % (len(text) - RECORD_BYTES) for i in range(megabytes * 10**6 // RECORD_BYTES))
    rows = [{"text": text[start : start + RECORD_BYTES], "source": start % 8} for start in starts]
    if file.suffix == ".zst":
        with pyarrow.CompressedOutputStream(file, "zstd") as stream:
            for row in rows:
                stream.write(json.dumps(row).encode() + b"\n")
        return
    table = pyarrow.Table.from_pylist(rows)
    if file.suffix == ".parquet":
        pyarrow.parquet.write_table(table, file, row_group_size=len(rows))
        return
    with pyarrow.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=1000)


def main() -> None:
    for name in ("text.parquet", "text.arrow", "text.jsonl.zst"):
        for megabytes in MEGABYTES:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["XDG_CACHE_HOME"] = folder
                file = Path(folder, name)
                # In another process, since a child's peak memory starts at its parent's.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(write, file, megabytes).result()
                first, again = (locogym_run(data=file, sharding="by-field", steps=2) for _ in range(2))
            print(
                f"{name}, {megabytes} MB of text: {first.seconds:.1f} s and {first.peak_megabytes:.0f} MB; "
                f"from the cache {again.seconds:.1f} s and {again.peak_megabytes:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
