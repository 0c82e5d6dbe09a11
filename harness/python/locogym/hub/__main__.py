"""python -m locogym.hub CHORE ARGUMENT..., for datasets/downloading/ and harness/run/saved_model.cpp."""

import importlib
import os

from ..helper import serve

_MODULES = {"locate": "finding", "download": "finding", "vocabulary": "tokenizer", "complete": "saving"}


def main(chore: str, *arguments: str) -> object:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("TQDM_DELAY", "2")  # no bar for what is in the cache
    return getattr(importlib.import_module(f".{_MODULES[chore]}", __package__), chore)(*arguments)


if __name__ == "__main__":
    serve(main)
