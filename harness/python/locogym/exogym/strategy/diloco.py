"""DiLoCo, arXiv 2311.08105.

Rule: every H local steps, the outer optimizer steps φ with φ − mean θ as its gradient; θ ← φ.
Cost: a reduce and a broadcast of 4d bytes a round, which together send as much as one all-reduce.
Node 0 alone holds φ and takes the outer step, as subclasses written for EXO Gym expect.
"""

import copy
from typing import Any

import torch
import torch.distributed as dist

from ...interface import node
from .communicate import broadcast
from .communicate_optimize_strategy import CommunicateOptimizeStrategy, CommunicationModule
from .flat import flat_weights, set_weights
from .keywords import warn_of_unread
from .optim import OptimSpec, ensure_optim_spec, take_local_optim
from .rounds import InRounds, check_count


class DiLoCoCommunicator(CommunicationModule, InRounds):
    _rounds = 0
    _outer_steps = 0  # on node 0, which starts them anew if it fails

    def __init__(self, H: int = 100, outer_optim_spec: str | OptimSpec | None = None, **kwargs: Any) -> None:
        check_count(self, "H", H)
        warn_of_unread(set(kwargs), type(self).__name__)
        self.H = H
        self.outer_optim_spec = ensure_optim_spec(
            outer_optim_spec, OptimSpec(torch.optim.SGD, lr=0.7, momentum=0.9, nesterov=True)
        )
        self.strategy = None
        # Both stay None except on node 0.
        self.master_model: Any = None
        self.outer_optimizer: Any = None

    def _init_node(self, model: torch.nn.Module, rank: int, num_nodes: int) -> None:
        if rank == 0:
            self.master_model = copy.deepcopy(model)
            self.outer_optimizer = self.outer_optim_spec.build(self.master_model)

    def communicate(self, model: torch.nn.Module, rank: int, num_nodes: int, local_step: int) -> None:
        if not self._ends_round(local_step, self.H):
            return
        weights = flat_weights(model)
        dist.reduce(weights, 0)
        self._rounds += 1
        if rank == 0:
            self._outer_steps += 1
            if self._outer_steps < self._rounds:
                raise RuntimeError(
                    "the outer weights were lost with node 0; the built-in diloco survives that"
                )
            set_weights(model, weights.div_(len(node().took_part())))
            self._take_outer_step(model)
            weights = flat_weights(model)
        broadcast(weights)
        set_weights(model, weights)

    def _take_outer_step(self, model: torch.nn.Module) -> None:
        self.outer_optimizer.zero_grad()
        self._set_master_grad(model)
        self.outer_optimizer.step()
        self._synchronize_master_model(model)
        # An override may have assigned φ rather than copied it, and local steps would then move φ too.
        for outer, local in self._pairs(model):
            if local.data_ptr() == outer.data_ptr():
                local.data = local.data.clone()

    def _set_master_grad(self, model: torch.nn.Module) -> None:
        """On node 0, while `model` holds the mean of the nodes' weights."""
        for outer, local in self._pairs(model):
            outer.grad = outer.data - local.data.to(outer.device) if local.requires_grad else None

    def _synchronize_master_model(self, model: torch.nn.Module) -> None:
        """On node 0, after the outer step. All nodes get what this leaves in `model`."""
        for outer, local in self._pairs(model):
            if local.requires_grad:
                local.data.copy_(outer.data)

    def _pairs(self, model: torch.nn.Module) -> list[tuple[torch.Tensor, torch.Tensor]]:
        return list(zip(self.master_model.parameters(), model.parameters(), strict=True))


class DiLoCoStrategy(CommunicateOptimizeStrategy):
    """An outer optimizer on the mean of H local steps."""

    def __init__(
        self,
        optim_spec: str | OptimSpec | None = None,
        outer_optim_spec: str | OptimSpec | None = None,
        H: int = 100,
        *,
        max_norm: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.H = H
        self.diloco_comm = DiLoCoCommunicator(H, outer_optim_spec)
        local_optim = take_local_optim(kwargs, optim_spec=optim_spec)
        super().__init__([self.diloco_comm], local_optim, max_norm, **kwargs)
