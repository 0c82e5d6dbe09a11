"""The replica itself, on the node's device."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ...native import native
from ..link import Head
from ..model import Loans


class OwnMemory:
    def __init__(self, flats: Sequence[torch.Tensor]) -> None:
        self._parameters, self._gradients, buffers, counters = flats
        self._untrained = {"buffer": buffers, "counter": counters}

    def value(self, entry: Head) -> torch.Tensor:
        return _part_of(self._untrained.get(entry["kind"], self._parameters), entry)

    def gradient(self, entry: Head) -> torch.Tensor | None:
        return None if entry["kind"] in self._untrained else _part_of(self._gradients, entry)

    def loans_of(self, homes: list[torch.Tensor]) -> Loans:
        loans: Loans = native().Loans(homes)
        return loans


def _part_of(flat: torch.Tensor, entry: Head) -> torch.Tensor:
    return flat.data.narrow(0, entry["offset"], math.prod(entry["shape"])).view(entry["shape"])


def install() -> None:
    """An array from DLPack would not follow its storage to a copy, as one from numpy() would not."""
    tensor: Any = torch.Tensor
    export = tensor.__dlpack__

    def mark_and_export(self: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        capsule = export(self, *arguments, **keywords)
        native().mark_as_exported(self)
        return capsule

    tensor.__dlpack__ = mark_and_export
