"""Digests of all that a file holds, to tell where two processes, or two moments, differ."""

import hashlib
import random
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

from ..layers import own_attributes
from .task_file import TaskFile, bytes_in

_ROOTS = ("MODEL", "TRAIN_DATASET", "VAL_DATASET")
_LARGEST_READ = 1 << 26  # bytes of one array; of larger data, the data hash sees a sample
_MOST_ITEMS = 20_000  # read of each part
_GENERATORS = (torch.Generator, random.Random, np.random.Generator, np.random.RandomState)


def digests(file: TaskFile, *, without: Collection[str] = (), with_variables: bool = False) -> dict[str, str]:
    """By name, such as MODEL.block.calls. `with_variables` adds the file's other global variables."""
    parts: dict[str, Any] = {}
    for path, module in file.model.named_modules(prefix="MODEL"):
        own = own_attributes(module)
        parts |= {
            f"{path}.{name}": value
            for name, value in [*own.items(), *module._parameters.items(), *module._buffers.items()]
        }
    for root, dataset in zip(_ROOTS[1:], (file.training, file.validation), strict=True):
        attributes = getattr(dataset, "__dict__", None)
        parts |= (
            {f"{root}.{name}": value for name, value in attributes.items()} if attributes else {root: dataset}
        )
    if with_variables:
        parts |= {
            name: value
            for name, value in vars(file.module).items()
            if name not in _ROOTS and name[:2] != "__"
        }
    return {name: _digest(value) for name, value in parts.items() if name not in without}


def differing(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return [name for name in {**one, **other} if one.get(name) != other.get(name)]


def listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _digest(root: object) -> str:
    """Text is left out: a temporary file's name differs between processes, and means nothing."""
    digest = hashlib.sha256()
    seen: set[int] = set()
    queue = deque([root])
    for _ in range(_MOST_ITEMS):
        if not queue:
            break
        value = queue.popleft()
        if (content := _content(value)) is not None:
            digest.update(content)
        elif id(value) not in seen:
            seen.add(id(value))
            queue.extend(item for item, _ in zip(_members(value), range(_MOST_ITEMS), strict=False))
    return digest.hexdigest()


def _content(value: Any) -> bytes | None:
    if isinstance(value, bool | int | float | np.number):
        return repr(value).encode()
    if isinstance(value, torch.Tensor):
        is_read = (
            not (value.is_meta or value.is_quantized) and value.numel() * value.itemsize <= _LARGEST_READ
        )
        return b"".join(bytes_in(value)) if is_read else b""
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.nbytes <= _LARGEST_READ and not value.dtype.hasobject else b""
    return repr(_state_of(value)).encode() if isinstance(value, _GENERATORS) else None


def _state_of(generator: Any) -> object:
    """Nothing for the three global generators, which each pass seeds."""
    if isinstance(generator, torch.Generator):
        return None if generator is torch.default_generator else generator.get_state().tolist()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _members(value: Any) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | deque):
        return value
    if isinstance(value, type | ModuleType | nn.Module | torch.optim.Optimizer) or callable(value):
        return ()
    return getattr(value, "__dict__", {}).values()
