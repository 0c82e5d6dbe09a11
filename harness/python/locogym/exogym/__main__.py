"""`python -m locogym.exogym SCRIPT [ARGUMENT ...]` runs a script that was written for EXO Gym."""

import argparse
import runpy
import sys
from pathlib import Path

from ..host.aliases import offer_exogym


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m locogym.exogym",
        usage="%(prog)s [-h] SCRIPT [ARGUMENT ...]",
        description="Run a script written for EXO Gym on locogym. What follows SCRIPT is its own.",
    )
    parser.add_argument("script", metavar="SCRIPT", help="a Python file that imports exogym")
    script = Path(parser.parse_args(sys.argv[1:2]).script)
    if not script.is_file():
        parser.error(f"'{script}' is not a file; give the path of a Python script")
    offer_exogym()
    # As `python SCRIPT` would have them. -m has put the working directory first, unless under -P or -I.
    del sys.argv[0]
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
