"""Which weights SPARTA averages at a step."""

import math
from typing import Any

import torch


class IndexSelector:
    """Selects every weight. A subclass overrides get_indices, and may keep `state` by parameter."""

    _shared_generator: torch.Generator | None = None  # from SparseCommunicator; till then, the default one

    def __init__(self, p: float) -> None:
        self.p = p
        self.state: dict[torch.Tensor, Any] = {}

    def get_indices(self, param: torch.Tensor, iteration: int) -> torch.Tensor:
        """A boolean mask of the parameter's shape. `iteration` counts the exchanges, from 0."""
        return torch.ones_like(param, dtype=torch.bool)

    def _shuffled(self, param: torch.Tensor) -> torch.Tensor:
        return torch.randperm(param.numel(), generator=self._shared_generator, device="cpu").to(param.device)


class RandomIndexSelector(IndexSelector):
    """Each weight with probability p."""

    def __init__(self, p: float) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"{type(self).__name__}: the share p is {p}; give one from 0 to 1")
        super().__init__(p)

    def get_indices(self, param: torch.Tensor, iteration: int) -> torch.Tensor:
        if not 0 < self.p < 1:
            return torch.full_like(param, self.p >= 1, dtype=torch.bool)
        # The gaps between independent picks are geometric, so only the picks cost a draw.
        size = param.numel()
        picks = torch.tensor([-1], dtype=torch.float64, device="cpu")
        while picks[-1] < size:
            gaps = picks.new_empty(int(self.p * (size - float(picks[-1]))) + 16)
            gaps.geometric_(self.p, generator=self._shared_generator).clamp_(min=1)
            picks = torch.cat([picks, picks[-1] + gaps.cumsum(0)])
        return _mask_at(picks[picks < size][1:].long(), param)


class ShuffledSequentialIndexSelector(IndexSelector):
    """One shuffle of each tensor, cut into ⌈1/p⌉ parts that take turns."""

    def __init__(self, p: float) -> None:
        super().__init__(_positive_share(self, p))

    def get_indices(self, param: torch.Tensor, iteration: int) -> torch.Tensor:
        if param not in self.state:
            self.state[param] = {
                "num_partitions": math.ceil(1 / self.p),
                "shuffled_indices": self._shuffled(param),
            }
        parts, order = self.state[param]["num_partitions"], self.state[param]["shuffled_indices"]
        length, longer_parts = divmod(len(order), parts)
        turn = iteration % parts
        start, end = (part * length + min(part, longer_parts) for part in (turn, turn + 1))
        return _mask_at(order[start:end], param)


class PartitionedIndexSelector(IndexSelector):
    """Likewise with a new shuffle for each cycle, and no more parts than the tensor has weights."""

    def __init__(self, p: float) -> None:
        super().__init__(_positive_share(self, p))

    def get_indices(self, param: torch.Tensor, iteration: int) -> torch.Tensor:
        cycle = self.state.setdefault(param, {})
        if not cycle or cycle["curr_partition"] >= cycle["num_partitions"]:
            self._set_partition(param)
            cycle = self.state[param]
        mask: torch.Tensor = cycle["partitions"] == cycle["curr_partition"]
        cycle["curr_partition"] += 1
        return mask.view(param.shape)

    def _set_partition(self, param: torch.Tensor) -> None:
        """Begins a cycle, in which `partitions` holds each weight's turn."""
        parts = min(math.ceil(1 / self.p), param.numel()) or 1
        self.state[param].update(
            curr_partition=0, num_partitions=parts, partitions=self._shuffled(param) % parts
        )


def depends_on_generator_alone(selector: object) -> bool:
    """Known only of the classes here: a subclass may look at its node's weights, or draw otherwise."""
    known = (IndexSelector, RandomIndexSelector, ShuffledSequentialIndexSelector, PartitionedIndexSelector)
    return type(selector) in known and not any(map(callable, vars(selector).values()))


def _positive_share(selector: IndexSelector, p: float) -> float:
    if not 0 < p <= 1:
        raise ValueError(f"{type(selector).__name__}: the share p is {p}; give one above 0 and up to 1")
    return p


def _mask_at(positions: torch.Tensor, param: torch.Tensor) -> torch.Tensor:
    mask = torch.zeros(param.numel(), dtype=torch.bool, device=param.device)
    return mask.index_fill_(0, positions.to(param.device), True).view(param.shape)
