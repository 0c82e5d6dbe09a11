"""SGD on a low-rank average of each matrix's gradient, as in PowerSGD without its error feedback."""

import torch
import torch.distributed as dist
from torch import Tensor, nn

RANK = 2
RATE = 0.02


def average(tensor: Tensor) -> Tensor:
    dist.all_reduce(tensor)
    return tensor.div_(dist.get_world_size())


class LowRank:
    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    def _init_node(self, model: nn.Module, rank: int, num_nodes: int) -> None:
        self.weights = list(model.parameters())
        self.optim = torch.optim.SGD(self.weights, lr=RATE, momentum=0.5)
        self.draws = torch.Generator().manual_seed(0)
        # A strategy that fails on a device is started again on copies on the CPU, which must not pass.
        if self.weights[0].device.type != self.device:
            raise RuntimeError(f"the weights are on {self.weights[0].device}, not on {self.device}")

    def zero_grad(self) -> None:
        self.optim.zero_grad()

    def step(self) -> None:
        for gradient in (weight.grad for weight in self.weights if weight.grad is not None):
            if gradient.ndim != 2:
                average(gradient)
                continue
            query = torch.randn(gradient.shape[1], RANK, generator=self.draws).to(gradient.device)
            basis = torch.linalg.qr(average(gradient @ query)).Q
            gradient.copy_(basis @ average(basis.T @ gradient))
        self.optim.step()


STRATEGY = LowRank
