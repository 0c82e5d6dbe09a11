"""A built-in model as an nn.Module, whose layers are guessed from its tensors' names and shapes."""

from dataclasses import dataclass, field
from typing import NoReturn

import torch
from torch import nn

from . import layers


class Model(nn.Module):
    """The model, or a part of it that is no standard layer."""

    def forward(self, *args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(layers.NO_FORWARD)


@dataclass
class _Branch:
    """One level of the dotted names."""

    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    children: dict[str, "_Branch"] = field(default_factory=dict)

    def add(self, name: str, tensor: torch.Tensor, role: str) -> None:
        first, dot, rest = name.partition(".")
        if dot:
            self.children.setdefault(first, _Branch()).add(rest, tensor, role)
        else:
            self.tensors[name], self.roles[name] = tensor, role

    def build(self, is_root: bool = False) -> nn.Module:
        module = Model() if is_root else self._empty_layer()
        # Not by setattr, which refuses a name such as "type" that nn.Module also uses.
        for name, tensor in self.tensors.items():
            if isinstance(tensor, nn.Parameter):
                module._parameters[name] = tensor
            else:
                module._buffers[name] = tensor
        module._modules.update({name: child.build() for name, child in self.children.items()})
        return module

    def _empty_layer(self) -> nn.Module:
        """The standard layer that holds such tensors, since strategies pick parameters by isinstance."""
        names = set(self.tensors)
        if not names and all(name.isdecimal() and len(name) < 4 for name in self.children):
            # Layers without tensors, such as activations, keep their places.
            return nn.ModuleList(nn.Identity() for _ in range(1 + max(map(int, self.children))))
        if self.children or "weight" not in names or self.tensors["weight"].numel() == 0:
            return Model()
        shape, bias = self.tensors["weight"].shape, "bias" in names
        if len(shape) == 1 and names == {
            "weight",
            "bias",
            "running_mean",
            "running_var",
            "num_batches_tracked",
        }:
            return nn.BatchNorm2d(shape[0], device="meta")
        if not names <= {"weight", "bias"}:
            return Model()
        match tuple(shape):
            case (width,):
                return nn.LayerNorm(width, bias=bias, device="meta")
            case (rows, width) if self.roles["weight"] == "embedding":
                return nn.Embedding(rows, width, _weight=torch.empty(shape, device="meta"))
            case (outputs, inputs):
                return nn.Linear(inputs, outputs, bias=bias, device="meta")
            case (outputs, inputs, height, width):
                return nn.Conv2d(inputs, outputs, (height, width), bias=bias, device="meta")
        return Model()


def build(tensors: dict[str, torch.Tensor], roles: dict[str, str]) -> nn.Module:
    """`tensors` has a tied tensor under all its names, and `roles` under the first."""
    root = _Branch()
    for name, tensor in tensors.items():
        root.add(name, tensor, roles.get(name, "head"))
    return root.build(is_root=True)
