"""Federated averaging of locogym's `mlp` in pfl-research, on the CPU. Prints one JSON line.

federated.py runs this in an environment that has pfl. Under torchrun, pfl deals the clients to the processes.
"""

import argparse
import itertools
import json
import os
import time
from functools import partial
from pathlib import Path

# Also spares pfl a search for accelerators at every batch.
os.environ["PFL_PYTORCH_DEVICE"] = "cpu"
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")

import numpy as np
import torch
import torch.distributed as dist
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.hyperparam import NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F


class Mlp(nn.Module):
    """With the tensor names of locogym's, so that both start from one file."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.ModuleList([nn.Linear(784, 200), nn.Linear(200, 200)])
        self.fc = nn.Linear(200, 10)
        self.losses: list[Tensor] = []

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        for layer in self.hidden:
            x = layer(x).relu_()
        loss = F.cross_entropy(self.fc(x), labels)
        self.losses.append(loss.detach())
        return loss

    def metrics(self, *_: Tensor) -> dict[str, object]:
        """pfl insists on this, and calls it in the first round, which is not timed."""
        return {}


class Rounds(TrainingProcessCallback):  # type: ignore[misc]
    """When each round ended, and the losses of the last one's batches."""

    def __init__(self, mlp: Mlp) -> None:
        self.mlp = mlp
        self.ends: list[float] = []
        self.losses: list[Tensor] = []

    def after_central_iteration(self, *_: object, **__: object) -> tuple[bool, Metrics]:
        self.losses, self.mlp.losses = self.mlp.losses, []
        self.ends.append(time.perf_counter())
        return False, Metrics()


def read_clients(folder: Path, clients: int) -> list[Dataset]:
    """Standardised as locogym does it, but once and for all, so that a batch costs pfl nothing."""
    pixels = torch.from_numpy(np.fromfile(folder / "train-images-idx3-ubyte", np.uint8, offset=16)).float()
    labels = torch.from_numpy(np.fromfile(folder / "train-labels-idx1-ubyte", np.uint8, offset=8)).long()
    images = ((pixels - pixels.mean()) / pixels.std()).view(len(labels), -1)
    shards = zip(images.tensor_split(clients), labels.tensor_split(clients), strict=True)
    return [Dataset(shard) for shard in shards]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder laid out as MNIST, unpacked")
    parser.add_argument("--init", type=Path, required=True, help="the first weights, as .safetensors")
    parser.add_argument("--rounds", type=int, default=10, help="timed rounds, after one that is not")
    parser.add_argument("--lr", type=float, default=0.05)
    for flag, default in (("--clients", 100), ("--local-steps", 5), ("--batch", 10), ("--threads", 1)):
        parser.add_argument(flag, type=int, default=default)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    mlp = Mlp()
    mlp.load_state_dict(load_file(args.init))
    clients = read_clients(args.data, args.clients)
    population = FederatedDataset(clients.__getitem__, itertools.cycle(range(args.clients)).__next__)
    rounds = Rounds(mlp)
    FederatedAveraging().run(
        NNAlgorithmParams(
            central_num_iterations=1 + args.rounds,
            evaluation_frequency=1 + args.rounds,
            train_cohort_size=args.clients,
            val_cohort_size=None,
        ),
        SimulatedBackend(population, None),
        # A server's step of rate 1 along the mean change gives the mean of the clients' weights.
        PyTorchModel(mlp, partial(torch.optim.SGD, fused=True), torch.optim.SGD(mlp.parameters(), lr=1)),
        NNTrainHyperParams(
            local_batch_size=args.batch,
            local_num_epochs=None,
            local_num_steps=args.local_steps,
            local_learning_rate=args.lr,
        ),
        callbacks=[rounds],
        send_metrics_to_platform=False,
    )

    totals = torch.tensor([torch.stack(rounds.losses).sum().item(), len(rounds.losses)])
    is_first = True
    if dist.is_initialized():
        dist.all_reduce(totals)
        is_first = dist.get_rank() == 0
        dist.destroy_process_group()
    loss, batches = totals.tolist()
    if batches != args.clients * args.local_steps:
        raise SystemExit(f"a round had {batches:g} batches, not {args.local_steps} for each client")
    if is_first:
        round_ms = 1000 * (rounds.ends[-1] - rounds.ends[0]) / args.rounds
        print(json.dumps({"round_ms": round_ms, "train_loss": loss / batches}))


if __name__ == "__main__":
    main()
