"""The run's --data, which stays in the harness; see harness/host/lent_data.hpp."""

from dataclasses import dataclass
from typing import Any

import torch

from ...errors import UsageError
from .. import line

# A model's class or function is given those of these that it names without a default.
SHAPE_ARGUMENTS = ("vocabulary", "classes", "input_shape")


def shape_arguments(names: list[str]) -> dict[str, Any]:
    if not names:
        return {}
    shape, _ = line.current.wire.ask({"kind": "data_shape"})
    shape["input_shape"] = tuple(shape["input"])
    for name in names:
        if not shape[name]:
            offered = " and ".join(each for each in SHAPE_ARGUMENTS if shape[each])
            raise UsageError(f"the model takes '{name}', but this data has only {offered}; give other --data")
    return {name: shape[name] for name in names}


@dataclass
class LentSamples:
    split: str
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[torch.Tensor, ...]:
        head, parts = line.current.wire.ask({"kind": "sample", "split": self.split, "index": index})
        return tuple(part.view(shape) for part, shape in zip(parts, head["shapes"], strict=True))


def lent_datasets(name: str, context: int | None) -> tuple[LentSamples, LentSamples]:
    is_text = line.current.wire.ask({"kind": "data_shape"})[0]["vocabulary"] > 0
    if is_text and context is None:
        raise UsageError(
            f"'{name}' must set TRAIN_DATASET and VAL_DATASET, or to train on the run's text say how many "
            "tokens a sample has: by Task(model, context=64), or an option `context` of the model's class"
        )
    sizes, _ = line.current.wire.ask({"kind": "data_sizes", "context": context if is_text else 0})
    return LentSamples("train", sizes["train"]), LentSamples("validation", sizes["validation"])
