"""The model as a strategy sees it: an nn.Module with the node's weights and gradients, and no data."""

from dataclasses import dataclass, field
from typing import NoReturn

import torch
from torch import nn

from . import layers
from .link import Head, Region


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


@dataclass
class Slot:
    """One of the model's tensors, and its place in the region."""

    name: str
    table: dict[str, torch.Tensor]  # its module's parameters or buffers, where a strategy may replace it
    key: str
    value: torch.Tensor
    gradient: torch.Tensor | None  # None for a buffer

    @property
    def tensor(self) -> torch.Tensor:
        return self.table[self.key]


class Replica:
    """Keeps a module in step with the region.

    The module's tensors own their memory. Were they views of the region, `old = p.grad` would change at
    the next backward pass and `p.data = flat[a:b]` would not last, and neither is so in PyTorch.
    """

    def __init__(self, entries: list[Head], description: str) -> None:
        """`description` is of a PyTorch model's layers. Without one they are guessed from the tensors."""
        region = Region()
        tensors, roles = {}, {}
        for entry in entries:
            value = region.value(entry).clone()
            tensors[entry["name"]] = value if entry["gradient"] is None else nn.Parameter(value)
            roles[entry["name"]] = entry["role"]
        tensors |= {alias: tensors[entry["name"]] for entry in entries for alias in entry["aliases"]}
        if description:
            self.module = layers.rebuild(description, tensors)
        else:
            root = _Branch()
            for name, tensor in tensors.items():
                root.add(name, tensor, roles.get(name, "head"))
            self.module = root.build(is_root=True)
        self.slots = [self._slot(entry, region) for entry in entries]

    def _slot(self, entry: Head, region: Region) -> Slot:
        *path, key = entry["name"].split(".")
        owner = self.module
        for part in path:
            owner = owner._modules[part]  # type: ignore[assignment]
        table = owner._buffers if entry["gradient"] is None else owner._parameters
        return Slot(entry["name"], table, key, region.value(entry), region.gradient(entry))  # type: ignore[arg-type]

    def refuse_forward_hooks(self) -> None:
        for module in self.module.modules():
            if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks:
                raise RuntimeError(f"hooks on a module would never be called, because {layers.NO_FORWARD}")

    @torch.no_grad()
    def take_weights(self) -> None:
        for slot in self.slots:
            slot.tensor.copy_(slot.value)

    @torch.no_grad()
    def take_backward_pass(self) -> None:
        """Leaves gradients and buffers, and calls the parameters' hooks, as autograd would."""
        for slot in self.slots:
            if slot.gradient is None:
                slot.tensor.copy_(slot.value)
        for slot in reversed(self.slots):
            if slot.gradient is not None and slot.tensor.requires_grad:
                _take_gradient(slot.tensor, slot.gradient)

    @torch.no_grad()
    def give_weights(self) -> None:
        for slot in self.slots:
            tensor = slot.tensor
            if tensor.shape != slot.value.shape:
                raise ValueError(
                    f"'{slot.name}' now has the shape {list(tensor.shape)}, not {list(slot.value.shape)}. "
                    "Each node holds the whole model, so leave out FSDP or whatever else flattens or "
                    "shards it."
                )
            slot.value.copy_(tensor)

    @torch.no_grad()
    def give_gradients(self) -> None:
        """What the backward pass will add to."""
        for slot in self.slots:
            if slot.gradient is None:
                continue
            tensor = slot.tensor
            if tensor.grad is None or tensor._backward_hooks:
                slot.gradient.zero_()
            else:
                slot.gradient.copy_(tensor.grad.to_dense())


def _take_gradient(parameter: torch.Tensor, gradient: torch.Tensor) -> None:
    if parameter._backward_hooks:
        # They see this pass's gradient alone, so give_gradients left the earlier sum out.
        gradient = gradient.clone()
        for hook in list(parameter._backward_hooks.values()):
            changed = hook(gradient)
            gradient = gradient if changed is None else changed
        gradient = gradient if parameter.grad is None else gradient + parameter.grad
    if parameter.grad is None or parameter.grad.is_sparse:
        parameter.grad = gradient.to(parameter.dtype, copy=True)
    else:
        parameter.grad.copy_(gradient)
    for hook in list((parameter._post_accumulate_grad_hooks or {}).values()):
        hook(parameter)
