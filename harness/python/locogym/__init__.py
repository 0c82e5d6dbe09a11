"""A gym for low-communication distributed training. docs/python.md is the manual.

    run = locogym.run(Mine(H=20), model="gpt-tiny", nodes=8, steps=600)
    best = locogym.sweep(Mine, tune=16, suite="quick").best
    locogym.compare([best, "diloco:H=20"], seeds=3, network="wan:step=50ms").plot()

A name is imported when it is first used, so a strategy does not pay for pandas, nor a notebook for PyTorch.
"""

import importlib
from typing import TYPE_CHECKING

from .errors import RunError, UsageError
from .live import PeerLost, Server
from .options import Range, SearchRange
from .task import Task

if TYPE_CHECKING:
    from . import codecs
    from .api.boards import Board, evaluate, leaderboard, submit
    from .api.comparing import Comparison, compare
    from .api.components import Tuned
    from .api.runs import Database, Run, load, run
    from .api.sweeping import Sweep, sweep
    from .interface import Node, node

_LAZY = {
    "api.components": ("Tuned",),
    "api.boards": ("Board", "evaluate", "leaderboard", "submit"),
    "api.comparing": ("Comparison", "compare"),
    "api.runs": ("Database", "Run", "load", "run"),
    "api.sweeping": ("Sweep", "sweep"),
    "interface": ("Node", "node"),
}

__all__ = [
    "Board", "Comparison", "Database", "Node", "PeerLost", "Range", "Run", "RunError", "SearchRange",
    "Server", "Sweep", "Task", "Tuned", "UsageError", "codecs", "compare", "evaluate", "leaderboard", "load",
    "node", "run", "submit", "sweep",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "codecs":
            return importlib.import_module(".codecs", __name__)
        for module, names in _LAZY.items():
            if name in names:
                value = globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
                return value
        raise AttributeError(f"module 'locogym' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
