"""What a forward pass returns, and how the passes over a batch's parts add up to the whole batch's."""

import contextlib
import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ...errors import UsageError
from .. import line
from .batches import on_device
from .seeding import kept_torch_generators
from .task_file import TaskFile

# A number that is on a device stays there until the backward pass has been queued, since reading it waits.
Number = float | torch.Tensor

# If 256 samples all had a loss, hardly one in a hundred lacks it, and so many drawn at random never all do.
_SAMPLES_SURE_TO_COUNT = 4


@dataclass
class Score:
    loss: torch.Tensor  # a scalar
    weight: float  # what the means are over: forward's `count`, or else the samples
    metrics: dict[str, Number] = field(default_factory=dict)
    has_count: bool = False

    @property
    def figures(self) -> dict[str, float]:
        return {"loss": float(self.loss.detach())} | _read([self.metrics])[0]


def mean_figures(scores: Sequence[Score]) -> dict[str, float]:
    """Each figure's weighted mean over the scores that have it."""
    return _means([(score.weight, score.figures) for score in scores if score.weight > 0])


def mean_metrics(scores: Sequence[Score]) -> dict[str, float]:
    """The same without the loss, which is not read."""
    counted = [score for score in scores if score.weight > 0]
    metrics = _read([score.metrics for score in counted])
    return _means([(score.weight, own) for score, own in zip(counted, metrics, strict=True)])


def _read(parts: list[dict[str, Number]]) -> list[dict[str, float]]:
    """With one wait for all."""
    unread = [value for part in parts for value in part.values() if isinstance(value, torch.Tensor)]
    values = iter(torch.stack(unread).tolist() if unread else ())
    return [
        {name: next(values) if isinstance(value, torch.Tensor) else value for name, value in part.items()}
        for part in parts
    ]


def _means(counted: list[tuple[float, dict[str, float]]]) -> dict[str, float]:
    means = {}
    for name in dict.fromkeys(name for _, figures in counted for name in figures):
        terms = [(weight, figures[name]) for weight, figures in counted if name in figures]
        means[name] = sum(weight * value for weight, value in terms) / sum(weight for weight, _ in terms)
    return means


