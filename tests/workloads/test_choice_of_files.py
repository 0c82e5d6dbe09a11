"""Which files train, validate or are left out, and what the user is told."""

import gzip
import io
import json
import os
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
from data_files import (
    TEXT,
    TOKENS,
    account,
    assert_refused,
    bare,
    cifar,
    hash_of_splits,
    hash_of_tokens,
    idx_files,
    left_out,
    npy,
    pictures,
    sha256,
    show,
    write,
)
from gym import SMALL_MODEL, mpirun, small_run

A, B, C = TEXT, "to be scored\n" * 20, "never to be seen\n" * 20


def records(text):
    return "".join(json.dumps({"text": line}) + "\n" for line in text.splitlines())


def archives():
    packed, zipped = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("raw.txt"))
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("raw.txt", C)
    return {"raw.tar.gz": packed.getvalue(), "train.zip": zipped.getvalue(), "model.bin": zipped.getvalue()}


STRAYS = archives() | {
    "prepare.py": "print('a script larger than the data')\n" * 300,
    "test.py": "assert True\n",
    "LICENCE": "Permission is granted\n",
    "SHA256SUMS.txt": "0123 train\n",
    "README.md": "# About\n",
    "Makefile": "all:\n",
    "dataset_info.json": json.dumps({"splits": ["train"]}, indent=1),
    "eval_results.json": '{"loss": 1}',
    "train_log.txt": "step 1\n",
    "train.txt.bak": C,
    "notes": "remember\n",
    "scratch.txt": C,
    "explore.ipynb": '{\n "cells": []\n}',
    "meta.pkl": pickle.dumps({"vocab_size": 65}),
    "counts.npy": npy(np.arange(9)),
    "plot.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "__pycache__/prepare.cpython-312.pyc": b"\xcb\r\r\n\0\0\0\0",
    "_SUCCESS": "",
    "cut.gz": gzip.compress(TEXT.encode())[:40],
}
CLEAN = {
    "text": {"train.txt": A, "val.txt": B, "test.txt": C},
    "records": {"train.jsonl": records(A), "eval.jsonl": records(B), "test.jsonl": records(C)},
    "tokens": {"train.bin": bare(TOKENS), "val.bin": bare(TOKENS[:99]), "test.bin": bare(TOKENS[99:])},
    "idx": idx_files(pictures(90), pictures(10, seed=1)),
    "cifar": {
        "data_batch_1.bin": cifar(*pictures(20, (3, 32, 32))),
        "test_batch.bin": cifar(*pictures(5, (3, 32, 32), seed=1)),
    },
}


@pytest.mark.parametrize("kind", CLEAN)
def test_strays_change_nothing_and_each_is_named(gym, kind):
    write(gym.folder / "clean", CLEAN[kind])
    folder = write(gym.folder / "set", CLEAN[kind] | STRAYS)
    (folder / "gone").symlink_to("nowhere")
    (folder / "nothing").mkdir()
    os.mkfifo(folder / "pipe")
    found, told = account(gym, "set")
    assert found["data_hash"] == show(gym, "clean")["data_hash"]
    unused = {*STRAYS, "gone", "nothing", "pipe", *(name for name in CLEAN[kind] if name.startswith("test."))}
    assert left_out(found) == {f"set/{name}" for name in unused}
    assert all(f"'set/{name}'" in told for name in [*unused, *CLEAN[kind]])


