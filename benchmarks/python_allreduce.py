"""The built-in `allreduce`, as a strategy is usually written in Python."""

import torch
import torch.distributed as dist


class AllReduce:
    def _init_node(self, model: torch.nn.Module, rank: int, num_nodes: int) -> None:
        self.model, self.num_nodes = model, num_nodes
        self.optim = torch.optim.AdamW(model.parameters())

    def zero_grad(self) -> None:
        self.optim.zero_grad()

    def step(self) -> None:
        for parameter in self.model.parameters():
            assert parameter.grad is not None
            dist.all_reduce(parameter.grad)
            parameter.grad /= self.num_nodes
        self.optim.step()


STRATEGY = AllReduce()
