"""Readies the interpreter, once."""

import faulthandler

from ...native import native
from . import short_cuts


def start() -> None:
    native()
    short_cuts.install()
    # Only now, since EXO Gym's modules import all_reduce by name.
    from ..child import prepare
    from . import chores, generators, memory, misfits, patches, printing

    prepare()
    faulthandler.enable(2, all_threads=False)  # a crash then names the author's line
    for part in (chores, generators, memory, printing, misfits):
        part.install()
    patches.note_libraries()
