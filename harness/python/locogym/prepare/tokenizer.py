"""GPT-2's tokenizer: tiktoken, with the vocabulary from a folder or from the cache."""

import hashlib
import http.client
import os
import sys
import time
import urllib.request
from pathlib import Path

import tiktoken
from tiktoken.load import data_gym_to_mergeable_bpe_ranks
from tiktoken_ext.openai_public import r50k_pat_str  # type: ignore[import-untyped]

from . import InputError

ORIGIN = "https://huggingface.co/openai-community/gpt2/resolve/main"
SHA256 = {
    "vocab.json": "196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783",
    "merges.txt": "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5",
}
TRIES = 4


def _download(address: str) -> bytes:
    for attempt in range(1, TRIES + 1):
        try:
            with urllib.request.urlopen(address, timeout=30) as response:
                return bytes(response.read())
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = str(error)
            time.sleep(0.1 * 2**attempt if attempt < TRIES else 0)
    raise InputError(f"cannot download {address}: {reason}")


def _fetch(origin: str, place: Path) -> None:
    is_cached = place.exists()
    if not is_cached:
        print(f"downloading {origin}/{place.name}", file=sys.stderr)
    content = place.read_bytes() if is_cached else _download(f"{origin}/{place.name}")
    if (found := hashlib.sha256(content).hexdigest()) != SHA256[place.name]:
        source = place if is_cached else f"{origin}/{place.name}"
        raise InputError(f"'{source}' has the SHA-256 {found}, and should have {SHA256[place.name]}")
    if not is_cached:
        place.parent.mkdir(parents=True, exist_ok=True)
        partial = place.with_name(f"{place.name}.{os.getpid()}.partial")
        partial.write_bytes(content)
        partial.replace(place)


def cached_vocabulary() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "locogym/gpt2"
    mirror = os.environ.get("LOCOGYM_MIRROR")
    origin = f"{mirror.rstrip('/')}/gpt2" if mirror else ORIGIN
    try:
        for name in SHA256:
            _fetch(origin, folder / name)
    except InputError as error:
        raise InputError(
            f"{error}. To work offline, put {' and '.join(SHA256)} from {origin} in '{folder}', "
            "or name their folder with --tokenizer."
        ) from None
    return folder


def load_tokenizer(folder: Path) -> tiktoken.Encoding:
    """The id after the last merge marks the start of a document."""
    for name in SHA256:
        if not (folder / name).is_file():
            raise InputError(f"--tokenizer '{folder}' has no {name}; it needs {' and '.join(SHA256)}")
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
