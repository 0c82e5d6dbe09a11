"""A strategy's state as bytes. Only the child ever unpickles them."""

import gc
import importlib
import io
import marshal
import pickle
import random
import sys
import types
import weakref
from collections import deque
from typing import Any

import numpy as np
import torch

from . import line, link
from .aliases import present_name
from .calls import Call
from .identity import Identity
from .model import Replica

# The kinds of a file's global variables that are state rather than code.
_DATA = (
    *(bool, int, float, str, types.NoneType, list, dict, set, deque, torch.Tensor, np.ndarray),
    *(torch.Generator, random.Random, np.random.Generator, np.random.RandomState),
)


class State:
    """By state_dict() and load_state_dict() if the strategy has both, else by pickling its attributes."""

    def __init__(
        self, strategy: Any, module: types.ModuleType, replica: Replica, identity: Identity | None
    ) -> None:
        """With an `identity`, it is the state that passes from one node to another."""
        self._identity = identity
        self._strategy = strategy
        self._module = module
        self._replica = replica
        self._has_state_dict = hasattr(strategy, "state_dict") and hasattr(strategy, "load_state_dict")
        # What the resumed process has already, and the pickle only points to.
        self._live = {"strategy": strategy} | {f"tensor {slot.name}": slot.tensor for slot in replica.slots}
        self._live |= {f"module {name}": part for name, part in replica.module.named_modules()}

    def save(self) -> tuple[bytes, int]:
        """And how many of the bytes repeat the model's tensors, which the harness saves too."""
        gc.collect()  # lets go of calls that nothing can wait for any more
        tensors = [slot.tensor for slot in self._replica.slots]
        state = {
            "generators": (random.getstate(), np.random.get_state(), torch.get_rng_state()),
            "device": line.current.wire.device.type,
            "device_generators": [each.get_state() for each in line.current.wire.device_generators],
            "next_id": line.current.next_id,
            "awaited": line.current.awaited,
            "groups_made": dict(line.current.groups_made),
            "gradients": [tensor.grad for tensor in tensors],
        }
        if self._has_state_dict:
            state["state_dict"] = self._strategy.state_dict()
        else:
            state["attributes"] = object.__getstate__(self._strategy)
            # A parameter may be a view of one of the strategy's tensors, and must be so again.
            state["tensors"] = [(t.data, t.requires_grad, vars(t), _hooks_of(t)) for t in tensors]
            state["unchanged"] = self._identity.unchanged() if self._identity else {}
            state["flats"] = self._replica.flats
            state["globals"] = {
                name: value
                for name, value in vars(self._module).items()
                if isinstance(value, _DATA) and not name.startswith("__")
            }
        file = io.BytesIO()
        pickler = _Pickler(file, self._live)
        try:
            pickler.dump(state)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise RuntimeError(
                f"the strategy cannot be saved ({error}). Give it state_dict() and load_state_dict(), "
                "which leave that out."
            ) from None
        for number in line.current.awaited.keys() - pickler.calls:
            raise RuntimeError(
                f"the call at {line.current.awaited[number]} is in flight, and a checkpoint cannot see it. "
                "Keep its Work and its output in the strategy's state_dict(), or else in its attributes."
            )
        pickler.dump(
            list(line.current.promised)
        )  # only now, so that the check above sees what the strategy keeps
        repeated = pickler.bytes_of([*tensors, *(t.grad for t in tensors if t.grad is not None)])
        return pickle.dumps((pickler.storages, file.getvalue())), repeated

    def load(self, saved: bytes) -> None:
        storages, pickled = pickle.loads(saved)
        unpickler = _Unpickler(file := io.BytesIO(pickled), self._live, storages)
        state = unpickler.load()
        promised = unpickler.load() if file.tell() < len(pickled) else []
        tensors = [slot.tensor for slot in self._replica.slots]
        wire = line.current.wire
        if wire.device.type not in ("cpu", state.get("device")):
            raise RuntimeError("its checkpoint was taken on another kind of device")
        for generator, saved_state in zip(
            wire.device_generators, state.get("device_generators", ()), strict=False
        ):
            generator.set_state(saved_state)
        if "state_dict" in state:
            self._replica.take_weights()
            self._strategy.load_state_dict(state["state_dict"])
        else:
            own = self._identity.values() if self._identity else {}
            _set_attributes(self._strategy, state["attributes"])
            vars(self._module).update(state["globals"])
            if self._identity:
                self._identity.restore(own, state["unchanged"])
            self._replica.flats = state.get("flats", {})
            for tensor, (data, requires_grad, attributes, hooks) in zip(
                tensors, state["tensors"], strict=True
            ):
                tensor.data, tensor.requires_grad = data, requires_grad
                vars(tensor).update(attributes)
                if any(hooks) or any(_hooks_of(tensor)):
                    tensor._backward_hooks, tensor._post_accumulate_grad_hooks = hooks
        for tensor, gradient in zip(tensors, state["gradients"], strict=True):
            _set_gradient(tensor, gradient)
        random.setstate(state["generators"][0])
        np.random.set_state(state["generators"][1])
        torch.set_rng_state(state["generators"][2])
        line.current.next_id = state["next_id"]
        for members, count in state.get("groups_made", {}).items():
            line.current.groups_made[members] = count
        line.current.promised.clear()
        line.current.promised.update(dict.fromkeys(promised))
        # The calls of this process's own _init_node have just been let go. The harness has restored its side.
        gc.collect()
        line.current.dropped.clear()
        line.current.awaited = state["awaited"]


