"""python -m locogym.prepare CHORE ARGUMENT..., for datasets/reading/ and harness/run/prepare_data.cpp."""

import importlib
import os

from ..helper import serve

_MODULES = {"print_records": "tables", "write_shards": "shards", "write_by_domain": "by_domain"}


def main(chore: str, *arguments: str) -> object:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    return getattr(importlib.import_module(f".{_MODULES[chore]}", __package__), chore)(*arguments)


if __name__ == "__main__":
    serve(main)
