"""A batch goes to the model's device, and the host does not wait for it."""

import copy
import dataclasses
import inspect
from collections.abc import Mapping, MutableMapping
from typing import Any

import torch


def on_device(batch: Any, device: torch.device) -> Any:
    """Containers keep their classes, and are copied, since a Dataset may hand out its own. What holds no
    tensors, or holds them in a way that only it knows and has no `to`, stays as it is.
    """
    if isinstance(batch, torch.Tensor):
        return _pinned(batch).to(device, non_blocking=True)
    if isinstance(batch, MutableMapping):
        moved = copy.copy(batch)
        for key, value in batch.items():
            moved[key] = on_device(value, device)
        return moved
    if callable(getattr(batch, "to", None)):  # a PackedSequence is a tuple, part of which must stay
        return _by_its_own_method(batch, device)
    if isinstance(batch, Mapping):
        return {key: on_device(value, device) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        items = [on_device(item, device) for item in batch]
        return getattr(batch, "_make", type(batch))(items)
    if dataclasses.is_dataclass(batch) and not isinstance(batch, type):
        filled = copy.copy(batch)
        for field in dataclasses.fields(batch):
            object.__setattr__(filled, field.name, on_device(getattr(batch, field.name), device))
        return filled
    return batch


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    """Only from pinned memory is a copy queued. Tensor.pin_memory() would refuse an expanded tensor."""
    if not tensor.is_cpu or tensor.layout is not torch.strided or tensor.is_nested:
        return tensor
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor)


def _by_its_own_method(batch: Any, device: torch.device) -> Any:
    """`pin_memory` is the method that a DataLoader would call. Either may work in place, and return None."""
    moved = copy.copy(batch)
    if callable(getattr(moved, "pin_memory", None)):
        moved = _result_or(moved.pin_memory(), moved)
    taken = inspect.signature(moved.to).parameters.values()
    may_queue = any(each.name == "non_blocking" or each.kind is each.VAR_KEYWORD for each in taken)
    return _result_or(moved.to(device, non_blocking=True) if may_queue else moved.to(device), moved)


def _result_or(result: Any, changed: Any) -> Any:
    return changed if result is None else result
