"""The speed baseline: N nodes in PyTorch, as today's gyms simulate them. Prints one JSON line.

One process and one thread a node, gloo on loopback, a collective for each tensor, and torch.optim.
With --tuned it is the strongest plain PyTorch we know: one flat buffer, one collective, fused AdamW.
The model and the batches are those of `locogym run --model gpt-tiny|gpt-small` on a text file.
"""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import BUILD

sys.path.append(str(BUILD / "share/locogym/python"))
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")

import torch
import torch.distributed as dist
from locogym.selftest.pytorch.gpt import Gpt
from torch import Tensor
from torch.multiprocessing.spawn import start_processes
from torch.nn import functional as F

SIZES = {"gpt-tiny": (2, 2, 64, 64), "gpt-small": (4, 4, 128, 128)}  # layers, heads, width, context
Step = Callable[[int], None]


def flatten(parameters: list[Tensor]) -> Tensor:
    """One tensor, with a gradient, of which all the parameters and their gradients become views."""
    flat = torch.cat([p.data.flatten() for p in parameters])
    flat.grad = torch.zeros_like(flat)
    start = 0
    for p in parameters:
        p.data, p.grad = (t[start : start + p.numel()].view_as(p) for t in (flat, flat.grad))
        start += p.numel()
    return flat


def gradient(tensor: Tensor) -> Tensor:
    assert tensor.grad is not None
    return tensor.grad


def average(tensor: Tensor) -> Tensor:
    dist.all_reduce(tensor)
    return tensor.div_(dist.get_world_size())


def allreduce(tensors: list[Tensor], tuned: bool) -> Step:
    adamw = torch.optim.AdamW(tensors, fused=tuned)

    def step(_: int) -> None:
        for tensor in tensors:
            average(gradient(tensor))
        adamw.step()

    return step


def diloco(tensors: list[Tensor], tuned: bool) -> Step:
    adamw = torch.optim.AdamW(tensors, fused=tuned)
    anchors = [tensor.detach().clone() for tensor in tensors]
    outer = torch.optim.SGD(anchors, lr=0.7, momentum=0.9, nesterov=True, fused=tuned)

    def step(t: int) -> None:
        adamw.step()
        if (t + 1) % 10 == 0:
            for anchor, tensor in zip(anchors, tensors, strict=True):
                anchor.grad = average(anchor - tensor)
            outer.step()
            for anchor, tensor in zip(anchors, tensors, strict=True):
                tensor.copy_(anchor)

    return step


def sparta(tensors: list[Tensor], tuned: bool) -> Step:
    adamw = torch.optim.AdamW(tensors, fused=tuned)
    shared = torch.Generator().manual_seed(0)

    def step(_: int) -> None:
        adamw.step()
        for tensor in tensors:
            if tuned:
                chosen = torch.randint(tensor.numel(), (tensor.numel() // 200,), generator=shared)
            else:
                chosen = torch.rand(tensor.shape) < 0.005
                dist.broadcast(chosen, 0)
            tensor[chosen] = average(tensor[chosen])

    return step


def demo(parameters: list[Tensor], tuned: bool) -> Step:
    """For tensors whose sides are multiples of 64, as these models' are."""
    index = torch.arange(64.0)
    basis = F.normalize((math.pi / 64 * index[:, None] * (index + 0.5)).cos())
    deltas = [torch.zeros_like(p) for p in parameters]

    def tiles(x: Tensor) -> Tensor:
        return x.view(-1, 1, 1, 64) if x.ndim == 1 else x.view(len(x) // 64, 64, -1, 64).transpose(1, 2)

    def transform(x: Tensor, matrix: Tensor) -> Tensor:
        return (x if x.shape[-2] == 1 else matrix @ x) @ matrix.T

    def expand(like: Tensor, places: Tensor, values: Tensor) -> Tensor:
        dense = torch.zeros(*places.shape[:2], like.shape[2] * 64)
        dense.scatter_reduce_(2, places, values, "mean", include_self=False)
        return transform(dense.view(like.shape), basis.T)

    def gather(parts: list[Tensor]) -> list[Tensor]:
        """Each part of [a, b, 32] from all nodes, as [a, b, 32 × nodes]."""
        gathered = []
        for message in [torch.cat([part.view(-1, 32) for part in parts])] if tuned else parts:
            pieces = [torch.empty_like(message) for _ in range(dist.get_world_size())]
            dist.all_gather(pieces, message)
            gathered.append(torch.cat(pieces, -1))
        rows = torch.split(gathered[0], [part.numel() // 32 for part in parts]) if tuned else gathered
        return [own.view(*part.shape[:2], -1) for own, part in zip(rows, parts, strict=True)]

    def step(_: int) -> None:
        places, values = [], []
        for p, delta in zip(parameters, deltas, strict=True):
            coefficients = transform(tiles(delta.mul_(0.999).add_(gradient(p), alpha=1e-3)), basis).flatten(2)
            places.append(coefficients.abs().topk(32, sorted=False).indices)
            values.append(coefficients.gather(2, places[-1]))
            tiles(delta).sub_(expand(tiles(delta), places[-1], values[-1]))
        for p, all_places, all_values in zip(parameters, gather(places), gather(values), strict=True):
            tiles(p).sub_(expand(tiles(p), all_places, all_values).sign_(), alpha=1e-3)

    return step


STRATEGIES = {"allreduce": allreduce, "diloco": diloco, "sparta": sparta, "demo": demo}


def node(rank: int, args: argparse.Namespace, meeting_point: str) -> None:
    dist.init_process_group("gloo", init_method=f"file://{meeting_point}", rank=rank, world_size=args.nodes)
    torch.manual_seed(args.seed)
    model, context = Gpt(*SIZES[args.model]), SIZES[args.model][3]
    text = torch.frombuffer(bytearray(args.data.read_bytes()), dtype=torch.uint8)
    train, held_out = (
        part.unfold(0, context + 1, context) for part in text.tensor_split([len(text) * 9 // 10])
    )
    draws = torch.Generator().manual_seed(args.seed * 4096 + rank)
    parameters: list[Tensor] = list(model.parameters())
    tensors = [flatten(parameters)] if args.tuned else parameters
    step = STRATEGIES[args.strategy](parameters if args.strategy == "demo" else tensors, args.tuned)
    marks = []
    for t in range(args.steps):
        gradient(tensors[0]).zero_() if args.tuned else model.zero_grad()
        model(train[torch.randint(len(train), (args.batch,), generator=draws)].long()).backward()
        with torch.no_grad():
            step(t)
        if not args.tuned or t in (0, args.steps - 1):
            dist.barrier()
        marks.append(time.perf_counter())
    for tensor in tensors:
        average(tensor.data)
    if rank == 0:
        with torch.no_grad():
            loss = model(held_out[torch.linspace(0, len(held_out) - 1, 64).long()].long()).item()
        print(
            json.dumps({"step_ms": 1000 * (marks[-1] - marks[0]) / max(1, args.steps - 1), "val_loss": loss})
        )
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strategy", default="allreduce", choices=STRATEGIES)
    parser.add_argument("--model", default="gpt-small", choices=SIZES)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tuned", action="store_true")
    for flag, default in (("--nodes", 4), ("--steps", 30), ("--batch", 8), ("--seed", 0)):
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        start_processes(node, (args, f"{folder}/store"), args.nodes)  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    main()
