import gzip
import hashlib
import json

import pytest
from data_files import TEXT, assert_refused, sha256, show, write
from gym import CORPUS

LINES = TEXT.splitlines()
RECORDS = "".join(json.dumps({"id": 1, "text": line}, ensure_ascii=False) + "\n" for line in LINES)


def windows(text):
    return text.replace("\n", "\r\n")


SAME_TEXT = {
    "clean.txt": TEXT,
    "Mes données (1).TXT": windows(TEXT).encode("utf-8-sig"),
    "wide.txt": windows(TEXT).encode("utf-16"),
    "packed without an extension": gzip.compress(TEXT[:500].encode()) + gzip.compress(TEXT[500:].encode()),
    "text.bin": TEXT,
    "records.jsonl": RECORDS.rstrip(),
    "escaped.txt": "".join(json.dumps({"text": line}) + "\n" for line in LINES),
    "RECORDS.JSONL.GZ": gzip.compress(windows("\n" + RECORDS.replace("\n", "\n \n")).encode("utf-16")),
}


@pytest.mark.parametrize("name", SAME_TEXT)
def test_text_is_the_same_however_it_was_saved(gym, name):
    write(gym.folder, {name: SAME_TEXT[name]})
    found = show(gym, name)
    size = len(TEXT.encode())
    assert (found["data_hash"], found["vocabulary"]) == (sha256(TEXT), 256)
    assert (found["training_tokens"], found["validation_tokens"]) == (size * 9 // 10, size - size * 9 // 10)


def test_a_folder_or_glob_is_its_files_in_order(gym):
    parts = {
        "a test.txt": TEXT[:100],
        "b/train.txt": TEXT[100:900],
        "c.txt.gz": gzip.compress(TEXT[900:].encode()),
    }
    copies = {".hidden": "x", ".git/x": "x", "a test.txt.gz": gzip.compress(TEXT[:100].encode())}
    write(gym.folder / "texts", parts | copies)
    gym.environment["HOME"] = str(gym.folder)
    assert show(gym, "texts")["data_hash"] == show(gym, "~/texts/*")["data_hash"] == sha256(TEXT)


def test_files_named_for_their_splits_are_held_out(gym):
    write(
        gym.folder / "wiki",
        {"wiki.train.raw": "a" * 500, "wiki.valid.raw": "b" * 70, "wiki.test.raw": "c" * 90, "README": "x"},
    )
    named = show(gym, "wiki")
    assert (named["training_tokens"], named["validation_tokens"]) == (500, 70)
    chosen = show(gym, "wiki:validation=wiki/wiki.test.raw")
    assert (chosen["training_tokens"], chosen["validation_tokens"]) == (500, 90)
    assert named["data_hash"] != chosen["data_hash"]


def test_a_validation_file_is_never_trained_on(gym):
    write(gym.folder / "texts", {"a": "a" * 500, "b": "b" * 70})
    found = show(gym, "texts:validation=./texts/b")
    assert (found["training_tokens"], found["validation_tokens"]) == (500, 70)
    assert_refused(gym, ["data", "show", "texts/a:validation=texts/a"], "both training and validation")


def test_field_and_format_choose_how_records_are_read(gym):
    records = RECORDS.replace('"text"', '"content"')
    write(gym.folder, {"code.jsonl": records})
    assert show(gym, "code.jsonl:field=content")["data_hash"] == sha256(TEXT)
    assert show(gym, "code.jsonl:format=text")["data_hash"] == sha256(records)


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt"])
@pytest.mark.parametrize("count", [1, 3])
def test_json_lines_are_read_as_python_writes_them(gym, name, count):
    text = 'NaN, -Infinity: 1e999 "NaN" \\ud800 \ufffd 😀 \\'
    odd = [float("nan"), float("inf"), {"a": -float("inf")}, 10**400, "\ud83d", "\udc00\ud83d😀"]
    write(gym.folder, {name: (json.dumps({"odd": odd, "text": text, "last": float("nan")}) + "\n") * count})
    assert show(gym, name)["data_hash"] == sha256((text + "\n") * count)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("names", [["a.json"], ["a.json", "b.json"], ["train.json", "val.json"]])
def test_json_arrays_are_refused_however_many(gym, indent, names):
    write(gym.folder / "set", dict.fromkeys(names, json.dumps([{"text": TEXT}], indent=indent)))
    assert_refused(gym, ["data", "show", "set"], names[0], "line 1", "format=text")


@pytest.mark.parametrize(
    ("content", "options", "phrases"),
    [
        ('{"content": "a"}\n', "", ["line 1", "no field 'text'", "content"]),
        ('{"text": "a"}\n\n{"text": null}\n', "", ["line 3", "null"]),
        ('{"text": "a"}\n{"text": "b', "", ["line 2", "not valid JSON"]),
        ('{"text": "a"},\n{"text": "b"},\n', "", ["line 1", "not valid JSON"]),
        ('{"text": "a"}\n{"text": "b", "c": NaNs}', "", ["line 2", "not valid JSON"]),
        ('{"text": NaN}', "", ["number, not text"]),
        ('{"text": "a\\ud800"}', "", ["lone surrogate", "line 1"]),
        (gzip.compress(TEXT.encode())[:-30], "", ["truncated gzip"]),
        (gzip.compress(TEXT.encode())[:-8] + bytes(8), "", ["damaged gzip"]),
        (b"PK\3\4\0\0", "", ["zip archive"]),
        (b"abc\0def\1", "", ["not text", "byte 3"]),
        ("", "", ["empty"]),
        (TEXT, ":field=text", ["plain text"]),
        (TEXT, ":vocabulary=300", ["no option 'vocabulary'"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_text_is_refused_with_its_cause(gym, content, options, phrases):
    write(gym.folder, {"bad.dat": content})
    assert_refused(gym, ["data", "show", "bad.dat" + options], *phrases, *([] if options else ["bad.dat"]))


def test_a_missing_file_is_refused(gym):
    write(gym.folder, {"input.txt": TEXT})
    assert_refused(gym, ["data", "show", "inptu.txt"], "does not exist", "input.txt")
    assert_refused(gym, ["data", "show", "*.bin"], "no file matches")


def test_permuting_the_vocabulary_changes_the_run_but_not_the_hash(gym):
    runs = [
        gym.run(data=data)
        for data in ["corpus", "corpus:permute_vocabulary=0", "corpus:permute_vocabulary=1"]
    ]
    assert len({run["weights_hash"] for run in runs}) == 3
    assert {run["data_hash"] for run in runs} == {hashlib.sha256(CORPUS.read_bytes()).hexdigest()}
    assert gym.run(data=f"{CORPUS}:permute_vocabulary=1")["weights_hash"] == runs[2]["weights_hash"]
    assert_refused(gym, ["data", "show", "corpus:permute_vocabulary=0.5"], "whole number")
