"""GPT-2's tokenizer: tiktoken, with the vocabulary from a folder."""

import os
from pathlib import Path

import tiktoken
from tiktoken.load import data_gym_to_mergeable_bpe_ranks
from tiktoken_ext.openai_public import r50k_pat_str  # type: ignore[import-untyped]

from . import InputError

FILES = ("vocab.json", "merges.txt")


def load_tokenizer(folder: Path) -> tiktoken.Encoding:
    """The id after the last merge marks the start of a document."""
    for name in FILES:
        if not (folder / name).is_file():
            raise InputError(f"--tokenizer '{folder}' has no {name}; it needs {' and '.join(FILES)}")
    os.environ["TIKTOKEN_CACHE_DIR"] = ""  # Its cache goes by the path, and would outlive an edit.
    try:
        ranks = data_gym_to_mergeable_bpe_ranks(str(folder / "merges.txt"), str(folder / "vocab.json"))
    except (AssertionError, AttributeError, KeyError, ValueError):
        raise InputError(
            f"--tokenizer '{folder}' is not in GPT-2's form: the ids in vocab.json must be the 256 bytes, "
            "followed by the lines of merges.txt. Copy both files again."
        ) from None
    special = {"<|endoftext|>": len(ranks)}
    return tiktoken.Encoding("gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens=special)
