"""Times training steps in eager PyTorch, with fused AdamW and no communication."""

import contextlib
import copy
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .gpt import Gpt
from .stacked import StackedGpt

WARM_UP_STEPS = 2
# Takes windows of [nodes, batch, context + 1], and returns a loss without waiting for it.
Step = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Passes:
    device: str
    shape: tuple[int, int, int, int]  # layers, heads, width, context
    vocabulary: int
    nodes: int
    batch: int
    micro_batch: int
    bf16: bool


def _trainer(model: nn.Module, passes: Passes) -> Step:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    kind = torch.device(passes.device).type

    def step(windows: Tensor) -> Tensor:
        for piece in torch.split(windows, passes.micro_batch, dim=-2):
            with torch.autocast(kind, torch.bfloat16) if passes.bf16 else contextlib.nullcontext():
                loss: Tensor = model(piece)
            share = piece.shape[-2] / passes.batch
            torch.autograd.backward(loss if share == 1 else loss * share)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def loop(model: Gpt, passes: Passes) -> Step:
    trainers = [_trainer(copy.deepcopy(model).to(passes.device), passes) for _ in range(passes.nodes)]
    return lambda windows: [train(own) for train, own in zip(trainers, windows, strict=True)][-1]


def stacked(model: Gpt, passes: Passes) -> Step:
    return _trainer(StackedGpt([model.to(passes.device)] * passes.nodes, heads=passes.shape[1]), passes)


RIVALS = {"loop": loop, "stacked": stacked}


def time_steps(rival: str, steps: int, passes: Passes) -> dict[str, float]:
    """The mean step, the last loss, and the parameters of one node without the padding."""
    torch.manual_seed(0)
    _, _, width, context = passes.shape
    padding = -passes.vocabulary % 64
    model = Gpt(*passes.shape, vocabulary=passes.vocabulary + padding)
    parameters = sum(weight.numel() for weight in model.parameters()) - padding * width
    step = RIVALS[rival](model, passes)
    sizes = (WARM_UP_STEPS + steps, passes.nodes, passes.batch, context + 1)
    batches = torch.randint(passes.vocabulary, sizes).to(passes.device)

    def take(some: Tensor) -> float:
        # All is on one stream, so the copy to the host waits for the last optimizer's step too.
        return [step(windows) for windows in some][-1].item()

    take(batches[:WARM_UP_STEPS])
    began = time.perf_counter()
    loss = take(batches[WARM_UP_STEPS:])
    return {"step_ms": 1000 * (time.perf_counter() - began) / steps, "loss": loss, "parameters": parameters}
