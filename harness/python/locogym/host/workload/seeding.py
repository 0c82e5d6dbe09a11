"""One run of a file in which the data is drawn under one seed and the start weights under another.

A file draws both from the same generators. So a mark goes before each of its statements, at which the
generators can be put where they stood at that mark under either seed.
"""

import ast
import contextlib
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from .. import line

MARK = "__locogym_mark__"
_MOST_VISITS = 3  # as of a function that makes each split; a statement that is run more often stays unmarked

Visit = tuple[int, int]  # the statement's number, and how often it has been reached
Generators = tuple[Any, Any, bytes]


def seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for generator in _torch_generators():
        generator.manual_seed(seed)


@contextlib.contextmanager
def kept_torch_generators() -> Iterator[None]:
    states = [(generator, generator.get_state()) for generator in _torch_generators()]
    try:
        yield
    finally:
        for generator, state in states:
            generator.set_state(state)


def _torch_generators() -> list[torch.Generator]:
    return [torch.default_generator, *line.current.wire.device_generators]


def _generators() -> Generators:
    kind, keys, *rest = np.random.get_state()
    return (
        random.getstate(),
        (kind, tuple(np.asarray(keys).tolist()), *rest),
        torch.get_rng_state().numpy().tobytes(),
    )


def _restore(generators: Generators) -> None:
    random.setstate(generators[0])
    np.random.set_state(generators[1])
    torch.set_rng_state(torch.frombuffer(bytearray(generators[2]), dtype=torch.uint8))


@dataclass
class Seeding:
    """Starts from `seed`, and sets the generators at the marks of `jumps`."""

    seed: int
    jumps: dict[Visit, Generators] = field(default_factory=dict)


class Marks:
    """Follows a seeding, and notes the stretches between marks that drew anything."""

    def __init__(self, seeding: Seeding) -> None:
        self.draws: dict[Visit, Generators] = {}  # where each such stretch began
        self._jumps = seeding.jumps
        self._visits: Counter[int] = Counter()
        self._latest: tuple[Visit, Generators] | None = None
        self._has_ended = False
        seed_generators(seeding.seed)

    def __call__(self, statement: int) -> None:
        self._visits[statement] += 1
        visit = statement, self._visits[statement]
        if self._has_ended or visit[1] > _MOST_VISITS:
            return
        self._close_stretch()
        if visit in self._jumps:
            _restore(self._jumps[visit])
        self._latest = visit, _generators()

    def end(self) -> None:
        self._close_stretch()
        self._has_ended = True

    def _close_stretch(self) -> None:
        if self._latest is not None and self._latest[1] != _generators():
            self.draws[self._latest[0]] = self._latest[1]


def with_marks(tree: ast.Module) -> ast.Module:
    """Marks the statements of the file and of its plain functions, outside loops and classes."""
    blocks: list[Any] = [tree.body]
    count = 0
    while blocks:
        block = blocks.pop()
        marked: list[ast.stmt] = []
        for statement in block:
            if isinstance(statement, ast.If | ast.With | ast.Try) or _is_plain_function(statement):
                blocks += [getattr(statement, part, []) for part in ("body", "orelse")]
            elif not _must_come_first(statement):
                count += 1
                call = ast.Call(ast.Name(MARK, ast.Load()), [ast.Constant(count)], [])
                marked.append(ast.copy_location(ast.Expr(call), statement))
            marked.append(statement)
        block[:] = marked
    return ast.fix_missing_locations(tree)


def _is_plain_function(statement: ast.stmt) -> bool:
    """A decorator may compile the function, and would not know a mark."""
    return isinstance(statement, ast.FunctionDef) and not statement.decorator_list


def _must_come_first(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or (isinstance(statement, ast.ImportFrom) and statement.module == "__future__")
