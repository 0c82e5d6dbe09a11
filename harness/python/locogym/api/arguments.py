"""Python's values as the program's arguments."""

import functools
import hashlib
import inspect
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..keywords import keywords_of, name_of, spelled
from ..parcel import packed, write_once, write_parcel
from ..task import Task

PathLike = str | os.PathLike[str]
# What the functions here set themselves, or have no use for.
_NOT_SETTINGS = ("json", "help", "out", "no_report", "name", "format", "orders")


@dataclass(frozen=True)
class Component:
    """A strategy or a model."""

    spec: str  # as on the command line
    name: str  # for people


def database_path(db: PathLike | None) -> Path:
    """Absolute, so that a result outlives a change of the working folder."""
    return Path((os.environ.get("LOCOGYM_DB") or "locogym.db") if db is None else db).absolute()


def _store_of(database: Path) -> Path:
    """Relative if that is shorter, since runs show their files' names."""
    store = database.with_name(f"{database.name}-objects")
    return (
        store.relative_to(Path.cwd()) if database.parent == Path.cwd() and store.name[0].isalnum() else store
    )


def flags(settings: Mapping[str, Any], database: Path) -> list[str]:
    """None leaves a setting out, as does False."""
    words = []
    for key, value in settings.items():
        flag = f"--{key.replace('_', '-')}"
        if key in _NOT_SETTINGS:
            raise UsageError(f"'{key}' is no setting; leave it out")
        if value is True:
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
        text = json.dumps(value)
        file = _store_of(database) / hashlib.sha256(text.encode()).hexdigest()[:12] / "network.json"
        return Component(str(write_once(file, text.encode())), text)
    if not isinstance(value, str | os.PathLike | int | float) and getattr(value, "ndim", None) != 0:
        raise UsageError(
            f"{key} must be one number, text or path, not a {type(value).__name__}. Datasets go in a Task, "
            "and compare() takes lists."
        )
    return Component(spelled(value), spelled(value))


def strategy_component(strategy: Any, database: Path, *, is_submission: bool = False) -> Component:
    """A submission runs with its defaults, so its options go into its file."""
    if isinstance(strategy, Tuned):
        return strategy.component(database, is_submission=is_submission)
    if isinstance(strategy, str | os.PathLike):
        return Component(str(strategy), str(strategy))
    if not callable(strategy) and not hasattr(strategy, "_init_node"):
        raise UsageError(
            f"{strategy!r:.100} is no strategy; give a name, a file, a class with _init_node, zero_grad and "
            "step, or an object of one"
        )
    is_maker = isinstance(strategy, type) or not hasattr(strategy, "_init_node")
    maker = strategy if is_maker else _maker_of(strategy)
    if maker is None:
        return _parcel(
            strategy, {}, "STRATEGY", name_of(strategy), database, is_submission, takes_options=False
        )
    bare, options = _split(maker)
    if is_submission:
        bare, options = (functools.partial(bare, **options) if options else bare), {}
    return _parcel(bare, options, "STRATEGY", name_of(bare), database, is_submission, takes_options=True)


def model_component(model: Any, database: Path) -> Component:
    if isinstance(model, str | os.PathLike):
        return Component(str(model), str(model))
    if not isinstance(model, Task) and not callable(model):
        raise UsageError(
            f"{model!r:.100} is no model; give a name, a file, a Task, or a function that builds one"
        )
    inner = model.model if isinstance(model, Task) else model
    is_built = hasattr(type(inner), "forward")
    return _parcel(
        model, {}, "MODEL", name_of(inner), database, is_portable=False, takes_options=not is_built
    )


def _parcel(
    value: Any,
    options: Mapping[str, Any],
    variable: str,
    name: str,
    database: Path,
    is_portable: bool,
    *,
    takes_options: bool,
) -> Component:
    stem = re.sub(r"\W", "", name) or variable.lower()
    file = write_parcel(
        value, variable, stem, _store_of(database), takes_options=takes_options, is_portable=is_portable
    )
    typed = ",".join(f"{key}={spelled(each)}" for key, each in options.items())
    return Component(f"{file}:{typed}", f"{stem}:{typed}") if typed else Component(str(file), stem)


def _split(maker: Callable[..., Any]) -> tuple[Callable[..., Any], dict[str, Any]]:
    """A partial's keywords as options, if all can be typed as such."""
    if not isinstance(maker, functools.partial) or maker.args:
        return maker, {}
    try:
        keywords = {each.name: each for each in keywords_of(maker.func)}
    except UsageError:  # it needs an argument that only the partial has
        return maker, {}
    for name, value in maker.keywords.items():
        is_plain = not isinstance(value, str) or re.fullmatch(r"[^\s,()\[\]]+", value)
        if name not in keywords or not keywords[name].could_be(value) or not is_plain:
            return maker, {}
    return maker.func, dict(maker.keywords)


def _maker_of(strategy: object) -> Callable[..., Any] | None:
    """Its class with the options that it was built from, if building that again gives the same object."""
    cls = type(strategy)
    try:
        values = {
            each.name: (getattr(strategy, each.name, each.default), each.default) for each in keywords_of(cls)
        }
        given = {name: value for name, (value, default) in values.items() if value != default}
        if inspect.Parameter.empty in given.values():
            return None
        maker = functools.partial(cls, **given)
        return maker if packed(maker()) == packed(strategy) else None
    except Exception:  # the object itself travels then, and its own faults show in the run
        return None


@dataclass(frozen=True)
class Tuned:
    """A sweep's best setting. It goes wherever a strategy does."""

    strategy: Any  # as the sweep was given it
    spec: str  # with its options, as on the command line
    values: Mapping[str, Any]  # of what was varied, by keys such as "strategy.H"
    run_id: int  # of its first run
    val_loss: float | None  # over its seeds
    seconds_to_target: float | None

    @property
    def options(self) -> dict[str, Any]:
        """The strategy's own among `values`, as keyword arguments."""
        return {
            key.removeprefix("strategy."): v for key, v in self.values.items() if key.startswith("strategy.")
        }

    def component(self, database: Path, *, is_submission: bool) -> Component:
        if isinstance(self.strategy, str | os.PathLike) or "strategy" in self.values:
            return Component(self.spec, self.spec)
        is_maker = isinstance(self.strategy, type) or not hasattr(self.strategy, "_init_node")
        maker = self.strategy if is_maker else _maker_of(self.strategy)
        if maker is None:
            return strategy_component(self.strategy, database, is_submission=is_submission)
        return strategy_component(
            functools.partial(maker, **self.options), database, is_submission=is_submission
        )

    def __repr__(self) -> str:
        values = ", ".join(f"{key.removeprefix('strategy.')}={value}" for key, value in self.values.items())
        return f"Tuned({values}; val_loss={self.val_loss}, seconds_to_target={self.seconds_to_target})"