@pytest.mark.parametrize(
    "names",
    [
        ["train.txt", "heldout.txt", "testing.txt"],
        ["Training Set.TXT", "hold-out.txt", "TestData.txt"],
        ["train/the test of time.txt", "evaluation/a.txt", "test/a.txt"],
        ["wiki.train.raw", "wiki.valid.raw", "wiki.test.raw"],
        ["corpus.train", "corpus.dev", "corpus.test"],
        ["train-00000-of-00001-3f9a8c1b2e.txt", "validation-00000-of-00001-ab12cd34ef.txt", "test-0.txt"],
        ["train.txt", "val.txt", "lambada_test.txt"],
        ["train.txt", "test.txt", "other.txt"],
    ],
    ids=lambda names: names[1],
)
def test_splits_have_many_names(gym, names):
    write(gym.folder / "set", dict(zip(names, [A, B, C], strict=True)) | {"stuff.txt": C})
    assert show(gym, "set")["data_hash"] == hash_of_splits(A, B)


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"a.txt": A, "test.txt": B}, ""),
        ({"a.txt": A, "val.txt": B, "test.txt": C}, ""),
        ({"corpus.txt": A, "corpus_test.txt": B}, ""),
        ({"night train.txt": A[:99], "odyssey.txt": A[99:], "val.txt": B}, ""),
        ({"train.txt": A, "val.txt": C, "test.txt": C, "mine.txt": B}, ":validation=set/mine.txt"),
        ({"a.txt": A, "test.txt": C, "mine/a.txt": B, "mine/README": C}, ":validation=set/mine"),
        ({"a.txt": A, "b.txt": B, "b.txt.gz": gzip.compress(B.encode())}, ":validation=set/b.txt.gz"),
    ],
)
def test_what_is_held_out_is_not_trained_on(gym, files, options):
    write(gym.folder / "set", files)
    assert show(gym, "set" + options)["data_hash"] == hash_of_splits(A, B)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_nor_is_it_trained_on_through_a_link(gym, link):
    folder = write(gym.folder / "set", {"train/a.txt": A, "val.txt": B, "test.txt": C})
    link(folder / "val.txt", folder / "train/b.txt")
    link(folder / "test.txt", folder / "train/c.txt")
    assert show(gym, "set")["data_hash"] == hash_of_splits(A, B)
    assert_refused(gym, ["data", "show", "set/train/b.txt:validation=set/val.txt"], "both training and")


@pytest.mark.parametrize(
    ("files", "phrases"),
    [
        ({"val.txt": B, "test.txt": C}, ["val.txt", "test.txt", "split=tail"]),
        ({"val.bin": bare(TOKENS), "test.bin": bare(TOKENS)}, ["val.bin", "test.bin", "split=tail"]),
        ({"train.txt": A, "val.txt": ""}, ["val.txt", "empty"]),
        ({"train.txt": A, "val.parquet": b"PAR1\x15\0"}, ["val.parquet", "Parquet"]),
        ({"data.parquet": b"PAR1\x15" + bytes(99), "README": A, "get.sh": "wget"}, ["Parquet"]),
        ({"train.bin": "version https://git-lfs.github.com", "val.bin": bare(TOKENS)}, ["git lfs pull"]),
        ({"a.txt": A, "b.txt": b"ab\0cd\1"}, ["b.txt", "not text"]),
    ],
)
def test_data_that_is_missing_or_unusable_is_refused(gym, files, phrases):
    write(gym.folder / "set", files)
    assert_refused(gym, ["data", "show", "set"], *phrases)


@pytest.mark.parametrize("name", ["val", "train_2.txt"])
def test_a_broken_link_to_a_split_is_refused(gym, name):
    (write(gym.folder / "set", {"train_1.txt": A, "test.txt": C}) / name).symlink_to("nowhere")
    assert_refused(gym, ["data", "show", "set"], f"'set/{name}' is a broken link")


@pytest.mark.parametrize("space", [" ", "_"])
def test_titles_name_no_split(gym, space):
    titles = ["moby dick", "night train", "notes", "the test of time", "ulysses"]
    books = {title.replace(" ", space) + ".txt": f"{title}\n" * 50 for title in titles}
    write(
        gym.folder / "set", books | {name: STRAYS[name] for name in ["LICENCE", "SHA256SUMS.txt", "test.py"]}
    )
    found, told = account(gym, "set")
    assert found["data_hash"] == sha256("".join(books.values()))
    assert "time.txt' is trained on" in told and "validation=PATH" in told


def test_source_code_can_be_the_corpus(gym):
    files = {"LICENSE": B, "a.json": "{\n}\n", "src/eval.py": A, "src/train.py": A, "test/test_a.py": C}
    write(gym.folder / "set", files | {"src/__pycache__/a.pyc": b"\0\1\2"})
    assert show(gym, "set")["data_hash"] == sha256("".join(files.values()))
    write(gym.folder / "split", {"train/test_a.py": A, "val/b.py": B, "prepare.py": C})
    assert show(gym, "split")["data_hash"] == hash_of_splits(A, B)


