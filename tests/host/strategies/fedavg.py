"""FedAvg on EXO Gym's base classes."""

import torch
from exogym.aux.utils import LogModule
from exogym.strategy import CommunicateOptimizeStrategy, CommunicationModule, OptimSpec
from exogym.strategy.communicate import all_reduce


class Average(CommunicationModule, LogModule):
    def __init__(self, period):
        self.period = period

    def communicate(self, model, rank, num_nodes, local_step):
        if (local_step + 1) % self.period == 0:
            for parameter in model.parameters():
                all_reduce(parameter.data)
                parameter.data /= num_nodes


STRATEGY = CommunicateOptimizeStrategy(
    [Average(2)],
    OptimSpec(torch.optim.AdamW, lr=0.01),
    max_norm=1.0,
    lr_scheduler="lambda_cosine",
    lr_scheduler_kwargs={"warmup_steps": 2, "cosine_anneal": True},
)
assert STRATEGY.communication_modules[0].__config__(["strategy"]) == {"period": 2}
