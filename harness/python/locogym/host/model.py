"""The model as a strategy sees it: an nn.Module with the node's weights and gradients, and no data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import nn

from . import guessed_layers, layers
from .guessed_layers import Model as Model  # under which name checkpoints know it
from .link import Head, Region


class Loans(Protocol):
    """Tensors for a strategy to use in place of the harness's own, its `homes`.

    They behave as if they owned their memory. Were they plain views, `old = p.grad` would change at the next
    backward pass and `p.data = flat[a:b]` would not last, and neither is so in PyTorch.
    """

    def lend(self, place: int) -> torch.Tensor:
        """With that home's values."""

    def is_lent(self, place: int, tensor: torch.Tensor) -> bool:
        """Whether it is that home's very memory, so that nothing need be copied."""

    def lend_as_gradients(self, parameters: Sequence[torch.Tensor]) -> Sequence[int]:
        """A short cut: it may set a missing `grad` to its place's loan. Returns the places that it left."""

    def recall_all_but(self, tensors: Sequence[torch.Tensor | None]) -> Iterable[int]:
        """The places at which is_lent is false. The strategy will not see a write to those homes."""


class Memory(Protocol):
    """Where the harness keeps a replica."""

    def value(self, entry: Head) -> torch.Tensor: ...
    def gradient(self, entry: Head) -> torch.Tensor | None: ...
    def loans_of(self, homes: list[torch.Tensor]) -> Loans: ...


@dataclass
class _Copies:
    homes: list[torch.Tensor]

    def lend(self, place: int) -> torch.Tensor:
        return self.homes[place].clone()

    def is_lent(self, place: int, tensor: torch.Tensor) -> bool:
        return False

    def lend_as_gradients(self, parameters: Sequence[torch.Tensor]) -> Sequence[int]:
        return range(len(self.homes))

    def recall_all_but(self, tensors: Sequence[torch.Tensor | None]) -> Iterable[int]:
        return range(len(self.homes))


class CopiedMemory(Region):
    """Of a node that is a process. It needs no compiled code, and so works in any Python."""

    def loans_of(self, homes: list[torch.Tensor]) -> Loans:
        return _Copies(homes)


@dataclass
class Slot:
    """One of the model's tensors, and its homes."""

    entry: Head
    table: dict[str, torch.Tensor]  # its module's parameters or buffers, where a strategy may replace it
    key: str
    value: torch.Tensor
    gradient: Any  # a tensor, or None for a buffer

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    @property
    def kind(self) -> str:
        return str(self.entry["kind"])

    @property
    def tensor(self) -> torch.Tensor:
        return self.table[self.key]

    def part_of(self, flat: torch.Tensor) -> torch.Tensor:
        return flat.narrow(0, self.entry["offset"], self.value.numel()).view(self.value.shape)


