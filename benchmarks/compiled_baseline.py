"""The strongest PyTorch peer we know: all nodes in one process, torch.compile and fused AdamW.

It does the arithmetic of `locogym run --strategy local`, and neither communicates nor meters, which a
simulator of any other strategy would have to add. Prints one JSON line.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

from measure import BUILD, CORPUS

sys.path.append(str(BUILD / "share/locogym/python"))
# Before torch loads, and before pytorch_baseline asks for one thread.
os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
# torch.compile needs g++, and the environment's lies beside its Python.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])

import torch
from locogym.selftest.pytorch.gpt import Gpt
from pytorch_baseline import SIZES
from torch import Tensor

WARM_UP_STEPS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gpt-small", choices=SIZES)
    parser.add_argument("--data", type=Path, default=CORPUS)
    parser.add_argument("--steps", type=int, default=30, help="timed steps, after compiling and warming up")
    for flag, default in (("--nodes", 4), ("--batch", 8), ("--seed", 0)):
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()
    if min(args.steps, args.nodes, args.batch) < 1:
        parser.error("--steps, --nodes and --batch must be 1 or more")

    torch.manual_seed(args.seed)
    context = SIZES[args.model][3]
    text = torch.frombuffer(bytearray(args.data.read_bytes()), dtype=torch.uint8).long()
    windows = text[: len(text) * 9 // 10].unfold(0, context + 1, context)
    models = [Gpt(*SIZES[args.model]) for _ in range(args.nodes)]
    # With fullgraph, a part that cannot be compiled is an error and not a slower baseline.
    nodes = [
        (torch.compile(model, fullgraph=True), torch.optim.AdamW(model.parameters(), fused=True))
        for model in models
    ]

    def train(steps: int) -> float:
        for _ in range(steps):
            for model, optimizer in nodes:
                optimizer.zero_grad()
                loss: Tensor = model(windows[torch.randint(len(windows), (args.batch,))])
                torch.autograd.backward(loss)
                optimizer.step()
        return loss.item()

    train(WARM_UP_STEPS)
    began = time.perf_counter()
    loss = train(args.steps)
    print(json.dumps({"step_ms": 1000 * (time.perf_counter() - began) / args.steps, "train_loss": loss}))


if __name__ == "__main__":
    main()
