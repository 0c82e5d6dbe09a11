"""Alternates locogym with the PyTorch baselines, and prints the median ratios of their step times."""

import argparse
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from measure import CORPUS, Measured, flags, locogym_run, measure, spread

OWN_BASELINE = Path(__file__).with_name("pytorch_baseline.py")
COMPILED_BASELINE = Path(__file__).with_name("compiled_baseline.py")

# Model, nodes, timed steps, and the ratio aimed at. The steps are whole rounds, so no outer step is spared.
COMPILED_WORKLOADS = [("gpt-small", 4, 30, 2.0), ("gpt-tiny", 16, 60, 3.5)]
COMPILED_STRATEGY = "diloco:H=10"

# Model, nodes, the baseline's strategy, locogym's, and steps. The first step is not timed.
WORKLOADS = [
    ("gpt-small", 4, "allreduce", "allreduce", 11),
    ("gpt-small", 4, "diloco", "diloco:H=10", 11),
    ("gpt-small", 4, "sparta", "sparta", 11),
    ("gpt-small", 4, "demo", "demo", 11),
    ("gpt-tiny", 16, "allreduce", "allreduce", 6),
]


def compiled_step_ms(nodes: int, cores_by_process: list[list[int]], **settings: object) -> float:
    """The processes share the nodes, and never meet."""
    command = [sys.executable, COMPILED_BASELINE, *flags(nodes=nodes // len(cores_by_process), **settings)]
    pinned = [["taskset", "-c", ",".join(map(str, cores)), *command] for cores in cores_by_process]
    with ThreadPoolExecutor(len(pinned)) as pool:
        return max(run.step_ms for run in pool.map(measure, pinned))


def against_compiled(pairs: int, data: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))
    print("| workload | locogym ms | compiled PyTorch ms | ratio | aim | in several processes | ratio |")
    print("| --- " * 7 + "|")
    for model, nodes, steps, aim in COMPILED_WORKLOADS:
        processes = math.gcd(nodes, len(cores))
        apart = [cores[first::processes] for first in range(processes)]
        rounds = [
            (
                compiled_step_ms(nodes, [cores], model=model, data=data, steps=steps),
                locogym_run(
                    strategy=COMPILED_STRATEGY, steps=1 + steps, model=model, nodes=nodes, data=data
                ).step_ms,
                compiled_step_ms(nodes, apart, model=model, data=data, steps=steps),
            )
            for _ in range(pairs)
        ]
        one, ours, several = (f"{median(side):.1f}" for side in zip(*rounds, strict=True))
        over_one, over_several = (spread([r[side] / r[1] for r in rounds], 2, "×") for side in (0, 2))
        cells = [
            f"{model}, {nodes} nodes, {COMPILED_STRATEGY}",
            ours,
            one,
            over_one,
            f"{aim:g}×",
            several,
            over_several,
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def bf16_against_fp32(pairs: int, data: Path) -> None:
    for model in ("gpt-small", "llama-small", "gpt-tiny"):
        shared = {"model": model, "strategy": COMPILED_STRATEGY, "steps": 31, "data": data}
        ratios = [
            locogym_run(**shared).step_ms / locogym_run(precision="bf16", **shared).step_ms
            for _ in range(pairs)
        ]
        print(f"{model} in bf16: {spread(ratios, 2, '×')} as fast as in fp32", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5, help="back-to-back pairs a workload")
    parser.add_argument("--data", type=Path, default=CORPUS)
    parser.add_argument("--baseline", type=Path, default=OWN_BASELINE, help="a script with the same flags")
    parser.add_argument("--compiled-only", action="store_true", help="only the table against torch.compile")
    args = parser.parse_args()
    if args.pairs < 1:
        parser.error("--pairs must be 1 or more")

    against_compiled(args.pairs, args.data)
    if args.compiled_only:
        return
    print()
    bf16_against_fp32(args.pairs, args.data)
    print()

    def pytorch(script: Path, *extra: str, **settings: object) -> Measured:
        return measure([sys.executable, script, *extra, *flags(data=args.data, **settings)])

    print("| workload | locogym ms | baseline ms | ratio | tuned PyTorch ms | ratio |\n" + "| --- " * 6 + "|")
    for model, nodes, theirs, ours, steps in WORKLOADS:
        shared = {"model": model, "nodes": nodes, "steps": steps}
        rounds = [
            (
                pytorch(args.baseline, strategy=theirs, **shared).step_ms,
                locogym_run(strategy=ours, data=args.data, **shared).step_ms,
                pytorch(OWN_BASELINE, "--tuned", strategy=theirs, **shared).step_ms,
            )
            for _ in range(args.pairs)
        ]
        cells = [f"{model}, {nodes} nodes, {ours}", f"{median(r[1] for r in rounds):.1f}"]
        for side in (0, 2):
            cells += [
                f"{median(r[side] for r in rounds):.0f}",
                f"{median(r[side] / r[1] for r in rounds):.1f}×",
            ]
        print(f"| {' | '.join(cells)} |", flush=True)

    # A whole run of one step, so it includes a small evaluation and the exit on both sides.
    one_step = {"model": "gpt-tiny", "nodes": 4, "steps": 1}
    launches = [
        (pytorch(args.baseline, **one_step).seconds, locogym_run(data=args.data, **one_step).seconds)
        for _ in range(args.pairs)
    ]
    print(
        f"\nA run of one step: {median(ours for _, ours in launches):.2f} s, "
        f"{median(ours / theirs for theirs, ours in launches):.3f} of the baseline's time."
    )


if __name__ == "__main__":
    main()
