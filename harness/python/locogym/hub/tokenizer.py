"""Any Hugging Face tokenizer, from its folder or its tokenizer.json."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tokenizers

from ..errors import UsageError
from ..helper import first_line

_END_OF_TEXT = "<|endoftext|>"
SAMPLE = "The naïve clerk's 12345 things:\n\n  ACGT, 日本 (x += 1).\n"


@dataclass
class Tokenizer:
    # It adds no special token, and reads the name of one as plain text.
    encode: Callable[[list[str]], list[list[int]]]
    start: list[int]  # the token that opens a document, if it has one
    vocabulary: int


def vocabulary(path: str) -> int:
    return load(Path(path)).vocabulary


def load(path: Path) -> Tokenizer:
    tokenizer = _loaded(path)
    if not any(tokenizer.encode([SAMPLE])):
        raise UsageError(f"tokenizer '{path}' turns text into no tokens; copy it again, or name another")
    return tokenizer


def _loaded(path: Path) -> Tokenizer:
    if not is_for_transformers(path):
        return _wrapped(*standalone(path))
    loaded = by_transformers(path)
    roles = (loaded.bos_token_id, loaded.eos_token_id, loaded.cls_token_id)
    start = [token for token in roles if token is not None][:1]
    if hasattr(loaded, "backend_tokenizer"):
        return _wrapped(loaded.backend_tokenizer, start)
    settings = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    return Tokenizer(lambda texts: loaded(texts, **settings)["input_ids"], start, len(loaded))


def is_for_transformers(path: Path) -> bool:
    return (path / "tokenizer_config.json").is_file() or (path / "config.json").is_file()


def by_transformers(folder: Path) -> Any:
    from transformers import AutoTokenizer  # here, as it takes seconds

    try:
        loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise _unreadable(folder, error) from None
    # From a configuration alone, transformers makes one that knows no word.
    if len(loaded) <= len(loaded.all_special_tokens) + 1:
        raise UsageError(f"tokenizer '{folder}' has no vocabulary; copy its tokenizer.json there")
    return loaded


def standalone(path: Path) -> tuple[tokenizers.Tokenizer, list[int]]:
    """A tokenizer.json, or GPT-2's vocab.json and merges.txt; and the token that opens a document."""
    file = path if path.is_file() else path / "tokenizer.json"
    if file.is_file():
        try:
            loaded = tokenizers.Tokenizer.from_file(str(file))
        except Exception as error:
            raise _unreadable(file, error) from None
    else:
        loaded = _gpt2(path)
    loaded.no_padding()
    end = loaded.token_to_id(_END_OF_TEXT)
    return loaded, loaded.encode("").ids[:1] or ([] if end is None else [end])


def _gpt2(folder: Path) -> tokenizers.Tokenizer:
    vocab, merges = folder / "vocab.json", folder / "merges.txt"
    if not (vocab.is_file() and merges.is_file()):
        raise UsageError(f"tokenizer '{folder}' has no tokenizer.json, nor vocab.json and merges.txt")
    try:
        words = json.loads(vocab.read_bytes())
        pairs = [line.partition(" ")[::2] for line in merges.read_text("utf-8").split("\n")[1:] if line]
        loaded = tokenizers.Tokenizer(tokenizers.models.BPE(words, pairs))
        if missing := set(tokenizers.pre_tokenizers.ByteLevel.alphabet()) - words.keys():
            raise ValueError(f"it lacks {len(missing)} of the 256 bytes")
    except Exception as error:
        raise UsageError(
            f"tokenizer '{folder}' is not in GPT-2's form: {first_line(error)}. Copy vocab.json and "
            "merges.txt again."
        ) from None
    loaded.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    loaded.decoder = tokenizers.decoders.ByteLevel()
    loaded.add_special_tokens([_END_OF_TEXT])
    return loaded


def _wrapped(loaded: tokenizers.Tokenizer, start: list[int]) -> Tokenizer:
    loaded.no_truncation()
    loaded.no_padding()
    loaded.encode_special_tokens = True

    def encode(texts: list[str]) -> list[list[int]]:
        return [each.ids for each in loaded.encode_batch_fast(texts, add_special_tokens=False)]

    return Tokenizer(encode, start, max(loaded.get_vocab().values()) + 1)


def _unreadable(path: Path, error: Exception) -> UsageError:
    return UsageError(f"cannot load tokenizer '{path}': {first_line(error)}. Copy or download it again.")
