"""A strategy that sends nothing and tries to win by its optimizer alone (docs/boards.md): SOAP (Vyas et al.,
2024), which is Adam in the eigenbasis of Shampoo's factors, evaluated at a moving average of its weights."""

import torch

RATE = 0.006
FIRST_DECAY = 0.8
SECOND_DECAY = 0.95
AVERAGE_DECAY = 0.92
WARMUP_STEPS = 20
STEPS_PER_BASIS = 3


def as_matrix(tensor: torch.Tensor) -> torch.Tensor:
    """A view of a contiguous tensor. A vector becomes one row."""
    return tensor.flatten(1) if tensor.dim() >= 2 else tensor.view(1, -1)


class Soap:
    """The optimizer of one parameter."""

    def __init__(self, weights: torch.Tensor) -> None:
        self.weights = as_matrix(weights)
        self.factors = [torch.zeros(size, size) for size in self.weights.shape]
        self.bases = [torch.eye(size) for size in self.weights.shape]
        self.first = torch.zeros_like(self.weights)
        self.second = torch.zeros_like(self.weights)  # in the bases
        self.is_matrix = weights.dim() >= 2

    def refresh_bases(self) -> None:
        """The second moment follows as if its entries were independent variances."""
        old_left, old_right = self.bases
        left, right = self.bases = [torch.linalg.eigh(each.double())[1].float() for each in self.factors]
        self.second = (left.T @ old_left).square() @ self.second @ (old_right.T @ right).square()

    def step(self, gradient: torch.Tensor, count: int) -> None:
        """`count` is 1 at the first step."""
        gradient = as_matrix(gradient)
        left, right = self.bases
        self.first.lerp_(gradient, 1 - FIRST_DECAY)
        self.second.lerp_((left.T @ gradient @ right).square(), 1 - SECOND_DECAY)
        first = left.T @ self.first @ right / (1 - FIRST_DECAY**count)
        scale = (self.second / (1 - SECOND_DECAY**count)).sqrt() + 1e-8
        self.weights -= RATE * min(1, count / WARMUP_STEPS) * (left @ (first / scale) @ right.T)
        if not self.is_matrix:
            return
        self.factors[0].lerp_(gradient @ gradient.T, 1 - SECOND_DECAY)
        self.factors[1].lerp_(gradient.T @ gradient, 1 - SECOND_DECAY)
        if count % STEPS_PER_BASIS == 1:
            self.refresh_bases()


class SilentRival:
    """The model holds the average between steps, when it is evaluated, and the iterate during them."""

    def _init_node(self, model: torch.nn.Module, rank: int, num_nodes: int) -> None:
        self.parameters = list(model.parameters())
        self.iterates = [each.detach().clone() for each in self.parameters]
        self.averages = [each.detach().clone() for each in self.parameters]
        self.optimizers = [Soap(each) for each in self.iterates]
        self.count = 0

    def load(self, values: list[torch.Tensor]) -> None:
        for parameter, value in zip(self.parameters, values, strict=True):
            parameter.detach().copy_(value)

    def zero_grad(self) -> None:
        self.load(self.iterates)
        for parameter in self.parameters:
            parameter.grad = None

    def step(self) -> None:
        self.count += 1
        torch.nn.utils.clip_grad_norm_(self.parameters, 1)
        for parameter, optimizer in zip(self.parameters, self.optimizers, strict=True):
            assert parameter.grad is not None
            optimizer.step(parameter.grad, self.count)
        for average, iterate in zip(self.averages, self.iterates, strict=True):
            average.lerp_(iterate, 1 - AVERAGE_DECAY)
        self.load(self.averages)


STRATEGY = SilentRival()
