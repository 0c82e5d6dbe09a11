"""A strategy file that gives each child of the model the variant of its name, so one run tests them all."""

import torch
import torch.distributed as dist
from exogym.strategy import (
    CommunicateOptimizeStrategy,
    DeMoStrategy,
    DiLoCoCommunicator,
    DiLoCoStrategy,
    FedAvgStrategy,
    OptimSpec,
    SPARTADiLoCoStrategy,
    SPARTAStrategy,
)
from exogym.strategy.demo_impl.demo import DeMo
from exogym.strategy.federated_averaging import AveragingCommunicator
from exogym.strategy.sparta import (
    PartitionedIndexSelector,
    RandomIndexSelector,
    ShuffledSequentialIndexSelector,
    SparseCommunicator,
)

SGD = OptimSpec(torch.optim.SGD, lr=1.0)


def stack(*modules):
    return CommunicateOptimizeStrategy(list(modules), SGD)


class ClampedAndAliased(DiLoCoCommunicator):
    """Has state on node 0 alone, and assigns the outer weights rather than copying them."""

    def _init_node(self, model, rank, num_nodes):
        super()._init_node(model, rank, num_nodes)
        if rank == 0:
            self.limit = 0.5

    def _set_master_grad(self, model):
        super()._set_master_grad(model)
        for outer in self.master_model.parameters():
            outer.grad.clamp_(-self.limit, self.limit)

    def _synchronize_master_model(self, model):
        for local, outer in zip(model.parameters(), self.master_model.parameters(), strict=True):
            local.data = outer.data


class OwnTiming(DiLoCoStrategy):
    def _communicate(self):
        if self.local_step > 0 and self.local_step % self.H == 0:
            super()._communicate()


class Ring(AveragingCommunicator):
    def _select_partners(self, rank, num_nodes):
        return {rank, (rank + 1) % num_nodes}


class Largest(RandomIndexSelector):
    """Each node would choose other weights, and as many."""

    def get_indices(self, param, iteration):
        return param >= param.flatten().topk(round(self.p * param.numel())).values[-1]


class Muted(DeMo):
    """Sends zeros from every node but the first."""

    def _demo_all_gather(self, sparse_idx, sparse_val):
        return super()._demo_all_gather(sparse_idx, sparse_val * (dist.get_rank() == 0))


class MutedDeMo(DeMoStrategy):
    def _init_node(self, model, rank, num_nodes):
        super()._init_node(model, rank, num_nodes)
        self.optim = Muted(model.parameters(), compression_decay=0.0, compression_topk=4096, lr=0.5)


VARIANTS = {
    "clamped": lambda: stack(ClampedAndAliased(H=2)),
    "own_timing": lambda: OwnTiming(inner_optim=SGD, H=2),
    "ring": lambda: stack(Ring(island_size=2)),
    "largest_few": lambda: stack(SparseCommunicator(Largest(0.01))),
    "largest_many": lambda: stack(SparseCommunicator(Largest(0.3))),
    "muted": MutedDeMo,
    "interval": lambda: SPARTADiLoCoStrategy(SGD, p_sparta=1.0, sparta_interval=2, H=3),
    "random": lambda: SPARTAStrategy(SGD, p_sparta=0.1),
    "sequential": lambda: stack(SparseCommunicator(ShuffledSequentialIndexSelector(1 / 7))),
    "partitioned": lambda: stack(SparseCommunicator(PartitionedIndexSelector(1 / 7))),
    "islands": lambda: FedAvgStrategy(SGD, island_size=3, H=7),
    "demo": lambda: DeMoStrategy(0.9, 6, 300, lr=0.5),
}


class SideBySide:
    def _init_node(self, model, rank, num_nodes):
        torch.manual_seed(rank)  # no variant may count on the nodes drawing alike
        self.parts = []
        for name, child in model.named_children():
            self.parts.append(VARIANTS[name]())
            self.parts[-1]._init_node(child, rank, num_nodes)

    def zero_grad(self):
        for part in self.parts:
            part.zero_grad()

    def step(self):
        for part in self.parts:
            part.step()


STRATEGY = SideBySide()
