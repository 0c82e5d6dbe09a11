"""my-strategy: each node trains alone, and every few steps all move by the mean of their changes, which
travel as 16-bit floats. docs/writing-a-strategy.md explains the interface.

    locogym check my-strategy.py
    locogym run --strategy my-strategy.py:H=20
    locogym sweep --strategy my-strategy.py --tune 8
"""

from typing import Annotated

import torch
import torch.distributed as dist
from locogym import Range, SearchRange
from torch.nn.utils import parameters_to_vector, vector_to_parameters


class AverageChanges:
    """Each node has its own instance. Keyword arguments are options. Checkpoints save its attributes."""

    def __init__(
        self,
        H: Annotated[int, Range.at_least(1), SearchRange.logarithmic(2, 100), "local steps a round"] = 10,
        lr: Annotated[float, Range.above(0), SearchRange.logarithmic(3e-4, 3e-2), "learning rate"] = 1e-3,
    ) -> None:
        self.period = H
        self.lr = lr
        self.local_step = 0

    def _init_node(self, model: torch.nn.Module, rank: int, num_nodes: int) -> None:
        """Once, before the first step. All nodes start from the same weights."""
        self.model = model
        self.optim = torch.optim.AdamW(model.parameters(), lr=self.lr)
        self.agreed = parameters_to_vector(model.parameters()).detach()

    def zero_grad(self) -> None:
        """Before each forward and backward pass, which the harness runs."""
        self.optim.zero_grad()

    def step(self) -> None:
        """After it: each parameter's .grad holds this node's gradient."""
        self.optim.step()
        self.local_step += 1
        if self.local_step % self.period != 0:
            return
        change = (parameters_to_vector(self.model.parameters()).detach() - self.agreed).bfloat16()
        # Every node must make the same calls in the same order. The meter charges the tensor's size.
        dist.all_reduce(change, op=dist.ReduceOp.AVG)
        self.agreed += change
        vector_to_parameters(self.agreed.clone(), self.model.parameters())


STRATEGY = AverageChanges
