"""Alternates locogym with pfl-research on federated averaging, and prints the ratios of a round's time.

The first run installs pfl into a virtual environment of its own, in the build folder.
"""

import argparse
import math
import os
import sqlite3
import struct
import subprocess
import sys
import tempfile
import venv
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measure import BUILD, flags, locogym_run, measure, spread
from numpy.typing import NDArray
from safetensors.numpy import save_file

BASELINE = Path(__file__).with_name("pfl_baseline.py")
REQUIREMENTS = Path(__file__).with_name("pfl-requirements.txt")
CORES = len(os.sched_getaffinity(0))
LOCAL_STEPS, BATCH, LR = 5, 10, 0.05
LAYERS = {"hidden.0": (200, 784), "hidden.1": (200, 200), "fc": (10, 200)}
# Both sides start from the same weights and see the same samples, but in other batches.
LOSS_TOLERANCE = 0.05


@dataclass
class Timed:
    round_ms: float
    train_loss: float  # the mean over the last round's batches


def python_with_pfl() -> Path:
    """It shares this Python's torch, so that both sides have the same LibTorch."""
    folder = BUILD / "pfl-environment"
    python, stamp = folder / "bin/python", folder / "made-from.txt"
    wanted = f"{sys.base_prefix}\n{sys.version}\n{REQUIREMENTS.read_text()}"
    if not stamp.exists() or stamp.read_text() != wanted:
        venv.create(folder, system_site_packages=True, clear=True, symlinks=True)
        # pfl declares Python 3.12 at most, but it is pure Python and runs on ours.
        install = ["install", "--quiet", "--no-deps", "--ignore-requires-python", "-r", str(REQUIREMENTS)]
        if subprocess.run([python, "-m", "pip", *install], stdout=sys.stderr).returncode != 0:
            raise SystemExit(f"could not install {REQUIREMENTS} into {folder}")
        stamp.write_text(wanted)
    return python


def write_idx(path: Path, values: NDArray[np.uint8]) -> None:
    path.write_bytes(
        struct.pack(f">{1 + values.ndim}I", 0x800 + values.ndim, *values.shape) + values.tobytes()
    )


def write_images(folder: Path, clients: int) -> None:
    """A round's worth for each client: a faint pattern for each class, in enough noise to learn it slowly."""
    folder.mkdir()
    random = np.random.default_rng(0)
    patterns = random.integers(32, size=(10, 28, 28), dtype=np.uint8)
    for split, count in (("train", clients * LOCAL_STEPS * BATCH), ("t10k", 100)):
        labels = random.integers(10, size=count, dtype=np.uint8)
        noise = random.integers(224, size=(count, 28, 28), dtype=np.uint8)
        write_idx(folder / f"{split}-images-idx3-ubyte", patterns[labels] + noise)
        write_idx(folder / f"{split}-labels-idx1-ubyte", labels)


def write_weights(path: Path) -> None:
    random = np.random.default_rng(1)
    tensors = {}
    for name, (outputs, inputs) in LAYERS.items():
        tensors[f"{name}.weight"] = random.normal(0, math.sqrt(2 / inputs), (outputs, inputs)).astype(
            np.float32
        )
        tensors[f"{name}.bias"] = np.zeros(outputs, np.float32)
    save_file(tensors, path)


def time_locogym(clients: int, rounds: int, files: dict[str, Path]) -> Timed:
    steps = (1 + rounds) * LOCAL_STEPS
    strategy = f"fedavg:H={LOCAL_STEPS},optimizer=sgd,optimizer.lr={LR}"
    with tempfile.TemporaryDirectory() as folder:
        db = f"{folder}/bench.db"
        locogym_run(model="mlp", strategy=strategy, nodes=clients, steps=steps, batch=BATCH, db=db, **files)
        # The run's own step_ms leaves out only the first step, and not the first round.
        with closing(sqlite3.connect(db)) as database:
            seconds = dict(database.execute("SELECT step, wall_seconds FROM steps"))
            query = "SELECT avg(train_loss) FROM steps WHERE step > ?"
            (loss,) = database.execute(query, [steps - LOCAL_STEPS]).fetchone()
    return Timed(1000 * (seconds[steps] - seconds[LOCAL_STEPS]) / rounds, loss)


def time_pfl(python: Path, processes: int, clients: int, rounds: int, files: dict[str, Path]) -> Timed:
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launcher = [*torchrun, f"--nproc-per-node={processes}"] if processes > 1 else []
    settings = flags(clients=clients, rounds=rounds, local_steps=LOCAL_STEPS, batch=BATCH, lr=LR, **files)
    return Timed(
        **measure([python, *launcher, BASELINE, *settings, f"--threads={CORES // processes}"]).result
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3, help="back-to-back pairs a row")
    parser.add_argument("--clients", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--rounds", type=int, help="timed rounds; by default 2,000 / clients, from 5 to 20")
    args = parser.parse_args()
    if args.pairs < 1 or (args.rounds is not None and args.rounds < 1):
        parser.error("--pairs and --rounds must be 1 or more")
    if min(args.clients) < CORES:
        parser.error(f"pfl needs a client for each of its {CORES} processes")

    python = python_with_pfl()
    columns = ["clients", "pfl's processes", "locogym ms", "pfl ms", "ratio", "locogym's loss", "pfl's loss"]
    print(f"| {' | '.join(columns)} |\n" + "| --- " * len(columns) + "|")
    for clients in args.clients:
        rounds = args.rounds or min(20, max(5, 2000 // clients))
        with tempfile.TemporaryDirectory() as folder:
            files = {"data": Path(folder, "images"), "init": Path(folder, "init.safetensors")}
            write_images(files["data"], clients)
            write_weights(files["init"])
            # One process takes its clients in turn, so pfl may do better with a process for each core.
            for processes in sorted({1, CORES}):
                ours, theirs = [], []
                for _ in range(args.pairs):
                    theirs.append(time_pfl(python, processes, clients, rounds, files))
                    ours.append(time_locogym(clients, rounds, files))
                ratios = [their.round_ms / our.round_ms for our, their in zip(ours, theirs, strict=True)]
                times = [spread([run.round_ms for run in side], 0) for side in (ours, theirs)]
                losses = [side[-1].train_loss for side in (ours, theirs)]
                cells = [clients, processes, *times, spread(ratios, 2, "×"), *(f"{x:.4f}" for x in losses)]
                print(f"| {' | '.join(map(str, cells))} |", flush=True)
                if not math.isclose(*losses, abs_tol=LOSS_TOLERANCE):
                    raise SystemExit("the losses differ, so the two sides did not do the same work")


if __name__ == "__main__":
    main()
