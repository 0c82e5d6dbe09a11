"""The global generators of `random` and NumPy, one of each for a node.

Copying their states at every turn would cost more than the turn. So the modules' functions, which are methods
of one hidden generator, are made to look for the node's.
"""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

_python: Any = random
_numpy: Any = np.random.mtrand


class Generators:
    def __init__(self) -> None:
        self._python, self._numpy = random.Random(), np.random.RandomState()

    def move_in(self) -> None:
        _python._inst, _numpy._rand = self._python, self._numpy


def _forwarding(module: Any, name: str, holder: Any, generator: str) -> Callable[..., Any]:
    def draw(*arguments: Any, **keywords: Any) -> Any:
        return getattr(getattr(holder, generator), name)(*arguments, **keywords)

    draw.__module__, draw.__name__, draw.__qualname__ = module.__name__, name, name  # for a checkpoint
    return draw


def install() -> None:
    for module, holder, generator in ((random, _python, "_inst"), (np.random, _numpy, "_rand")):
        for name in module.__all__:
            if hasattr(getattr(holder, generator), name):
                setattr(module, name, _forwarding(module, name, holder, generator))
