"""A PyTorch model with its data, for any strategy to train; see docs/pytorch-workloads.md."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from .errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True, eq=False)
class Task:
    """By default `model(batch)` returns the batch's mean loss, or a dict with "loss". A dict batch is passed
    as keywords if `forward` names its keys.

    model       an nn.Module; or a class or function that builds one, so that seeds vary its start weights and
                its keyword arguments are options
    train       a Dataset, or a function (node, nodes) that gives each node its own. Without the two Datasets
                the model trains on the run's `data`, in batches of (inputs, targets)
    collate     makes a batch from a list of samples
    loss        for a model that maps inputs to outputs: the loss is then loss(model(inputs), targets)
    metrics     further figures by name, each a function (output, batch) that gives the batch's mean
    labels      for sharding by classes: each training sample's class, or a function of the sample
    roles       by a tensor's name or a pattern, where the ones that are found are wrong
    flops       of one sample's forward and backward pass; by default its matrix products are counted
    context     the tokens of a sample, when the run's data is text
    """

    model: "nn.Module | Callable[..., nn.Module]"
    train: Any = None
    validation: Any = None
    _: KW_ONLY
    collate: Callable[[list[Any]], Any] | None = None
    loss: Callable[[Any, Any], "Tensor"] | None = None
    metrics: Mapping[str, Callable[[Any, Any], Any]] = field(default_factory=dict)
    labels: Sequence[Any] | Callable[[Any], Any] | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    flops: float | None = None
    context: int | None = None

    def __post_init__(self) -> None:
        if (self.train is None) != (self.validation is None):
            raise UsageError("a Task needs both train and validation, or neither to train on the run's data")
        if not isinstance(self.metrics, Mapping) or "loss" in self.metrics:
            raise UsageError("a Task's metrics are a dict of functions (output, batch), none named 'loss'")
        functions = {"model": self.model, "collate": self.collate, "loss": self.loss, **self.metrics}
        for name, function in functions.items():
            if not callable(function) and (function is not None or name == "model"):
                raise UsageError(f"a Task's {name} must be callable, and {function!r} is not")
        if any(weight.requires_grad for weight in getattr(self.loss, "parameters", list)()):
            raise UsageError(
                "a Task's loss has parameters, which nothing would train; make it part of the model"
            )
        if self.flops is not None and not 0 < self.flops < math.inf:
            raise UsageError(f"a Task's flops must be a number above 0, not {self.flops!r}")
        if self.context is not None and (self.train is not None or self.context < 1):
            raise UsageError(f"context={self.context} must be 1 or more, and is for a Task without Datasets")
        if self.labels is not None and self.train is None:
            raise UsageError(
                "the run's data has its own labels; leave labels out, or give the Task its Datasets"
            )
