import gzip
import json
import struct

import numpy as np
import pytest
from data_files import assert_refused, show, write

# A vocabulary in GPT-2's form. Its bytes are ordered, and written as characters, printable ones first.
PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTES = PRINTABLE + [byte for byte in range(256) if byte not in PRINTABLE]
LETTERS = [chr(byte) for byte in PRINTABLE] + [chr(256 + i) for i in range(256 - len(PRINTABLE))]
MERGES = ["h e", "Ġ t", "Ġt he", "Ċ Ċ"]
HE, SPACE_THE, TWO_NEWLINES, START = 256, 258, 259, 260


def ids(text):
    return [BYTES.index(byte) for byte in text.encode()]


@pytest.fixture(autouse=True)
def vocabulary(gym):
    words = [*LETTERS, *(merge.replace(" ", "") for merge in MERGES), "<|endoftext|>"]
    files = {
        "vocab.json": json.dumps({word: i for i, word in enumerate(words)}),
        "merges.txt": "#version: 0.2\n" + "".join(merge + "\n" for merge in MERGES),
    }
    write(gym.folder / "bpe", files)


def prepare(*arguments):
    return ["data", "prepare", *arguments, "--out", "out", "--tokenizer", "bpe"]


def tokens_in(gym, pattern):
    tokens = []
    for file in sorted((gym.folder / "out").glob(pattern)):
        content = file.read_bytes()
        assert struct.unpack("<256i", content[:1024]) == (20240520, 1, len(content) // 2 - 512, *[0] * 253)
        tokens += np.frombuffer(content, "<u2", offset=1024).tolist()
    return tokens


def test_each_file_or_record_is_a_document(gym):
    files = {
        "a é.TXT": "he the é\r\n".encode("utf-16"),
        "b": gzip.compress('\ufeff{"body": "<|endoftext|>"}\r\n\r\n{"body": " the"}'.encode()),
        "c.txt": "held out",
        ".hidden": "x",
    }
    write(gym.folder / "texts", files)
    summary = gym.json(*prepare("texts", "--validation", "texts/c.txt", "--field", "body"))
    expected = [START, HE, SPACE_THE, *ids(" é\n"), START, *ids("<|endoftext|>"), START, SPACE_THE]
    assert tokens_in(gym, "train_*") == expected
    assert tokens_in(gym, "val_*") == [START, HE, *ids("ld out")]
    assert (summary["training_tokens"], summary["validation_tokens"], summary["shards"]) == (
        len(expected),
        8,
        2,
    )


def test_files_are_chosen_as_for_a_run(gym):
    record = '{"score": NaN, "id": ' + "9" * 5000 + ', "text": "a"}'
    files = {
        "train.jsonl": record,
        "eval.txt": "b",
        "test.txt": "c",
        "prepare.py": "d",
        "meta.pkl": b"\x80\0\1",
    }
    (write(gym.folder / "set", files) / "loop").symlink_to(".")
    told = gym(*prepare("set")).stderr
    assert (tokens_in(gym, "train_*"), tokens_in(gym, "val_*")) == ([START, *ids("a")], [START, *ids("b")])
    assert all(f"'set/{name}'" in told for name in [*files, "loop"])


def test_split_tail_takes_every_file_in_the_order_given_and_names_the_last(gym):
    write(gym.folder, {"val.txt": "a" * 9, "set/train.txt": "b" * 9})
    summary = gym.json(*prepare("val.txt", "set", "./val.txt", "--split", "tail"))
    assert tokens_in(gym, "train_*") == [START, *ids("a" * 9), START, *ids("b" * 7)]
    assert summary["files"]["validation"] == ["set/train.txt"]
    assert "'set/train.txt' alone" in summary["files"]["notes"][0]


@pytest.mark.parametrize(("shard_tokens", "held_out"), [(10**8, 40001), (30000, 30000)])
def test_a_long_text_is_tokenized_as_a_whole_and_trains(gym, shard_tokens, held_out):
    write(gym.folder, {"long.txt": "x the\n\n\n" * 100_000})
    gym(*prepare("long.txt", "--shard-tokens", shard_tokens))
    expected = [START, *[*ids("x"), SPACE_THE, TWO_NEWLINES, *ids("\n")] * 100_000]
    assert tokens_in(gym, "train_*") == expected[:-held_out]
    assert tokens_in(gym, "val_*") == expected[-held_out:]
    found = show(gym, "out")
    assert (found["vocabulary"], found["validation_tokens"]) == (261, held_out)
    assert gym.run(data="out")["status"] == "finished"


@pytest.mark.parametrize(
    ("files", "arguments", "phrases"),
    [
        ({}, [], ["no file at 'in'"]),
        ({"in": ""}, [], ["empty"]),
        ({"in": b"caf\xe9"}, [], ["'in'", "UTF-8"]),
        ({"in": '{"text": "a"}\n{"text"'}, [], ["line 2", "not valid JSON"]),
        ({"in": '{"body": "a"}'}, [], ["line 1", "--field", "body"]),
        ({"in": "text"}, ["--field", "body"], ["plain text"]),
        ({"in": gzip.compress(b"text")[:-4]}, [], ["cannot read 'in'"]),
        ({"in": "text", "bpe/merges.txt": "#\nx y\n"}, [], ["not in GPT-2's form"]),
        ({"in": "text", "out/mine.txt": "mine"}, [], ["in use"]),
        ({"in": "text"}, ["--shard-tokens", 0], ["--shard-tokens=0"]),
    ],
    ids=lambda value: str(value[0]) if isinstance(value, list) and value else "",
)
def test_bad_input_is_refused_and_leaves_no_shard(gym, files, arguments, phrases):
    write(gym.folder, files)
    assert_refused(gym, prepare("in", *arguments), *phrases)
    assert [f"out/{file.name}" for file in gym.folder.glob("out/*")] == [
        name for name in files if name.startswith("out/")
    ]


def test_the_default_vocabulary_is_checked_and_can_be_placed_by_hand(gym):
    write(gym.folder, {"in": "text"})
    command = ["data", "prepare", "in", "--out", "out"]
    assert_refused(gym, command, "offline", "vocab.json and merges.txt", gym.folder / "cache/locogym/gpt2")
    write(gym.folder, {"cache/locogym/gpt2/vocab.json": "{}"})
    assert_refused(gym, command, "should have 196139668be6")
