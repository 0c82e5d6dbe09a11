"""Python's values as the program's arguments."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..keywords import plain, spelled
from ..parcel import write_once
from .components import Component, model_component, store_of, strategy_component

PathLike = str | os.PathLike[str]
# What the functions here set themselves, or have no use for.
_NOT_SETTINGS = ("json", "help", "out", "no_report", "name", "format", "orders")


def database_path(db: PathLike | None) -> Path:
    """Absolute, so that a result outlives a change of the working folder."""
    return Path((os.environ.get("LOCOGYM_DB") or "locogym.db") if db is None else db).absolute()


def flags(settings: Mapping[str, Any], database: Path) -> list[str]:
    """None leaves a setting out, as does False."""
    words = []
    for key, value in settings.items():
        flag = f"--{key.replace('_', '-')}"
        if key in _NOT_SETTINGS:
            raise UsageError(f"'{key}' is no setting; leave it out")
        if (value := plain(value)) is True:
            words.append(flag)
        elif value is not None and value is not False:
            text = setting(key, value, database).spec
            words += [f"{flag}={text}"] if text else [flag, text]
    return words


def setting(key: str, value: Any, database: Path) -> Component:
    if key == "model":
        return model_component(value, database)
    if key == "strategy":
        return strategy_component(value, database)
    if key == "network" and isinstance(value, Mapping):
        text = json.dumps(value, default=plain)
        file = store_of(database) / hashlib.sha256(text.encode()).hexdigest()[:12] / "network.json"
        return Component(str(write_once(file, text.encode())), text)
    if not isinstance(plain(value), str | os.PathLike | int | float):
        raise UsageError(
            f"{key} must be one number, text or path, not a {type(value).__name__}. Datasets go in a Task, "
            "and compare() takes lists."
        )
    return Component(spelled(value), spelled(value))
