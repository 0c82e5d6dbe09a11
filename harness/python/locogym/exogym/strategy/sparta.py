"""SPARTA: sparse parameter averaging.

Rule: after each local step, a share p of θ is replaced by its mean over the nodes.
Cost: one all-reduce of about 4pd bytes a step, and 8 bytes once for a seed. With a selector of the user's
  own, node 0's selection holds, and is broadcast at each step.
"""

from typing import Any

import torch

from ...interface import node
from .agreement import mask_of_node_0, shared_generator
from .communicate import all_reduce
from .communicate_optimize_strategy import CommunicateOptimizeStrategy, CommunicationModule
from .flat import flat_weights, set_weights, trained
from .index_selectors import (
    IndexSelector,
    PartitionedIndexSelector,
    RandomIndexSelector,
    ShuffledSequentialIndexSelector,
    depends_on_generator_alone,
)
from .keywords import warn_of_unread
from .optim import OptimSpec, take_local_optim
from .rounds import InRounds, check_count

__all__ = [
    "IndexSelector",
    "PartitionedIndexSelector",
    "RandomIndexSelector",
    "SPARTAStrategy",
    "ShuffledSequentialIndexSelector",
    "SparseCommunicator",
]


class SparseCommunicator(CommunicationModule, InRounds):
    _steps_between = 1  # exchanges

    def __init__(self, index_selector: IndexSelector, *, interval: int = 1, **kwargs: Any) -> None:
        warn_of_unread(set(kwargs), type(self).__name__)
        self.index_selector = index_selector
        self.iteration = 0
        check_count(self, "the interval", interval)
        self._steps_between = interval

    def communicate(self, model: torch.nn.Module, rank: int, num_nodes: int, local_step: int) -> None:
        if self._steps_between > 1 and not self._ends_round(local_step, self._steps_between):
            return
        if num_nodes > 1:
            chosen = self._agreed_mask(model).nonzero().flatten()
            weights = flat_weights(model)
            values = weights[chosen]
            all_reduce(values)
            set_weights(model, weights.index_copy_(0, chosen, values.div_(len(node().took_part()))))
        self.iteration += 1

    def _agreed_mask(self, model: torch.nn.Module) -> torch.Tensor:
        """Over the flat weights. Every node asks its selector, which may keep state or communicate."""
        selector, parameters = self.index_selector, trained(model)
        draws_alike = depends_on_generator_alone(selector)
        if draws_alike and selector._shared_generator is None:
            selector._shared_generator = shared_generator(parameters[0].device)
            selector.state.clear()  # what it drew earlier, each node drew for itself
        mask = torch.cat([self._mask_of(parameter).flatten() for parameter in parameters])
        return mask if draws_alike else mask_of_node_0(mask)

    @torch.no_grad()
    def _mask_of(self, parameter: torch.Tensor) -> torch.Tensor:
        mask = self.index_selector.get_indices(parameter, self.iteration)
        if not isinstance(mask, torch.Tensor) or mask.dtype != torch.bool or mask.shape != parameter.shape:
            found = f"{mask.dtype} {list(mask.shape)}" if isinstance(mask, torch.Tensor) else type(mask)
            raise ValueError(
                f"{type(self.index_selector).__name__}.get_indices returned {found}; "
                f"return a torch.bool mask of the parameter's shape, {list(parameter.shape)}"
            )
        return mask.to(parameter.device)


class SPARTAStrategy(CommunicateOptimizeStrategy):
    """Average a small random share of the weights at every step."""

    def __init__(
        self,
        optim_spec: str | OptimSpec | None = None,
        p_sparta: float = 0.005,
        *,
        max_norm: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.index_selector = RandomIndexSelector(p_sparta)
        self.sparse_comm = SparseCommunicator(self.index_selector)
        local_optim = take_local_optim(kwargs, optim_spec=optim_spec)
        super().__init__([self.sparse_comm], local_optim, max_norm, **kwargs)
