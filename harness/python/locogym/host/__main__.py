"""The harness starts `python -m locogym.host` in one of three ways.

parse NAME NEEDED   check the source on standard input without running it
serve               be one child
fork                import PyTorch once, then fork a child on each request
"""

import sys

from .author import parse


def main(mode: str, *arguments: str) -> None:
    if mode == "parse":
        sys.exit(parse(sys.stdin.buffer.read(), *arguments))

    from .child import prepare, serve
    from .forking import fork_on_request

    prepare()
    if mode == "fork":
        fork_on_request()
    serve()


main(*sys.argv[1:])
