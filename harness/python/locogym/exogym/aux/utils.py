"""The mixin that describes an object's settings, and the choice of a device."""

from collections.abc import Collection
from typing import Any

import torch


class LogModule:
    def __config__(self, remove_keys: Collection[str] | None = None) -> dict[str, Any]:
        """The public attributes. Any that is not a plain value appears as its type's name."""
        return {
            name: value if isinstance(value, bool | int | float | str | None) else type(value).__name__
            for name, value in vars(self).items()
            if not name.startswith("_") and name not in (remove_keys or ())
        }


def get_device() -> str:
    """Where Trainer trains a model, unless it is told otherwise."""
    return "cuda" if torch.cuda.is_available() else "cpu"
