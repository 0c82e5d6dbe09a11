import gzip
import json
import os
import re
import struct

import numpy as np
import pytest
import tokenizers
from data_files import assert_refused, show, write
from gym import CORPUS
from stopping import wait_until

# A vocabulary in GPT-2's form. Its bytes are ordered, and written as characters, printable ones first.
PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTES = PRINTABLE + [byte for byte in range(256) if byte not in PRINTABLE]
LETTERS = [chr(byte) for byte in PRINTABLE] + [chr(256 + i) for i in range(256 - len(PRINTABLE))]
MERGES = ["h e", "Ġ t", "Ġt he", "Ċ Ċ"]
HE, SPACE_THE, TWO_NEWLINES, START = 256, 258, 259, 260


def ids(text):
    return [BYTES.index(byte) for byte in text.encode()]


def ids_with_merged_newlines(text):
    """A run of white space is one word but for its last character, so only the others can merge."""
    tokens = []
    for word in re.findall(r"\s+(?!\S)|.", text.replace("\r\n", "\n").replace("\r", "\n"), re.DOTALL):
        for part in re.findall(r"\n\n|.", word, re.DOTALL):
            tokens += [TWO_NEWLINES] if part == "\n\n" else ids(part)
    return tokens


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


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_no_character_or_line_end_is_split_between_blocks(gym, mark, encoding):
    """The bytes of some pairs of these characters are those of a blank, a newline or a mark."""
    parts = ["a", " ", "\r\n", "x\rx", "😀", "\ufeff", "\u2000\u0a00\u4e00\u0a20", "\uff01\u00fe\ufe01\u00ff"]
    text = "a" + "".join(np.random.default_rng(0).choice(parts, 300_000))
    write(gym.folder, {"in": (mark + text).encode(encoding), "val": "b"})
    gym(*prepare("in", "--validation", "val"))
    assert tokens_in(gym, "train_*") == [START, *ids_with_merged_newlines(text)]


@pytest.mark.parametrize("family", ["sentencepiece", "llama3", "wordpiece"])
def test_any_tokenizer_gives_a_long_text_the_tokens_that_it_gets_whole(gym, family):
    """The first marks the start of a text and merges across blanks; the second joins newlines to stops."""
    text = CORPUS.read_text()[:600_000]
    models, cutters = tokenizers.models, tokenizers.pre_tokenizers
    made = tokenizers.Tokenizer(models.WordPiece(unk_token="<s>") if family == "wordpiece" else models.BPE())
    if family == "sentencepiece":
        made.normalizer = tokenizers.normalizers.Prepend(" ")
    elif family == "llama3":
        made.pre_tokenizer = cutters.Split(tokenizers.Regex(r"\W?\w+| ?[^\s\w]+\n*|\s*\n+|\s+"), "isolated")
    else:
        made.pre_tokenizer = cutters.Whitespace()
    trainer = (
        tokenizers.trainers.WordPieceTrainer if family == "wordpiece" else tokenizers.trainers.BpeTrainer
    )
    pages = [text[start : start + 500] for start in range(0, 50_000, 500)]
    made.train_from_iterator(pages, trainer(vocab_size=600, special_tokens=["<s>"], show_progress=False))
    made.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    expected = made.encode(text).ids
    made.enable_truncation(10)
    made.save(str(gym.folder / "mine.json"))
    write(gym.folder, {"in": text})

    gym("data", "prepare", "in", "--out", "out", "--tokenizer", "mine.json")
    assert tokens_in(gym, "train_*") + tokens_in(gym, "val_*") == expected
    direct, prepared = gym.run(data="in:tokenizer=mine.json"), gym.run(data="out:tokenizer=mine.json")
    assert (direct["weights_hash"], direct["val_loss"]) == (prepared["weights_hash"], prepared["val_loss"])


def test_records_of_any_length_keep_their_text_and_their_line_numbers(gym):
    texts = ["a b" * 200_000, "", "c\ud800d", *["a b"] * 30_000]
    lines = "".join(json.dumps({"text": text}) + "\r\n" for text in texts)
    write(gym.folder, {"in": lines, "bad": lines + "[]", "val": "b"})
    assert_refused(gym, prepare("bad"), f"line {len(texts) + 1} ", "--format text")
    gym(*prepare("in", "--validation", "val"))
    expected = [token for text in texts for token in [START, *ids(text.replace("\ud800", "\ufffd"))]]
    assert tokens_in(gym, "train_*") == expected


def test_a_pipe_is_tokenized_as_it_comes_and_a_kill_leaves_nothing(gym):
    os.mkfifo(gym.folder / "in")
    with (
        gym.start(*prepare("in", "--shard-tokens", 10**6)) as process,
        (gym.folder / "in").open("wb") as pipe,
    ):
        pipe.write(gzip.compress(b'{"text": "%s"}\n' % (b"a b" * 1000) * 3000, 0))
        assert wait_until(lambda: list(gym.folder.glob("out/.partial-*/train_*")))
        process.kill()
        assert wait_until(lambda: not list((gym.folder / "out").iterdir()))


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
        ({"in": "text " * 10**6, "bpe/merges.txt": "#\nx y\n"}, [], ["GPT-2's form", "no shards"]),
        ({"in": "text " * 10**5 + "\0"}, [], ["not text", "'in'", "and 500001"]),
        ({"in": "text", "val": ""}, ["--validation", "val"], ["'val' is empty"]),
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