class Replica:
    """Keeps a module in step with the harness's memory."""

    def __init__(self, entries: list[Head], description: str, memory: Memory) -> None:
        """`description` is of a PyTorch model's layers. Without one they are guessed from the tensors."""
        homes = [(memory.value(entry), memory.gradient(entry)) for entry in entries]
        self._values = memory.loans_of([value for value, _ in homes])
        self._gradients = memory.loans_of([gradient for _, gradient in homes if gradient is not None])
        tensors = {}
        for place, (entry, (_, gradient)) in enumerate(zip(entries, homes, strict=True)):
            value = self._values.lend(place)
            tensors[entry["name"]] = value if gradient is None else nn.Parameter(value)
        tensors |= {alias: tensors[entry["name"]] for entry in entries for alias in entry["aliases"]}
        roles = {entry["name"]: entry["role"] for entry in entries}
        self.module = (
            layers.rebuild(description, tensors) if description else guessed_layers.build(tensors, roles)
        )
        self.slots = [self._slot(entry, *home) for entry, home in zip(entries, homes, strict=True)]
        self.slots_by_name = {slot.name: slot for slot in self.slots}
        self.tables = [slot.name for slot in self.slots if slot.kind == "row_sparse"]
        self.dense_elements = sum(slot.value.numel() for slot in self.slots if slot.kind == "parameter")
        self.flats: dict[str, torch.Tensor] = {}  # those that the strategy has asked for
        self._parts: dict[str, tuple[torch.Tensor, list[tuple[Slot, torch.Tensor]]]] = {}
        self._trained = [slot for slot in self.slots if slot.gradient is not None]
        self._buffers = [(place, slot) for place, slot in enumerate(self.slots) if slot.gradient is None]

    def _slot(self, entry: Head, value: torch.Tensor, gradient: torch.Tensor | None) -> Slot:
        *path, key = entry["name"].split(".")
        owner: Any = self.module
        for part in path:
            owner = owner._modules[part]
        return Slot(entry, owner._buffers if gradient is None else owner._parameters, key, value, gradient)

    def refuse_forward_hooks(self) -> None:
        for module in self.module.modules():
            if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks:
                raise RuntimeError(f"hooks on a module would never be called, because {layers.NO_FORWARD}")

    @torch.no_grad()
    def take_weights(self) -> None:
        for place, slot in enumerate(self.slots):
            self._take_value(place, slot)

    def _take_value(self, place: int, slot: Slot) -> None:
        if not self._values.is_lent(place, slot.tensor):
            slot.tensor.copy_(slot.value)

    @torch.no_grad()
    def take_backward_pass(self) -> None:
        """Leaves gradients and buffers, and calls the parameters' hooks, as autograd would."""
        for place, slot in self._buffers:
            self._take_value(place, slot)
        parameters = [slot.table[slot.key] for slot in self._trained]
        has_hooks = any(each._backward_hooks or each._post_accumulate_grad_hooks for each in parameters)
        left = range(len(parameters)) if has_hooks else self._gradients.lend_as_gradients(parameters)
        for place in reversed(left):
            if (parameter := self._trained[place].tensor).requires_grad:
                self._take_gradient(place, parameter)
        self.refill_flats("gradients")

    def _take_gradient(self, place: int, parameter: torch.Tensor) -> None:
        gradient, earlier = self._trained[place].gradient, parameter.grad
        if parameter._backward_hooks:
            # They see this pass's gradient alone, so give_gradients left the earlier sum out.
            gradient = gradient.clone()
            for hook in list(parameter._backward_hooks.values()):
                changed = hook(gradient)
                gradient = gradient if changed is None else changed
            gradient = gradient if earlier is None else gradient + earlier
        if earlier is None or earlier.is_sparse:
            fresh = gradient.clone() if parameter._backward_hooks else self._gradients.lend(place)
            parameter.grad = (
                fresh
                if fresh.dtype == parameter.dtype and fresh.device == parameter.device
                else fresh.to(parameter)
            )
        elif not self._gradients.is_lent(place, earlier):
            earlier.copy_(gradient)
        if hooks := parameter._post_accumulate_grad_hooks:
            for hook in list(hooks.values()):
                hook(parameter)

    @torch.no_grad()
    def give_weights(self) -> None:
        self.refill_flats("parameters", "buffers")
        for place in self._values.recall_all_but([slot.table[slot.key] for slot in self.slots]):
            slot = self.slots[place]
            if slot.tensor.shape != slot.value.shape:
                raise ValueError(
                    f"'{slot.name}' now has the shape {list(slot.tensor.shape)}, not "
                    f"{list(slot.value.shape)}. Each node holds the whole model, so leave out FSDP or "
                    "whatever else flattens or shards it."
                )
            slot.value.copy_(slot.tensor)

    @torch.no_grad()
    def give_gradients(self) -> None:
        """What the backward pass will add to."""
        parameters = (slot.table[slot.key] for slot in self._trained)
        sums = [each.grad if each.requires_grad and not each._backward_hooks else None for each in parameters]
        unset = []
        for place in self._gradients.recall_all_but(sums):
            home, earlier = self._trained[place].gradient, sums[place]
            unset.append(home) if earlier is None else home.copy_(earlier.to_dense())
        if unset:
            torch._foreach_zero_(unset)

    def slots_of(self, flat: str) -> list[Slot]:
        """In their order in the flat parameters, gradients or buffers."""
        kinds = ("buffer",) if flat == "buffers" else ("parameter", "row_sparse")
        return [slot for kind in kinds for slot in self.slots if slot.kind == kind]

    def flat(self, name: str) -> torch.Tensor:
        if name not in self.flats:
            self.flats[name] = self._trained[0].value.new_zeros(
                sum(s.value.numel() for s in self.slots_of(name))
            )
        self.refill_flats(name)
        return self.flats[name]

    def refill_flats(self, *names: str) -> None:
        """Makes the model's tensors views of those flat tensors again, with the values that they have now."""
        for name in filter(self.flats.__contains__, names):
            attribute = "grad" if name == "gradients" else "data"
            rebound = []  # all are read before any is written: one may now be a view of another's part
            for slot, part in self._parts_of(name):
                now = getattr(slot.tensor, attribute)
                if now is None:
                    rebound.append((slot, part, torch.zeros_like(part)))
                elif now.is_sparse or now.data_ptr() != part.data_ptr() or now.stride() != part.stride():
                    rebound.append((slot, part, now.detach().to_dense().clone()))
            for slot, part, values in rebound:
                setattr(slot.tensor, attribute, part.copy_(values).detach())

    def _parts_of(self, name: str) -> list[tuple[Slot, torch.Tensor]]:
        flat = self.flats[name]
        if name not in self._parts or self._parts[name][0] is not flat:  # a checkpoint replaces it
            self._parts[name] = flat, [(slot, slot.part_of(flat)) for slot in self.slots_of(name)]
        return self._parts[name][1]
