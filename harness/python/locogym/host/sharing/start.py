"""Readies the interpreter, once."""

import faulthandler

from ...native import native
from . import generators, misfits, patches, printing, short_cuts


def start() -> None:
    native()
    short_cuts.install()
    from ..child import prepare  # only now, since EXO Gym's modules import all_reduce by name

    prepare()
    faulthandler.enable(2, all_threads=False)  # a crash then names the author's line
    generators.install()
    printing.install()
    misfits.install()
    patches.note_libraries()
