"""Files of tokens without a header."""

import numpy as np
import pytest
from data_files import TEXT, account, assert_refused, bare, hash_of_tokens, npy, shard, show, write


def zipf(vocabulary, count=20_000):
    weights = 1 / np.arange(1, vocabulary + 1)
    return np.random.default_rng(0).choice(vocabulary, count, p=weights / weights.sum())


def uniform(vocabulary, count=20_000):
    return np.random.default_rng(0).integers(0, vocabulary, count)


def padded_rows(tokens, padding):
    return np.where(np.arange(len(tokens)) % 64 < 9, tokens, padding)


LETTERS = np.unique(list(TEXT.encode()), return_inverse=True)[1]
BYTES = {
    "letters": LETTERS,
    "short": LETTERS[:120],
    "odd length": uniform(256, 5001),
    "bytes": zipf(256),
    "four": uniform(4),
    "counting": np.arange(4000) % 256,
    "marked rows": np.where(np.arange(20_000) % 32, zipf(255), 255),
    "after padding": np.append(np.zeros(300_000, int), LETTERS),
}
PAIRS = BYTES | {
    "gpt2": zipf(50257),
    "uniform gpt2": uniform(50257),
    "short gpt2": uniform(50257, 100),
    "uniform 64000": uniform(64000),
    "rows": padded_rows(zipf(50257), 0),
    "rows ended": padded_rows(zipf(50257), 50256),
    "rows of letters": np.where(np.arange(len(LETTERS)) % 32, LETTERS, 256),
}
WIDE = {name: PAIRS[name] for name in ["short", "four", "after padding", "gpt2", "rows"]}
WIDE |= {"llama": zipf(128256), "uniform million": uniform(10**6)}


def cases(tokens_by_name, dtype):
    return [pytest.param(tokens, dtype, id=f"{dtype} {name}") for name, tokens in tokens_by_name.items()]


@pytest.mark.parametrize("name", PAIRS)
def test_uint16_needs_no_option(gym, name):
    write(gym.folder, {"a.bin": bare(PAIRS[name])})
    assert show(gym, "a.bin")["data_hash"] == hash_of_tokens(PAIRS[name])


@pytest.mark.parametrize(
    ("tokens", "dtype"), cases(BYTES, "uint8") + cases(WIDE, "int32") + cases(WIDE, "int64")
)
def test_another_width_is_refused_with_the_format_that_reads_it(gym, tokens, dtype):
    write(gym.folder, {"a.bin": bare(tokens, dtype)})
    assert_refused(gym, ["data", "show", "a.bin"], "a.bin", f"format={dtype}")
    found, told = account(gym, f"a.bin:format={dtype}")
    assert found["data_hash"] == hash_of_tokens(tokens) and "warning" not in told


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint32", "uint64"])
def test_the_other_types_are_read_whatever_the_files_are_called(gym, dtype):
    write(
        gym.folder / "set",
        {"a.dat": bare(LETTERS[:999], dtype), "b.dat": bare(LETTERS[999:], dtype), "c": TEXT},
    )
    assert show(gym, f"set:format={dtype}")["data_hash"] == hash_of_tokens(LETTERS)


@pytest.mark.parametrize(
    ("content", "options", "phrase"),
    [
        (bare(zipf(50257), "f4"), "", "floating-point"),
        (bare(LETTERS, "f8"), "", "floating-point"),
        (bare(zipf(2000), "f2"), "", "16-bit floats"),
        (bare(LETTERS, ">u2"), "", "big-endian"),
        (bare(zipf(50257), ">u2"), "", "big-endian"),
        (bare(zipf(50257), ">i4"), "", "big-endian"),
        (bare(uniform(256, 200), "u1"), "", "too few tokens to tell"),
        (bare(zipf(50257), "i8"), ":format=uint32", "format=int64"),
        (bare(zipf(50257), "i8"), ":format=uint16", "format=int64"),
        (bare(zipf(50257), "i4"), ":format=int64", "format=int32"),
        (bare(LETTERS), ":format=int32", "format=uint16"),
        (bare(LETTERS), ":format=uint8", "format=uint16"),
        (bare([*LETTERS, -100], "i4"), ":format=int32", "token -100"),
        (npy(LETTERS.astype("u2")), ":format=uint16", "has one"),
        (shard(LETTERS), ":format=uint16", "has one"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_misreading_is_refused(gym, content, options, phrase):
    write(gym.folder, {"a.bin": content})
    assert_refused(gym, ["data", "show", "a.bin" + options], "a.bin", phrase)


def test_uint16_can_be_insisted_on_with_a_warning(gym):
    tokens = np.stack([LETTERS, 0 * LETTERS], axis=1).ravel()
    write(gym.folder, {"a.bin": bare(tokens)})
    found, told = account(gym, "a.bin:format=uint16")
    assert found["data_hash"] == hash_of_tokens(tokens) and "warning" in told and "format=int32" in told


def test_a_short_file_follows_the_others_unless_it_is_evidently_wider(gym):
    write(gym.folder / "set", {"train.bin": bare(uniform(50257)), "val.bin": bare(uniform(50257, 12))})
    assert show(gym, "set")["validation_tokens"] == 12
    write(gym.folder / "set", {"val.bin": bare([20000, 30000, 40000])})  # no byte is a control character
    assert show(gym, "set")["validation_tokens"] == 3
    write(gym.folder / "set", {"val.bin": bare(uniform(50257, 12), "i4")})
    assert_refused(gym, ["data", "show", "set"], "val.bin", "format=int32")