class Scorer:
    def __init__(
        self, file: TaskFile, *, counts: bool = True, anchor: Any = None, bf16: bool = False
    ) -> None:
        """`anchor` is a sample that has a loss. Without `counts`, every sample weighs 1."""
        self._file, self._model = file, file.model
        self._forward_takes: Mapping[str, inspect.Parameter] = (
            inspect.signature(file.model.forward).parameters if file.takes_keywords else {}
        )
        self._counts = counts
        self._anchor = anchor
        self._bf16 = bf16
        self._device = line.current.wire.device

    def __call__(self, samples: list[Any], *, may_be_empty: bool = True) -> Score:
        """Finding out whether the samples have anything to score takes a wait for the device."""
        score = self._forward(samples)
        is_in_doubt = may_be_empty and not score.has_count and self._anchor is not None
        if is_in_doubt and math.isnan(score.loss.item()) and self._weigh_nothing(samples):
            score.weight = 0
        return score

    def can_share_a_batch(self, samples: list[Any]) -> bool:
        try:
            self._file.collate(samples)
        except RuntimeError:  # their lengths differ
            return False
        return True

    def _is_for_keywords(self, batch: object) -> bool:
        taken = self._forward_takes
        takes_only_keywords = [each.kind for each in taken.values()] == [inspect.Parameter.VAR_KEYWORD]
        return isinstance(batch, Mapping) and (takes_only_keywords or not taken.keys().isdisjoint(batch))

    def _figures_of(self, batch: Any) -> dict[Any, Any]:
        task = self._file.task
        if task.loss is not None:
            if not isinstance(batch, list | tuple) or len(batch) != 2:
                raise UsageError(
                    f"a Task with a loss needs batches of (inputs, targets), not {type(batch).__name__}"
                )
            output = self._model(batch[0])
            returned: dict[Any, Any] = {"loss": task.loss(output, batch[1])}
        else:
            output = self._model(**batch) if self._is_for_keywords(batch) else self._model(batch)
            returned = dict(output.items()) if isinstance(output, Mapping) else {"loss": output}
        for name, metric in task.metrics.items():
            with torch.no_grad():
                returned[name] = _number(metric(output, batch), may_have_axes=True)
            if returned[name] is None:
                raise UsageError(f"the Task's metric '{name}' must give one number, the batch's mean")
        return returned

    def _precision(self) -> contextlib.AbstractContextManager[Any]:
        if not self._bf16:
            return contextlib.nullcontext()
        # The cache knows a weight by its object, which serves every node.
        return torch.autocast(self._device.type, torch.bfloat16, cache_enabled=False)

    def _forward(self, samples: list[Any]) -> Score:
        batch = self._file.collate(samples)
        if self._device.type != "cpu":
            batch = on_device(batch, self._device)
        with self._precision():
            returned = self._figures_of(batch)
        loss = returned.pop("loss", None)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            found = (
                f"a tensor of shape {list(loss.shape)}"
                if isinstance(loss, torch.Tensor)
                else type(loss).__name__
            )
            raise UsageError(
                f"MODEL's forward must return the batch's mean loss, or a dict with 'loss'; it gave {found}. "
                "For a model that returns its outputs, give a Task its loss"
            )
        score = Score(loss.reshape(()), len(samples))
        if (count := returned.pop("count", None)) is not None and self._counts:
            score.weight, score.has_count = _checked_count(count), True
        for name, value in returned.items():
            # In a batch of one, a list with a value for each sample would pass for a number.
            if (number := _number(value, may_have_axes=len(samples) > 1 or name == "accuracy")) is not None:
                score.metrics[str(name)] = number
        return score

    def _weigh_nothing(self, samples: list[Any]) -> bool:
        """A mean over no tokens is NaN, and so is a loss that has diverged. Only the first is NaN without
        dropout too, and yet leaves the loss of another sample beside them a number.
        """
        was_training = self._model.training
        self._model.eval()
        try:
            with kept_torch_generators(), torch.no_grad():
                if not math.isnan(self._forward(samples).loss.item()):
                    return False
                joined = [*samples, self._anchor]
                if self.can_share_a_batch(joined) and math.isfinite(self._forward(joined).loss.item()):
                    return True
                return self._have_no_gradient(samples)
        finally:
            self._model.train(was_training)

    @torch.enable_grad()
    def _have_no_gradient(self, samples: list[Any]) -> bool:
        """As cross_entropy has none when it ignores every label. A NaN in the data or weights would
        spread.
        """
        trained = [parameter for parameter in self._model.parameters() if parameter.requires_grad]
        gradients = torch.autograd.grad(self._forward(samples).loss, trained, allow_unused=True)
        return not any(gradient is not None and gradient.to_dense().any() for gradient in gradients)

    def add_gradients(
        self,
        dataset: Any,
        indices: list[int],
        micro_batch: int,
        gradients: Sequence[torch.Tensor],
        *,
        all_samples_count: bool,
    ) -> list[Score]:
        """Adds the gradient of the micro-batches' weighted mean loss to the parameters' `gradients`.
        `all_samples_count` if the samples are drawn at random, and a probe has found none without a loss.
        """
        parts = [indices[start : start + micro_batch] for start in range(0, len(indices), micro_batch)]
        before = [gradient.clone() for gradient in gradients] if len(parts) > 1 else []
        scores: list[Score] = []
        # The total weight is known only at the end, so the first part that counts gives an estimate.
        estimate = 0.0
        for part in parts:
            is_sure = all_samples_count and len(part) >= _SAMPLES_SURE_TO_COUNT
            score = self([dataset[index] for index in part], may_be_empty=not is_sure)
            if score.weight > 0:
                estimate = estimate or score.weight / len(part) * len(indices)
                torch.autograd.backward(score.loss * (score.weight / estimate if len(parts) > 1 else 1))
            score.loss = score.loss.detach()
            scores.append(score)
        total = sum(score.weight for score in scores)
        if total > 0 and total != estimate and len(parts) > 1:
            for gradient, earlier in zip(gradients, before, strict=True):
                gradient.sub_(earlier).mul_(estimate / total).add_(earlier)
        return scores


def _number(value: Any, *, may_have_axes: bool) -> Number | None:
    if isinstance(value, torch.Tensor | np.ndarray | np.number):
        is_single = value.ndim == 0 or (may_have_axes and math.prod(value.shape) == 1)
        if is_single and isinstance(value, torch.Tensor) and not value.is_cpu:
            return value.detach().reshape(()).to(torch.float64, copy=True)
        return float(value.item()) if is_single else None
    return float(value) if isinstance(value, int | float) else None


def _checked_count(count: Any) -> float:
    given = _number(count, may_have_axes=True)
    number = None if given is None else float(given)
    if number is None or not 0 <= number < math.inf:
        raise UsageError(
            f"MODEL's forward returned the count {count!r}; it must be one number, 0 or more: "
            "how many tokens or items the batch's loss is the mean of"
        )
    return number
