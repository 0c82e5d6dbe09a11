"""What stays a node's own when it returns, and loads the attributes of a peer.

_init_node sets nodes apart by their rank: a neighbour, a group, whether to lead. A peer's training has no
bearing on these, so wherever the peer still has what its _init_node gave it, the node keeps what its own did.
"""

from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import torch

from .process_group import MeteredGroup

Holder = dict[Any, Any] | list[Any]
Path = tuple[Any, ...]

_DEPTH = 4  # enough for a strategy's list of modules, and their attributes
_SCALARS = (bool, int, float, str, bytes, range, type(None))
_NOT_ENTERED = (type, ModuleType, FunctionType, torch.Tensor, torch.nn.Module, torch.optim.Optimizer)


def _mark(value: object, depth: int = _DEPTH) -> str | None:
    """Equal for equal constants, and for generators of one seed. None for whatever else can change."""
    if isinstance(value, _SCALARS):
        return repr(value)
    if isinstance(value, MeteredGroup):
        return repr(value.group)
    if isinstance(value, torch.Generator):
        return f"seeded {value.initial_seed()}"
    if depth == 0 or not isinstance(value, list | tuple | set | frozenset | dict):
        return None
    marks = [_mark(part, depth - 1) for part in (value.items() if isinstance(value, dict) else value)]
    return None if None in marks else f"{type(value).__name__}{marks}"


def _places(holder: Holder, path: Path = ()) -> Iterator[tuple[Path, Holder, Any]]:
    """Each place under `holder`: its path, and the list or dict and the key that hold its value."""
    for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
        if not isinstance(key, int | str) or str(key).startswith("__"):
            continue
        yield (*path, key), holder, key
        if len(path) < _DEPTH and _mark(value) is None and not isinstance(value, _NOT_ENTERED):
            inner = value if isinstance(value, list | dict) else getattr(value, "__dict__", {})
            yield from _places(inner, (*path, key))


class Identity:
    """Of the attributes in `roots`, as _init_node has just left them."""

    def __init__(self, roots: list[dict[str, Any]]) -> None:
        self._roots = roots
        self._first_marks = self._marks()

    def _all_places(self) -> Iterator[tuple[Path, Holder, Any]]:
        for number, root in enumerate(self._roots):
            yield from _places(root, (number,))

    def _marks(self) -> dict[Path, str]:
        marks = {path: _mark(holder[key]) for path, holder, key in self._all_places()}
        return {path: mark for path, mark in marks.items() if mark is not None}

    def unchanged(self) -> dict[Path, str]:
        return {path: mark for path, mark in self._marks().items() if self._first_marks.get(path) == mark}

    def values(self) -> dict[Path, Any]:
        return {path: holder[key] for path, holder, key in self._all_places()}

    def restore(self, own: dict[Path, Any], unchanged_on_peer: dict[Path, str]) -> None:
        """After the peer's attributes have replaced `own`, the node's values()."""
        for path, holder, key in list(self._all_places()):
            if path in own and path in unchanged_on_peer and _mark(own[path]) != unchanged_on_peer[path]:
                holder[key] = own[path]
        for (number, name, *deeper), value in own.items():
            if not deeper:  # what only this node has
                self._roots[number].setdefault(name, value)
