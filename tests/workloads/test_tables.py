"""Parquet, Arrow, zstd and xz give the run of the same records in plain JSON Lines."""

import io
import json
import lzma
import os
import re

import pyarrow
import pyarrow.ipc
import pyarrow.parquet
import pytest
from data_files import TEXT, account, assert_refused, hash_of_splits, left_out, sha256, show, write

import datasets

TEXTS = [*TEXT.splitlines(), "", "a\r\nb\rc", "\ufeff\0\u2028😀"] * 12
RECORDS = [{"id": i, "text": text, "meta": {"source": "bac"[i % 3]}} for i, text in enumerate(TEXTS)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()
JOINED = "".join(text + "\n" for text in TEXTS)
TABLE = pyarrow.Table.from_pylist(RECORDS)

datasets.disable_progress_bars()


def parquet(table=TABLE, **settings):
    file = io.BytesIO()
    pyarrow.parquet.write_table(table, file, row_group_size=300, **settings)
    return file.getvalue()


def arrow(new):
    file = io.BytesIO()
    with new(file, TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=300)
    return file.getvalue()


def zstd(content):
    return pyarrow.compress(content, "zstd", asbytes=True)


FILES = {
    "a.parquet": parquet(write_page_checksum=True),
    "parquet": parquet(TABLE.set_column(1, "text", TABLE["text"].dictionary_encode())),
    "a.feather": arrow(pyarrow.ipc.new_file),
    "a.arrow": arrow(pyarrow.ipc.new_stream),
    "a.jsonl.zst": zstd(LINES[:999]) + zstd(LINES[999:]),
    "a.jsonl.xz": lzma.compress(LINES),
    "windows.xz": lzma.compress(LINES.decode().replace("\n", "\r\n").encode("utf-16")),
}


@pytest.mark.parametrize("name", FILES)
def test_it_gives_the_run_of_plain_json_lines(gym, name):
    write(gym.folder, {name: FILES[name], "plain.jsonl": LINES})
    for sharding in ("iid", "by-field:name=meta.source"):
        run, plain = (gym.run(data=data, sharding=sharding) for data in (name, "plain.jsonl"))
        for key in ("data_hash", "weights_hash", "val_loss", "val_loss_by_domain"):
            assert run.get(key) == plain.get(key)
        assert (run["data_hash"] == sha256(JOINED)) == (sharding == "iid")


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "a.arrow", "a.jsonl.zst", "a.jsonl.xz"])
def test_a_truncated_file_is_refused_and_leaves_nothing_to_reuse(gym, name):
    write(gym.folder, {name: FILES[name][:-8]})
    assert_refused(gym, ["data", "show", name], f"'{name}'", "truncated", "again")
    assert not list(gym.folder.glob("cache/locogym/converted/*/content"))


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.xz"])
def test_a_changed_byte_fails_its_checksum(gym, name):
    content = bytearray(
        parquet(write_page_checksum=True, compression="none") if "parquet" in name else FILES[name]
    )
    content[content.find(b"clerk") if "parquet" in name else len(content) // 2] ^= 1
    write(gym.folder, {name: bytes(content)})
    assert_refused(gym, ["data", "show", name], f"'{name}'", "damaged")


def test_a_table_without_text_is_refused_with_the_column_or_the_row(gym):
    with_gap = pyarrow.table({"text": ["a", "b", None]})
    write(gym.folder, {"a.parquet": FILES["a.parquet"], "gap.parquet": parquet(with_gap), "none.parquet": ""})
    for data, phrases in {
        "a.parquet:field=body": ["no column 'body'", "id, text, meta"],
        "a.parquet:field=id": ["'id' is int64", "field=NAME"],
        "a.parquet:domain_field=meta": ["row 1", "as meta.source"],
        "gap.parquet": ["'gap.parquet', row 3", "null"],
        "none.parquet": ["'none.parquet'", "truncated"],
    }.items():
        assert_refused(gym, ["data", "show", data], *phrases)


def test_packed_text_is_read_as_it_would_be_unpacked(gym):
    text = b"{caf\xe9}\rx\n" * 100
    write(gym.folder, {"a.txt": text, "packed/a.txt.zst": zstd(text), "packed/b.xz": lzma.compress(b"")})
    assert show(gym, "packed")["data_hash"] == show(gym, "a.txt")["data_hash"]


def test_a_saved_dataset_gives_its_splits_and_not_what_map_has_left_there(gym):
    splits = {"train": RECORDS[:500], "validation": RECORDS[500:]}
    saved = datasets.DatasetDict({name: datasets.Dataset.from_list(rows) for name, rows in splits.items()})
    saved.save_to_disk(gym.folder / "set", num_shards={"train": 2, "validation": 1})
    datasets.load_from_disk(gym.folder / "set")["train"].map(lambda row: {"text": row["text"].upper()})
    found, _ = account(gym, "set")
    assert found["data_hash"] == hash_of_splits(
        *("".join(row["text"] + "\n" for row in rows) for rows in splits.values())
    )
    assert sum("/cache-" in path for path in left_out(found)) == 1
    assert show(gym, "set/validation")["data_hash"] == sha256("".join(text + "\n" for text in TEXTS[500:]))
    assert show(gym, "set:split=tail")["data_hash"] == sha256(JOINED)
    (gym.folder / "set/train/data-00001-of-00002.arrow").unlink()
    assert_refused(gym, ["data", "show", "set"], "data-00001-of-00002.arrow", "missing")


def test_it_is_converted_once_and_again_after_any_change(gym):
    file = write(gym.folder, {"a.jsonl.zst": zstd(b'{"text": "%s"}' % (b"a" * 99))}) / "a.jsonl.zst"
    cache = gym.folder / re.search(r"into '(.*)'", account(gym, file.name)[1])[1]
    assert "converting" not in account(gym, file.name)[1]
    before = file.stat()
    file.write_bytes(zstd(b'{"text": "%s"}' % (b"b" * 99)))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert show(gym, file.name)["data_hash"] == sha256("b" * 99 + "\n")
    (cache / "content").write_bytes(b"cut")
    assert "converting" in account(gym, file.name)[1]
    assert list(cache.parent.iterdir()) == [cache]


def test_domains_that_alternate_past_what_is_held_in_memory_come_together(gym):
    rows = [{"text": f"{i} " * 20_000, "source": i % 3} for i in range(160)]
    lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
    write(gym.folder, {"big.jsonl": lines, "big.zst": zstd(lines)})
    run, plain = (gym.run(data=data, sharding="by-field") for data in ("big.zst", "big.jsonl"))
    assert (run["weights_hash"], run["val_loss_by_domain"]) == (
        plain["weights_hash"],
        plain["val_loss_by_domain"],
    )
    (index,) = gym.folder.glob("cache/locogym/converted/*/index.json")
    assert len(json.loads(index.read_text())["stretches"]) > 3