def test_links_to_folders_are_followed_once(gym):
    write(gym.folder, {"far/a.txt": A, "set/val/b.txt": B, "outside.txt": C})
    links = {"train": "../far", "training": "../far", "up": "..", "val/again": ".", "valid": "val"}
    for name, target in links.items():
        (gym.folder / "set" / name).symlink_to(target)
    found = show(gym, "set")
    assert found["data_hash"] == hash_of_splits(A, B)
    assert {"set/training", "set/up", "set/val/again", "set/valid/b.txt"} <= left_out(found)
    assert "set/up" in left_out(show(gym, "set/*"))


def test_split_tail_reads_every_file_and_is_recorded_only_if_given(gym):
    files = {"info.json": "{\n}\n", "prepare.py": "pass\n", "test.txt": C, "train.txt": A, "val.txt": B}
    (write(gym.folder / "set", files) / "link").symlink_to(write(gym.folder / "far", {"a": A}))
    found, told = account(gym, "set:split=tail")
    assert found["data_hash"] == sha256("".join(files.values()))
    assert "leaves out 'set/link'" in told and "'set/info.json' is not JSON Lines" in told
    assert found["data"]["options"]["split"] == "tail"
    assert "split" not in show(gym, "set")["data"]["options"]
    assert "tail" in gym("list", "files").stdout


@pytest.mark.parametrize("encode", [lambda size: "x" * size, lambda size: npy(TOKENS[:size])])
@pytest.mark.parametrize(
    ("last", "trained", "scored"), [(110, "abcd", "d"), (100, "abc", "d"), (98, "abc", "cd")]
)
def test_the_files_of_the_last_tenth_are_named(gym, encode, last, trained, scored):
    write(gym.folder / "set", {name: encode(300) for name in "abc"} | {"d": encode(last)})
    found, told = account(gym, "set")
    assert found["files"]["training"] == [f"set/{name}" for name in trained]
    assert found["files"]["validation"] == [f"set/{name}" for name in scored]
    assert "'set/d' alone" in told and "validation=PATH" in told


def test_a_run_tells_of_its_files_once(gym):
    write(gym.folder, {"set/a.txt": A, "set/b.txt": A})
    for how in [{}, {"launcher": mpirun(2)}]:
        told = gym(*small_run(data="set/a.txt"), **how).stderr
        assert told.count("trains on 'set/a.txt'") == told.count("the last tenth, in 'set/a.txt'") == 1
        assert "alone" not in told
    told = gym(*small_run(data="set", model=f"{SMALL_MODEL},documents=4")).stderr
    assert "each of 4 equal documents" in told and "alone" not in told


def test_more_files_than_a_process_can_map_are_read_and_told_in_brief(gym):
    tokens = np.arange(140_000) % 251
    header = npy(tokens[:2].astype("u1"))[:-2]
    folder = write(gym.folder / "set", {f"logs/{i:03}.log": "x" for i in range(200)})
    for i, pair in enumerate(tokens.astype("u1").reshape(-1, 2)):
        (folder / f"{i:05}.npy").write_bytes(header + pair.tobytes())
    result = gym("data", "show", "set")
    assert hash_of_tokens(tokens) in result.stdout and len(result.stderr) < 1000
    assert "'set/00000.npy' to 'set/62999.npy' (63000 files)" in result.stderr
    assert "'set/logs/000.log' to 'set/logs/199.log' (200 files)" in result.stderr
    assert (result.stdout.count(".npy\n"), result.stdout.count(".log: ")) == (70_000, 200)


def test_unnamed_tokens_in_the_training_files_format_train_too(gym):
    parts = {"more.bin": bare(TOKENS[:1000]), "train.bin": bare(TOKENS[1000:]), "val.bin": bare(TOKENS[:99])}
    write(gym.folder / "parts", parts)
    write(gym.folder / "whole", {"train.bin": bare(TOKENS), "val.bin": bare(TOKENS[:99])})
    assert show(gym, "parts")["data_hash"] == show(gym, "whole")["data_hash"]


@pytest.mark.parametrize(
    "files",
    [
        {"train.en": A[:99], "train.pl": A[99:], "val.en": B[:99], "val.pl": B[99:]},
        {"train.log": A, "val.log": B, "notes.txt": "remember\n"},
        {"train.txt": A, "val.txt": B, "train.log": "step 1\n", "val.log": "step 1\n"},
    ],
)
def test_splits_may_have_the_extension_of_a_script_or_log(gym, files):
    write(gym.folder / "set", files)
    assert show(gym, "set")["data_hash"] == hash_of_splits(A, B)
