"""The command behind `locogym report`. It prints nothing on stdout and exits 2 on bad input."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from .content import read_content
from .errors import InputError
from .pages import write_page
from .text import printable


def _run_ids(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of run ids; write it like 3,4,5") from None


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="locogym report", description="Draw the runs in a database.")
    parser.add_argument("--db", required=True, metavar="FILE", help="the results database")
    parser.add_argument("--out", required=True, metavar="DIR", help="folder for index.html and the figures")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--runs", type=_run_ids, metavar="3,4,5", help="the runs to draw (default: all)")
    choice.add_argument("--content", type=Path, metavar="FILE", help="what the program computed, as JSON")
    options = parser.parse_args(arguments)
    try:
        content = read_content(options.content) if options.content else {"runs": options.runs}
        write_page(options.db, options.out, content)
    except InputError as error:
        print(f"locogym report: {printable(str(error))}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
