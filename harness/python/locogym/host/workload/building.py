"""From whatever a file sets MODEL to, to a Task whose model is built."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

from torch import nn

from ...errors import UsageError
from ...keywords import Keyword, arguments_from, keywords_of, parameters_of
from ...task import Task
from ..author import describe, refuse_unforeseen_maker
from .lent_data import SHAPE_ARGUMENTS, shape_arguments


def _is_maker(given: object) -> bool:
    return callable(given) and not isinstance(given, nn.Module)


def _supplied(maker: Callable[..., Any]) -> list[str]:
    required = (each.name for each in parameters_of(maker) if each.default is inspect.Parameter.empty)
    return [name for name in required if name in SHAPE_ARGUMENTS]


def model_keywords(module: ModuleType) -> list[Keyword] | None:
    """None if the model comes built."""
    given = getattr(module, "MODEL", None)
    maker: Any = given.model if isinstance(given, Task) else given
    return keywords_of(maker, _supplied(maker)) if _is_maker(maker) else None


def built_task(module: ModuleType, name: str, checked: dict[str, Any] | None) -> Task:
    """`checked` has the options that were given, if the harness knows that there are any."""
    keywords = model_keywords(module)
    if keywords is not None and checked is None:
        refuse_unforeseen_maker(name, "MODEL")
    arguments = arguments_from(keywords or (), checked or {})
    context = ({each.name: each.default for each in keywords or ()} | arguments).get("context")

    taken_from_data: list[str] = []

    def refuse_two_sources(has_datasets: bool) -> None:
        if has_datasets and taken_from_data:
            raise UsageError(
                f"in '{name}', the model has its own Datasets, so the run's data cannot give it "
                f"'{taken_from_data[0]}'; give that argument a default"
            )

    def built(given: Any, *, has_datasets: bool) -> Any:
        if not _is_maker(given):
            return given
        taken_from_data.extend(_supplied(given))
        refuse_two_sources(has_datasets)
        own = shape_arguments(_supplied(given)) | arguments
        arguments.clear()  # they are the outermost function's
        try:
            return given(**own)
        except UsageError as error:
            raise UsageError(f"cannot build the MODEL of '{name}': {error}") from None
        except Exception as error:
            raise UsageError(f"cannot build the MODEL of '{name}': {describe(error)}") from None

    given = built(getattr(module, "MODEL", None), has_datasets=hasattr(module, "TRAIN_DATASET"))
    model = built(given.model, has_datasets=given.train is not None) if isinstance(given, Task) else given
    if not isinstance(model, nn.Module):
        raise UsageError(
            f"'{name}' must set MODEL to an nn.Module whose forward(batch) returns the loss, to a Task, or "
            "to a class or function that builds one"
        )
    task = replace(given, model=model) if isinstance(given, Task) else _task_of_variables(module, name, model)
    refuse_two_sources(task.train is not None)
    for variable, passed in (("TRAIN_DATASET", task.train is not None), ("ROLES", bool(task.roles))):
        if isinstance(given, Task) and hasattr(module, variable) and not passed:
            raise UsageError(
                f"in '{name}', MODEL is a Task, so {variable} would be ignored; pass it to the Task"
            )
    if task.train is None and isinstance(context, int):
        if task.context not in (None, context):
            raise UsageError(
                f"in '{name}', the Task has context={task.context} and its model {context}; keep one"
            )
        return replace(task, context=context)
    return task


def _task_of_variables(module: ModuleType, name: str, model: nn.Module) -> Task:
    variables = vars(module)
    missing = [each for each in ("TRAIN_DATASET", "VAL_DATASET") if variables.get(each) is None]
    if len(missing) == 1:
        raise UsageError(f"'{name}' must set {missing[0]} to a Dataset with len(), indexing and some samples")
    return Task(
        model, variables.get("TRAIN_DATASET"), variables.get("VAL_DATASET"), roles=variables.get("ROLES", {})
    )
