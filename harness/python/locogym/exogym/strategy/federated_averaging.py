"""FedAvg, or local SGD, arXiv 1602.05629.

Rule: every H steps, θ ← mean θ. With islands, each round shuffles the nodes, cuts them into groups of
  island_size (the last may be smaller) and averages within each.
Cost: one all-reduce of 4d bytes a round, within each island; with islands, also 8 bytes once for a seed.
  Partners that a subclass chooses cost an all-gather among all nodes.
"""

from typing import Any

import torch
import torch.distributed as dist

from ...interface import node
from .agreement import shared_generator
from .communicate import all_gather, all_reduce
from .communicate_optimize_strategy import CommunicateOptimizeStrategy, CommunicationModule
from .flat import flat_weights, set_weights
from .keywords import warn_of_unread
from .optim import OptimSpec, take_local_optim
from .rounds import InRounds, check_count


class AveragingCommunicator(CommunicationModule):
    """Averages whenever it is called."""

    _device = torch.device("cpu")  # of the weights
    _generator: torch.Generator | None = None
    _drawn_island: frozenset[int] | None = None

    def __init__(self, island_size: int | None = None, **kwargs: Any) -> None:
        if island_size is not None:
            check_count(self, "island_size", island_size)
        warn_of_unread(set(kwargs), type(self).__name__)
        self.island_size = island_size
        self._island_groups: dict[frozenset[int], Any] = {}

    def communicate(self, model: torch.nn.Module, rank: int, num_nodes: int, local_step: int) -> None:
        if num_nodes == 1:
            return
        self._device = next(model.parameters()).device
        has_islands = self.island_size is not None and self.island_size < num_nodes
        partners = self._select_partners(rank, num_nodes) if has_islands else set(range(num_nodes))
        self._average_models(model, partners, num_nodes)

    def _select_partners(self, rank: int, num_nodes: int) -> set[int]:
        """The nodes whose mean this node takes, itself included. Every node must call it."""
        if self._generator is None:
            self._generator = shared_generator(self._device)
        order = torch.randperm(num_nodes, generator=self._generator, device="cpu").tolist()
        size = int(self.island_size or num_nodes)
        start = order.index(rank) // size * size
        self._drawn_island = frozenset(order[start : start + size])
        return set(self._drawn_island)

    def _average_models(self, model: torch.nn.Module, island_members: set[int], num_nodes: int) -> None:
        """Every node must call it."""
        weights, members = flat_weights(model), frozenset(island_members)
        draws_islands = getattr(self._select_partners, "__func__", None) is _DRAW_ISLAND
        if len(members) == num_nodes:
            all_reduce(weights)
            present = node().took_part()
        elif draws_islands and members == self._drawn_island:
            all_reduce(weights, group=self._group_of(members))
            present = node().took_part(self._group_of(members))
        else:  # A subclass's partners need not choose each other, as on a ring, so they make no group.
            everyone = [torch.empty_like(weights) for _ in range(num_nodes)]
            all_gather(everyone, weights)
            rows = dict(zip(node().took_part(), everyone, strict=True))
            present = sorted(members & rows.keys())
            weights = torch.stack([rows[member] for member in present]).sum(0)
        set_weights(model, weights.div_(len(present)))

    def _group_of(self, members: frozenset[int]) -> Any:
        if members not in self._island_groups:
            self._island_groups[members] = dist.new_group(sorted(members), use_local_synchronization=True)
        return self._island_groups[members]


_DRAW_ISLAND = AveragingCommunicator._select_partners


class FedAvgStrategy(CommunicateOptimizeStrategy, InRounds):
    """Average the weights every H steps."""

    def __init__(
        self,
        inner_optim: str | OptimSpec | None = None,
        island_size: int | None = None,
        H: int = 1,
        max_norm: float | None = None,
        **kwargs: Any,
    ) -> None:
        check_count(self, "H", H)
        local_optim = take_local_optim(kwargs, inner_optim=inner_optim)
        modules = [AveragingCommunicator(island_size)]
        super().__init__(modules, local_optim, max_norm, inner_optim=inner_optim, **kwargs)
        self.island_size, self.H = island_size, H

    def _init_node(self, model: torch.nn.Module, rank: int, num_nodes: int) -> None:
        super()._init_node(model, rank, num_nodes)
        self.island_size = self.island_size or num_nodes

    def _communicate(self) -> None:
        if self._ends_round(self.local_step, self.H):
            super()._communicate()
