"""What stays a node's own when it returns, and loads the attributes of a peer.

_init_node sets nodes apart by their rank: a neighbour, a group, a share of the weights. A peer's training
has no bearing on these, so wherever the peer still has what its _init_node gave it, the node keeps what its
own did.
"""

import hashlib
import pickle
import random
from collections.abc import Iterator
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np
import torch

from .process_group import MeteredGroup

Holder = dict[Any, Any] | list[Any]
Path = tuple[Any, ...]

_DEPTH = 4  # enough for a strategy's list of modules, and their attributes
_CONSTANTS = (Number, np.generic, str, bytes, range, slice, Enum, PurePath, NoneType)
_GENERATORS = (torch.Generator, random.Random, np.random.Generator, np.random.RandomState)
_NOT_ENTERED = (type, ModuleType, FunctionType, torch.Tensor, torch.nn.Module, torch.optim.Optimizer)


def _digest(value: object) -> str:
    return hashlib.sha256(pickle.dumps(value)).hexdigest()


def _indices_in(value: object) -> Any:
    """As an array, if it is a tensor or array of indices or a mask; else None."""
    if isinstance(value, torch.Tensor) and not (value.is_floating_point() or value.is_complex()):
        return value.cpu().to_dense().numpy()
    return value if isinstance(value, np.ndarray) and value.dtype.kind in "biu" else None


class Identity:
    """Of the attributes in `roots`, as _init_node has just left them."""

    def __init__(self, roots: list[dict[str, Any]], model: torch.nn.Module) -> None:
        self._roots = roots
        parts = [*model.named_parameters(), *model.named_buffers(), *model.named_modules()]
        # Objects whose mark stays as they change, by id. They are held, so that no other gets it.
        self._known: dict[int, tuple[object, str]] = {
            id(part): (part, f"model.{name}") for name, part in parts
        }
        self._first_marks = self._marks()

    def unchanged(self) -> dict[Path, str]:
        return {path: mark for path, mark in self._marks().items() if self._first_marks.get(path) == mark}

    def values(self) -> dict[Path, Any]:
        return {path: holder[key] for path, holder, key in self._all_places()}

    def restore(self, own: dict[Path, Any], unchanged_on_peer: dict[Path, str]) -> None:
        """After the peer's attributes have replaced `own`, the node's values()."""
        for path, holder, key in list(self._all_places()):
            if path not in own or path not in unchanged_on_peer:
                continue
            if self._first_marks.get(path) == unchanged_on_peer[path]:
                continue
            if self._fits_into(own[path], holder[key]):
                holder[key].copy_(own[path])  # a call in flight may be about to write there
            else:
                holder[key] = own[path]
        for (number, name, *deeper), value in own.items():
            if not deeper:  # what only this node has
                self._roots[number].setdefault(name, value)

    def _fits_into(self, own: object, peers: object) -> bool:
        if id(peers) in self._known or not (
            isinstance(own, torch.Tensor) and isinstance(peers, torch.Tensor)
        ):
            return False
        return (own.shape, own.dtype) == (peers.shape, peers.dtype)

    def _mark(self, value: object, depth: int = _DEPTH) -> str | None:
        """Equal for equal constants, the same parts of the model, and generators that began alike. None for
        whatever else can change."""
        if id(value) in self._known:
            return self._known[id(value)][1]
        if isinstance(value, _CONSTANTS):
            return repr(value)
        if isinstance(value, MeteredGroup):
            return repr(value.group)
        if isinstance(value, _GENERATORS):
            mark = _digest(value.get_state().numpy() if isinstance(value, torch.Generator) else value)
            self._known[id(value)] = value, mark
            return mark
        if isinstance(value, torch.optim.Optimizer):
            return self._mark([group["params"] for group in value.param_groups])
        if depth == _DEPTH and (indices := _indices_in(value)) is not None:
            return _digest((indices.shape, indices.tobytes()))
        if depth == 0 or not isinstance(value, list | tuple | set | frozenset | dict):
            return None
        marks = [
            self._mark(part, depth - 1) for part in (value.items() if isinstance(value, dict) else value)
        ]
        return None if None in marks else f"{type(value).__name__}{marks}"

    def _places(self, holder: Holder, path: Path) -> Iterator[tuple[Path, Holder, Any]]:
        """Each place under `holder`: its path, and the list or dict and the key that hold its value."""
        for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
            if not isinstance(key, int | str) or str(key).startswith("__"):
                continue
            yield (*path, key), holder, key
            if len(path) < _DEPTH and not isinstance(value, _NOT_ENTERED) and self._mark(value) is None:
                inner = value if isinstance(value, list | dict) else getattr(value, "__dict__", {})
                yield from self._places(inner, (*path, key))

    def _all_places(self) -> Iterator[tuple[Path, Holder, Any]]:
        for number, root in enumerate(self._roots):
            yield from self._places(root, (number,))

    def _marks(self) -> dict[Path, str]:
        marks = {path: self._mark(holder[key]) for path, holder, key in self._all_places()}
        return {path: mark for path, mark in marks.items() if mark is not None}
