"""Finds the author's code in a library, as after `dist.all_reduce = mine`, where all nodes would run it."""

import functools
import operator
import sys
from collections.abc import Collection, Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

# Each library module and class by name, with the values that it had when it was last searched.
_searched: dict[str, tuple[Mapping[str, Any], list[Any]]] = {}


def note_libraries() -> None:
    """As they are before any file has run, so that a search need only look at what has changed."""
    for _ in _changed_namespaces(["__main__"]):
        pass


def first_patch(authors_modules: Collection[str]) -> str | None:
    for owner, namespace in _changed_namespaces(authors_modules):
        for name, value in list(namespace.items()):
            is_own_stream = owner == "sys" and name in ("stdout", "stderr")
            if _module_of(value) in authors_modules and not is_own_stream:
                return f"{owner}.{name}"
    return None


def _changed_namespaces(left_out: Collection[str]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    waiting: list[tuple[str, Mapping[str, Any]]] = [
        (name, vars(module))
        for name, module in list(sys.modules.items())
        if name not in _searched and name not in left_out and issubclass(type(module), ModuleType)
    ]
    waiting += [
        (name, namespace)
        for name, (namespace, values) in _searched.items()
        if len(namespace) != len(values) or not all(map(operator.is_, namespace.values(), values))
    ]
    for owner, namespace in waiting:
        yield owner, namespace
        _searched[owner] = namespace, list(namespace.values())
        for value in _searched[owner][1] if owner in sys.modules else ():
            if issubclass(type(value), type) and (home := _module_of(value)) not in left_out:
                name = f"{home}.{value.__qualname__}"
                if name not in _searched:
                    _searched[name] = vars(value), []
                    waiting.append((name, vars(value)))


def _module_of(value: Any) -> str | None:
    """It runs no code of the value's, which may be a lazy module."""
    kind = type(value)
    if kind is FunctionType:
        return str(value.__globals__.get("__name__"))
    if kind in (MethodType, staticmethod, classmethod):
        return _module_of(value.__func__)
    if kind is functools.partial or kind is property:
        return _module_of(value.fget if kind is property else value.func)
    name = vars(value if issubclass(kind, type) else kind).get("__module__")
    return name if type(name) is str else None
