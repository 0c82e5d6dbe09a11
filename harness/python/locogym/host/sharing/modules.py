"""The author's own modules, which each node imports afresh. Installed packages are imported once for all."""

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType
from typing import Any

from ...installation import LIBRARY_FOLDERS
from ..node import MODULE_NAME


class OwnModules:
    def __init__(self) -> None:
        self.modules: dict[str, Any] = {"__main__": ModuleType("__main__")}
        self._path = list(_FIRST_PATH)

    def move_in(self) -> None:
        sys.modules.update(self.modules)
        sys.path = self._path

    def move_out(self) -> None:
        self.take_stock()
        self._path = sys.path
        self.modules = {name: sys.modules.pop(name) for name in self.modules if name in sys.modules}

    def take_stock(self) -> None:
        """Sorts the modules that were imported since the last call."""
        if len(sys.modules) == len(_SHARED) + len(self.modules):
            return
        _SHARED.intersection_update(sys.modules)
        for name in sys.modules.keys() - _SHARED - self.modules.keys():
            if name == MODULE_NAME or any(map(_is_authors, _places_of(sys.modules[name]))):
                self.modules[name] = sys.modules[name]
            else:
                _SHARED.add(name)

    def compiled(self) -> str | None:
        """One of them that cannot be imported twice."""
        suffixes = tuple(EXTENSION_SUFFIXES)
        found = (
            name
            for name, module in self.modules.items()
            if any(p.endswith(suffixes) for p in _places_of(module))
        )
        return next(found, None)


def _places_of(module: Any) -> list[str]:
    attributes = getattr(module, "__dict__", {})
    file = attributes.get("__file__")
    return [file] if isinstance(file, str) else list(attributes.get("__path__", ()))


def _is_authors(place: str) -> bool:
    return os.path.isabs(place) and not f"{place}/".startswith(LIBRARY_FOLDERS)  # noqa: PTH117


_FIRST_PATH = tuple(sys.path)
_SHARED = sys.modules.keys() - {"__main__"}