def _hooks_of(tensor: torch.Tensor) -> tuple[Any, Any]:
    return tensor._backward_hooks, tensor._post_accumulate_grad_hooks


def _set_attributes(target: object, state: Any) -> None:
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if hasattr(target, "__dict__"):
        vars(target).clear()
        vars(target).update(attributes or {})
    for name, value in slots.items():
        object.__setattr__(target, name, value)


def _set_gradient(tensor: torch.Tensor, gradient: torch.Tensor | None) -> None:
    tensor.grad = gradient


def _empty_cell() -> types.CellType:
    return types.CellType()


def _fill_cell(cell: types.CellType, contents: tuple[object]) -> None:
    (cell.cell_contents,) = contents


def _make_function(code: bytes, module: str, cells: tuple[types.CellType, ...] | None) -> types.FunctionType:
    return types.FunctionType(marshal.loads(code), vars(sys.modules[module]), closure=cells)


def _finish_function(function: types.FunctionType, state: tuple[Any, Any, dict[str, Any]]) -> None:
    function.__defaults__, function.__kwdefaults__, function.__dict__ = state


def _make_reference(target: object) -> object:
    return weakref.ref(set() if target is None else target)


def _can_be_imported(function: types.FunctionType) -> bool:
    found: object = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is function


class _Pickler(pickle.Pickler):
    """It also keeps views sharing their storage, and saves closures and whole optimizers.

    cloudpickle would give each closure its own copy of the variables that it shares with others, and of the
    globals that it names.
    """

    def __init__(self, file: io.BytesIO, live: dict[str, Any]) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self._names = {id(value): name for name, value in live.items()}
        self._held: list[object] = []  # so that no storage's address is reused
        self._keys: dict[
            int, int
        ] = {}  # by address; they count up, so that the size is the same in every run
        self.storages: dict[int, bytes] = {}
        self.calls: set[int] = set()

    def persistent_id(self, obj: Any) -> object:
        if not isinstance(obj, torch.TypedStorage | torch.UntypedStorage):
            return self._names.get(id(obj))
        storage: Any = getattr(obj, "_untyped_storage", obj)
        key = self._keys.setdefault(storage._cdata, len(self._keys))
        if key not in self.storages:
            self._held.append(storage)
            whole = torch.empty(0, dtype=torch.uint8, device=storage.device)
            on_host = whole.set_(storage, 0, (storage.nbytes(),), (1,)).cpu()
            self.storages[key] = bytes(link.memory_of(on_host))
        named = key, link.dtype_name(getattr(obj, "dtype", torch.uint8))
        return named if storage.device.type == "cpu" else (*named, "on the node's device")

    def bytes_of(self, tensors: list[torch.Tensor]) -> int:
        """Of their storages, as far as it has saved those."""
        keys = {self._keys.get(tensor.untyped_storage()._cdata) for tensor in tensors}
        return sum(len(self.storages[key]) for key in keys if key is not None)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Call):
            self.calls.add(obj.number)
        if isinstance(obj, torch.optim.Optimizer):  # its own __getstate__ drops a subclass's attributes
            return object.__new__, (type(obj),), vars(obj), None, None, _set_attributes
        if isinstance(obj, torch.Tensor) and obj.is_leaf and obj.grad is not None:
            plain = obj.__reduce_ex__(pickle.HIGHEST_PROTOCOL)  # type: ignore[no-untyped-call]
            return *plain, obj.grad, None, None, _set_gradient
        if isinstance(obj, types.FunctionType) and not _can_be_imported(obj):  # as LambdaLR holds
            arguments = marshal.dumps(obj.__code__), obj.__globals__["__name__"], obj.__closure__
            state = obj.__defaults__, obj.__kwdefaults__, vars(obj)
            return _make_function, arguments, state, None, None, _finish_function
        if isinstance(obj, types.CellType):
            try:
                return _empty_cell, (), (obj.cell_contents,), None, None, _fill_cell
            except ValueError:
                return _empty_cell, ()
        if isinstance(obj, weakref.ReferenceType):
            return _make_reference, (obj(),)
        if isinstance(obj, types.ModuleType):
            return importlib.import_module, (obj.__name__,)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, live: dict[str, Any], storages: dict[int, bytes]) -> None:
        super().__init__(file)
        self._live = live
        self._bytes = storages
        self._storages: dict[int, torch.UntypedStorage] = {}

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(present_name(module), name)

    def persistent_load(self, pid: Any) -> object:
        if isinstance(pid, str):
            return self._live[pid]
        key, dtype, *is_on_device = pid
        if key not in self._storages:
            device = line.current.wire.device if is_on_device else "cpu"
            self._storages[key] = link.tensor_of(self._bytes[key]).to(device).untyped_storage()
        typed: Any = torch.TypedStorage
        return typed(wrap_storage=self._storages[key], dtype=getattr(torch, dtype), _internal=True)
