import gzip
import hashlib
import json
import os
import struct

import numpy as np
import pytest
from data_files import TEXT, TOKENS, assert_refused, bare, npy, shard, show, write
from gym import small_run


def test_the_same_tokens_give_the_same_run_in_every_format(gym):
    training, validation = TOKENS[:2700], TOKENS[2700:]
    write(
        gym.folder,
        {
            "tokens.BIN": bare(TOKENS),
            "tokens.shard": shard(TOKENS),
            "wide.bin.gz": gzip.compress(shard(TOKENS, 20240801, 7, "<u4")),
            "wide.bin": bare(TOKENS, "<u4"),
            "tokens.npy": npy(TOKENS.astype("i8")),
            "rows.npy": npy(TOKENS.astype("u2").reshape(-1, 30)),
            "parts/x_1.bin": shard(TOKENS[:1001]),
            "parts/x_2.bin": shard(TOKENS[1001:1003]),
            "parts/x_3.npy": npy(TOKENS[1003:].astype("i4")),
            "nano/train.bin": bare(training),
            "nano/val.bin": bare(validation),
            "nano/input.txt": TEXT,
            "nano/meta.pkl": b"\x80\x04\0",
            "llmc/x_val_000000.bin": shard(validation),
            "llmc/x_train_000001.bin": shard(training[:777]),
            "llmc/x_train_000002.bin": shard(training[777:]),
        },
    )
    streams = [
        "tokens.BIN",
        "tokens.shard",
        "wide.bin.gz",
        "wide.bin:format=uint32",
        "tokens.npy",
        "rows.npy",
        "parts/x_*",
    ]
    whole = [gym.run(data=data, epochs=1, steps=None, batch=8) for data in streams]
    split = [gym.run(data=data, epochs=1, steps=None, batch=8) for data in ["nano", "llmc"]]
    assert len({(run["weights_hash"], run["val_loss"]) for run in whole + split}) == 1
    assert {run["data_hash"] for run in whole} == {
        hashlib.sha256(b"3000\n" + bare(TOKENS, "<u4")).hexdigest()
    }
    assert split[0]["data_hash"] == split[1]["data_hash"]


def test_bytes_as_tokens_train_as_their_text_does(gym):
    write(gym.folder, {"text.txt": TEXT, "text.bin": bare(list(TEXT.encode()))})
    assert gym.run(data="text.bin:vocabulary=256")["weights_hash"] == gym.run(data="text.txt")["weights_hash"]


@pytest.mark.parametrize(
    ("first", "vocabulary"), [(299, 300), (0x8B1F, 0x8B20), (50100, 50257), (50257, 50258)]
)
def test_the_vocabulary_comes_from_the_tokens(gym, first, vocabulary):
    write(gym.folder, {"tokens.bin": bare([first, *TOKENS])})
    assert show(gym, "tokens.bin")["data"]["options"]["vocabulary"] == vocabulary


BAD_FILES = {
    "short.bin": (shard(TOKENS)[:-10], ["truncated", 3000, "byte 7014", 2995]),
    "long.bin": (shard(TOKENS) + b"\0", ["too long", 3000]),
    "header.bin": (shard(TOKENS)[:100], ["truncated", "byte 100", 1024]),
    "magic.bin": (shard(TOKENS, magic=12345), ["magic number 12345", "byte 0", 20240520]),
    "version.bin": (shard(TOKENS, version=2), ["version 2", "byte 4"]),
    "odd.bin": (bare(TOKENS)[:-1], ["truncated", "byte 5999"]),
    "wide.bin": (bare(TOKENS, "<u4"), ["format=uint32"]),
    "empty.bin": (b"", ["byte 0"]),
    "short.npy": (npy(TOKENS)[:-8], ["truncated", 3000, 2999]),
    "magic.npy": (bare(TOKENS), ["magic number"]),
    "float.npy": (npy(TOKENS.astype("f4")), ["<f4", "integers"]),
    "swapped.npy": (npy(TOKENS.astype(">i4")), [">i4", "little-endian"]),
    "cube.npy": (npy(TOKENS.reshape(10, 10, 30)), ["3 axes"]),
    "columns.npy": (npy(TOKENS.reshape(30, 100).T), ["column by column"]),
    "negative.npy": (npy(np.append(TOKENS, -100).astype("i2")), ["token -100", "position 3000"]),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_with_its_position_and_limit(gym, name):
    content, phrases = BAD_FILES[name]
    write(gym.folder, {name: content})
    assert_refused(gym, ["data", "show", name], name, *phrases)


def test_a_token_beyond_the_vocabulary_is_refused_before_training(gym):
    write(gym.folder / "set", {"a.bin": shard(TOKENS % 65), "b.bin": shard([1, 2, 65, 3])})
    assert_refused(
        gym, small_run(data="set:vocabulary=65"), "b.bin", "token 65", "position 2", "vocabulary of 65"
    )
    assert not gym.database.exists()


def test_too_few_tokens_are_refused(gym):
    write(
        gym.folder,
        {"ten.bin": bare(range(10)), "set/train.bin": bare(TOKENS), "set/val.bin": bare(range(24))},
    )
    assert_refused(gym, small_run(data="ten.bin"), "ten.bin", "10 tokens", "context of 24")
    assert_refused(gym, small_run(data="set"), "24 tokens for validation", "needs 25")


def test_a_bare_file_among_shards_is_a_damaged_shard(gym):
    write(gym.folder / "set", {"a.bin": shard(TOKENS), "b.bin": bare(TOKENS)})
    assert_refused(gym, ["data", "show", "set"], "b.bin", "magic number")


def test_a_token_that_the_sample_missed_still_stops_the_run(gym):
    tokens = np.ones(2**24 + 1, "<u2")
    tokens[9000:60000] = 999  # between the first two sampled blocks
    write(gym.folder, {"long.bin": bare(tokens)})
    run = gym.run(data="long.bin", batch=256, status=1)
    assert run["status"] == "failed"
    assert "'long.bin' has the token 999 at position" in run["message"]
    assert "vocabulary of 256" in run["message"]


def test_ten_gigabytes_of_tokens_are_not_read_into_memory(gym):
    def peak_megabytes(size):
        with (gym.folder / "huge.bin").open("wb") as file:
            file.write(bare(TOKENS))
            file.seek(size - 2)  # a hole, which takes no disk
            file.write(struct.pack("<H", 400))
        with gym.start(*small_run(data="huge.bin"), "--json") as process:
            run = json.loads(process.stdout.read())
            usage = os.wait4(process.pid, 0)[2]
        assert run["status"] == "finished"
        return usage.ru_maxrss / 1000, run

    (small, _), (huge, run) = peak_megabytes(10**4), peak_megabytes(10**10)
    assert huge - small < 100
    assert run["config"]["data"]["options"]["vocabulary"] == 512
