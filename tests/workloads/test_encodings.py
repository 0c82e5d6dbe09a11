"""Text reads the same in every encoding, and gzip is read whole or refused."""

import gzip
import hashlib
import random

import pytest
from data_files import TEXT, assert_refused, sha256, show, write

WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
MARK = "\ufeff"


def random_text(generator, alphabet):
    """Mostly ASCII, as text without a mark has to be."""
    lines = ("".join(generator.choices("abc de\t", k=generator.randint(20, 60))) for _ in range(5))
    return "".join(line + generator.choice(alphabet) + "\n" for line in lines)


def test_random_texts_read_as_they_were_written(gym):
    generator = random.Random(0)
    marked = [(MARK, encoding) for encoding in ["utf-8", *WIDE]]
    forms = [*marked, ("", "utf-8"), ("", "utf-16-le"), ("", "utf-16-be")]
    texts = [random_text(generator, "aé\u0a0d\u2000日\uffff😀\U0010ffff") for _ in range(200)]
    for number, text in enumerate(texts):
        mark, encoding = forms[number % len(forms)]
        saved = mark + text.replace("\n", generator.choice(["\n", "\r\n", "\r"]))
        write(gym.folder / "set", {f"{number:03}.txt": saved.encode(encoding)})
    assert show(gym, "set")["data_hash"] == sha256("".join(texts))


def test_single_byte_encodings_pass_unchanged_whatever_their_length(gym):
    generator = random.Random(1)
    contents = [random_text(generator, "éÿþØß").encode("latin-1") for _ in range(40)]
    assert {len(content) % 4 for content in contents} == {0, 1, 2, 3}
    write(gym.folder / "set", {f"{number:03}.txt": content for number, content in enumerate(contents)})
    assert show(gym, "set")["data_hash"] == hashlib.sha256(b"".join(contents)).hexdigest()


@pytest.mark.parametrize("encodings", [WIDE[:2], WIDE[2:], ["utf-16-le", "utf-16-le"]], ids=str)
def test_joined_files_lose_their_marks(gym, encodings):
    write(gym.folder, {"joined.txt": b"".join((MARK + TEXT).encode(encoding) for encoding in encodings)})
    assert show(gym, "joined.txt")["data_hash"] == sha256(TEXT * 2)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (f"{MARK}ab{MARK}c\ud800d".encode("utf-16-be", "surrogatepass"), "not valid UTF-16 at byte 10"),
        (f"{MARK}ab😀".encode("utf-16-le")[:-2], "not valid UTF-16 at byte 6"),
        (f"{MARK}abc".encode("utf-16-le")[:-1], "not valid UTF-16 at byte 6"),
        (f"{MARK}a".encode("utf-32-be") + b"\0\x11\0\0", "not valid UTF-32 at byte 8"),
        (f"{MARK}a\0".encode("utf-16-le"), "not text"),
        (random.Random(2).randbytes(4000), "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_text_is_refused_with_the_place(gym, content, phrase):
    write(gym.folder, {"bad.txt": content})
    assert_refused(gym, ["data", "show", "bad.txt"], "bad.txt", phrase)


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize("kept", [0.5, -8, -1])
def test_gzip_is_refused_wherever_it_is_cut(gym, repeats, kept):
    packed = gzip.compress(TEXT.encode() * repeats)
    write(gym.folder, {"cut.gz": packed[: kept if kept < 0 else int(kept * len(packed))]})
    assert_refused(gym, ["data", "show", "cut.gz"], "cut.gz", "truncated gzip", "again")


def test_gzip_with_a_changed_letter_is_refused(gym):
    write(gym.folder, {"bad.gz": gzip.compress(TEXT.encode(), 0).replace(b"Line 50", b"Lime 50")})
    assert_refused(gym, ["data", "show", "bad.gz"], "bad.gz", "damaged gzip")
