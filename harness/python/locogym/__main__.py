"""`python -m locogym`, and the `locogym` that pip installs: becomes the program."""

import os
import signal
import sys

from .errors import UsageError
from .installation import PROGRAM, program_environment


def main() -> None:
    try:
        environment = program_environment()
    except UsageError as error:
        print(f"locogym: {error}", file=sys.stderr)
        sys.exit(2)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(PROGRAM, [str(PROGRAM), *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
