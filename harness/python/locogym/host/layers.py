"""A PyTorch model's modules, described by the process that has them and rebuilt in a strategy's."""

import ast
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

import torch
from torch import nn

NO_FORWARD = (
    "a strategy cannot run the model's forward pass: the harness holds the data, and runs forward and "
    "backward between zero_grad() and step(). Read each parameter's .grad in step()."
)
_LONGEST_SETTING = 1000  # characters

Layer = dict[str, Any]


def refuse_forward(*args: object, **kwargs: object) -> NoReturn:
    raise RuntimeError(NO_FORWARD)


def describe(model: nn.Module) -> str:
    """Each module in the model's order, as a Python literal."""
    first_paths: dict[int, str] = {}
    layers: list[Layer] = []
    for path, module in model.named_modules(remove_duplicate=False):
        first_path = first_paths.setdefault(id(module), path)
        layers.append(
            {"path": path} | (_described(module) if first_path == path else {"same_as": first_path})
        )
    return repr(layers)


def own_attributes(module: nn.Module) -> dict[str, Any]:
    """Without those that every module has, such as its tables of parameters and hooks."""
    inherited = vars(nn.Module())
    return {name: value for name, value in vars(module).items() if name not in inherited}


def _described(module: nn.Module) -> Layer:
    absent = dict([*module._parameters.items(), *module._buffers.items(), *module._modules.items()])
    settings = own_attributes(module)
    # A scripted module is nothing without its compiled code.
    ancestry = (nn.Module,) if isinstance(module, torch.jit.ScriptModule) else type(module).__mro__
    own = dict(module.named_parameters(recurse=False))
    # Those that a strategy cannot train: frozen, or computed from others, as under weight_norm.
    weights = {name: getattr(module, name, None) for name in ("weight", "bias")} | own
    return {
        "classes": [(cls.__module__, cls.__qualname__) for cls in ancestry if issubclass(cls, nn.Module)],
        "settings": {name: value for name, value in settings.items() if _is_literal(value)}
        | {name: None for name, value in absent.items() if value is None},
        "untrained": {
            name: tuple(weight.shape)
            for name, weight in weights.items()
            if isinstance(weight, torch.Tensor) and not (name in own and weight.requires_grad)
        },
    }


def _is_literal(value: object) -> bool:
    if not isinstance(value, bool | int | float | str | tuple | list | dict | None):
        return False
    try:
        return len(text := repr(value)) <= _LONGEST_SETTING and type(ast.literal_eval(text)) is type(value)
    except (ValueError, SyntaxError):
        return False


def rebuild(description: str, tensors: Mapping[str, torch.Tensor]) -> nn.Module:
    """Modules of the model's own classes, around `tensors`, which has a tied tensor under all its names."""
    modules: dict[str, nn.Module] = {}
    for layer in ast.literal_eval(description):
        path = layer["path"]
        modules[path] = modules[layer["same_as"]] if "same_as" in layer else _empty_module(layer)
        if path:
            parent, _, key = path.rpartition(".")
            modules[parent]._modules[key] = modules[path]
    for name, tensor in tensors.items():
        path, _, key = name.rpartition(".")
        vars(modules[path]).pop(key, None)  # a buffer may be named "bias"
        if isinstance(tensor, nn.Parameter):
            modules[path]._parameters[key] = tensor
        else:
            modules[path]._buffers[key] = tensor
    for module in modules.values():
        if isinstance(module, nn.RNNBase):
            module._init_flat_weights()
    vars(modules[""])["forward"] = refuse_forward
    return modules[""]


def _empty_module(layer: Layer) -> nn.Module:
    """Its constructor is not run: that takes arguments which only the model's file knows."""
    module: nn.Module = object.__new__(_class_of(layer["classes"]))
    nn.Module.__init__(module)
    vars(module).update(layer["settings"])
    for name, shape in layer["untrained"].items():
        vars(module)[name] = nn.Parameter(torch.empty(shape, device="meta"), requires_grad=False)
    return module


def _class_of(ancestry: list[tuple[str, str]]) -> Any:
    """The class itself if this process has imported it, or else a namesake on the nearest base it has."""
    known: list[Any] = [getattr(sys.modules.get(package), name, None) for package, name in ancestry]
    nearest = next(cls for cls in known if isinstance(cls, type) and issubclass(cls, nn.Module))
    if nearest is known[0]:
        return nearest
    # A global of this module, so that a checkpoint can name it.
    key = "_".join([*ancestry[0], nearest.__name__]).replace(".", "_")
    members = {"__module__": __name__, "__qualname__": key, "forward": refuse_forward}
    name = ancestry[0][1].rpartition(".")[2]
    return globals().setdefault(key, type(name, (nearest,), members))
