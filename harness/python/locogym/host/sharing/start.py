"""Readies the interpreter, once."""

import faulthandler

from ...native import native
from ..child import prepare
from . import generators, misfits, printing


def start() -> None:
    native()
    prepare()
    faulthandler.enable(2, all_threads=False)  # a crash then names the author's line
    generators.install()
    printing.install()
    misfits.install()
