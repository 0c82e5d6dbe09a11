"""Strategies and models, in whatever form they come, as the command line names them."""

import contextlib
import functools
import inspect
import json
import os
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..keywords import keywords_of, name_of, plain, spelled
from ..parcel import Prebuilt, packed, write_parcel
from ..task import Task

Maker = Callable[..., Any]
_OF_STRATEGY = "strategy."


@dataclass(frozen=True)
class Component:
    spec: str  # as on the command line
    name: str  # for people


def store_of(database: Path) -> Path:
    """Where objects go. It is relative if that is shorter, since runs show their files' names."""
    store = database.with_name(f"{database.name}-objects")
    return Path(store.name) if database.parent == Path.cwd() and store.name[0].isalnum() else store


def strategy_component(strategy: Any, database: Path, *, is_submission: bool = False) -> Component:
    """A submission runs with its defaults, so its options go into its file."""
    if isinstance(strategy, Tuned):
        strategy = strategy.for_use()
    if isinstance(strategy, str | os.PathLike):
        return Component(str(strategy), str(strategy))
    if not callable(strategy) and not hasattr(strategy, "_init_node"):
        raise UsageError(
            f"{strategy!r:.100} is no strategy; give a name, a file, a class with _init_node, zero_grad and "
            "step, or an object of one"
        )
    maker = _maker_of(strategy)
    value, options = (strategy, {}) if maker is None else (maker, {}) if is_submission else _split(maker)
    if maker is not None and maker is not strategy:
        value = Prebuilt(value, strategy, options)
    file = write_parcel(
        value,
        "STRATEGY",
        _stem_of(value),
        store_of(database),
        takes_options=maker is not None,
        is_portable=is_submission,
    )
    return _with_options(file, options)


def model_component(model: Any, database: Path) -> Component:
    if isinstance(model, str | os.PathLike):
        return Component(str(model), str(model))
    if not isinstance(model, Task) and not callable(model):
        raise UsageError(
            f"{model!r:.100} is no model; give a name, a file, a Task, or a function that builds one"
        )
    model, options = (model, {}) if isinstance(model, Task) else _split(model)
    inner = model.model if isinstance(model, Task) else model
    is_built = hasattr(type(inner), "forward")
    file = write_parcel(model, "MODEL", _stem_of(inner), store_of(database), takes_options=not is_built)
    return _with_options(file, options)


def _stem_of(value: object) -> str:
    return re.sub(r"\W", "", name_of(value)) or "object"


def _with_options(file: Path, options: Mapping[str, Any]) -> Component:
    typed = ":" * bool(options) + ",".join(f"{key}={spelled(each)}" for key, each in options.items())
    return Component(f"{file}{typed}", f"{file.stem}{typed}")


def _split(maker: Maker) -> tuple[Maker, dict[str, Any]]:
    """A partial's keywords as options, if all can be typed as such."""
    if not isinstance(maker, functools.partial) or maker.args:
        return maker, {}
    try:
        keywords = {each.name: each for each in keywords_of(maker.func)}
    except UsageError:  # it needs an argument that only the partial has
        return maker, {}
    options = {name: plain(value) for name, value in maker.keywords.items()}
    for name, value in options.items():
        can_be_typed = not isinstance(value, str) or re.fullmatch(r"[^\s,()\[\]]+", value)
        if name not in keywords or not keywords[name].could_be(value) or not can_be_typed:
            return maker, {}
    return maker.func, options


def _maker_of(strategy: Any) -> Maker | None:
    """Of an object: its class with the options that it was built from, if those give the same again."""
    if isinstance(strategy, type) or not hasattr(strategy, "_init_node"):
        maker: Maker = strategy
        return maker
    cls: Any = type(strategy)
    try:
        kept = [(each, getattr(strategy, each.name, each.default)) for each in keywords_of(cls)]
        given = {each.name: value for each, value in kept if plain(value) != each.default}
        if any(value is inspect.Parameter.empty for _, value in kept):
            return None
        rebuild = functools.partial(cls, **given)
        return rebuild if packed(rebuild()) == packed(strategy) else None
    except Exception:  # it then has no options, and its own faults show in the run
        return None


def typed_values(texts: Mapping[str, str]) -> dict[str, Any]:
    """A sweep's values by key, as numbers and lists where they are such."""
    values: dict[str, Any] = dict(texts)
    for key, text in texts.items():
        with contextlib.suppress(ValueError):
            values[key] = json.loads(text)
    return values


class Tuned:
    """A sweep's best setting. It goes wherever a strategy does."""

    def __init__(self, strategy: Any, trial: Mapping[str, Any], entry: Mapping[str, Any]) -> None:
        """`strategy` is as the sweep was given it. The other two are from the sweep's JSON."""
        texts: Mapping[str, str] = entry["values"]
        values = typed_values(texts)
        self.run_id: int = trial["id"]  # of its first run
        self.val_loss: float | None = (entry["final_loss"] or {}).get("mean")
        self.seconds_to_target: float | None = (entry["seconds_to_target"] or {}).get("mean")
        # What was varied: the strategy's options, and the run's other settings.
        self.options = {
            k.removeprefix(_OF_STRATEGY): v for k, v in values.items() if k.startswith(_OF_STRATEGY)
        }
        self.settings = {k: v for k, v in values.items() if k.partition(".")[0] != "strategy"}

        self._strategy = (
            trial["strategy"] if strategy is None or isinstance(strategy, str | os.PathLike) else strategy
        )
        if not isinstance(self._strategy, str) and self.options and (maker := _maker_of(strategy)):
            for each in keywords_of(maker):
                if each.name in self.options:
                    is_text = each.kind in ("text", "choice")
                    checked = texts[_OF_STRATEGY + each.name] if is_text else self.options[each.name]
                    self.options[each.name] = each.argument(checked)
            self._strategy = functools.partial(maker, **self.options)

    def for_use(self) -> Any:
        """The strategy with its options."""
        if self.settings:
            warnings.warn(
                f"a sweep's best stands for its strategy alone, and not for {self.settings}", stacklevel=4
            )
        return self._strategy

    def __repr__(self) -> str:
        values = ", ".join(f"{key}={value}" for key, value in (self.options | self.settings).items())
        return f"Tuned({values}; val_loss={self.val_loss}, seconds_to_target={self.seconds_to_target})"
