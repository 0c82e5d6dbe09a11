"""How a node's time and memory grow with the number of nodes, on a model so small that the harness shows."""

import argparse
import json
import subprocess
from statistics import median

from measure import PROGRAM, Measured, locogym_run, spread

MICRO = "gpt-tiny:layers=1,width=16,heads=1,context=8"
LIVE = {"clock": "live", "network": "wan:step=100ms"}
CHURN = {"clock": "live", "network": "wan:step=100ms,speed_spread=3,churn.mttf=600s,churn.mttr=30s"}

# Rounds of two steps, for those that have rounds: the shorter a round, the more its growth shows.
OPTIONS = {
    "des-loc": "Kx=2,Ku=2,Kv=2",
    "stack": "modules.0=topk,modules.1=diloco,modules.1.H=2",
    "streaming-diloco": "H=4",  # a fragment every second step
    "sparse-asym-diloco": "H=2",
}
FURTHER = ["diloco:H=2,codec=2bit", "fedavg:weights=samples", "fedavg:participation=0.25"]
# The default outer step suits 16 workers, and diverges with thousands of stale changes.
ASYNC_FOR_MANY = "async-diloco:H=2,outer.buffer=10000,outer.lr=0.7"


def built_ins() -> list[tuple[str, dict[str, str]]]:
    """Each with the settings that it needs."""
    listing = subprocess.run([PROGRAM, "list", "strategies", "--json"], check=True, capture_output=True)
    strategies = []
    for each in json.loads(listing.stdout):
        has_rounds = any(option["name"] == "H" for option in each["options"])
        options = OPTIONS.get(each["name"], "H=2" if has_rounds else "")
        spec = f"{each['name']}:{options}".removesuffix(":")
        strategies.append((spec, LIVE if "(live clock)" in each["summary"] else {}))
    return strategies


def micro(strategy: str, nodes: int, steps: int, **settings: object) -> Measured:
    return locogym_run(model=MICRO, batch=2, strategy=strategy, nodes=nodes, steps=steps, **settings)


def growth_to_256(pairs: int) -> None:
    print("| strategy | µs a node at 32 | at 256 | ratio; the aim is 1.5 |\n" + "| --- " * 4 + "|")
    for strategy, settings in built_ins() + [(spec, {}) for spec in FURTHER]:
        times = [
            [1000 * micro(strategy, n, 21, **settings).step_ms / n for n in (32, 256)] for _ in range(pairs)
        ]
        few, many = (median(side) for side in zip(*times, strict=True))
        print(
            f"| {strategy} | {few:.0f} | {many:.0f} | {spread([b / a for a, b in times], 2, '×')} |",
            flush=True,
        )


def growth_to_10_000(pairs: int) -> None:
    runs = [(micro("diloco:H=2", 100, 401), micro("diloco:H=2", 10_000, 11)) for _ in range(pairs)]
    ratios = [(many.step_ms / 10_000) / (few.step_ms / 100) for few, many in runs]
    print(
        f"diloco:H=2, a node's time at 10,000 nodes over that at 100: {spread(ratios, 2, '×')}, in "
        f"{max(many.peak_megabytes for _, many in runs) / 1000:.2f} GB; the aims are 1.3× and 3 GB",
        flush=True,
    )


def whole_runs(strategies: list[tuple[str, dict[str, str]]], nodes: int, steps: int) -> None:
    print(
        f"| {steps} steps on {nodes:,} nodes | seconds in all | peak GB | val_loss |\n" + "| --- " * 4 + "|"
    )
    for strategy, settings in strategies:
        run = micro(strategy, nodes, steps, **settings)
        figures = f"{run.seconds:.0f} | {run.peak_megabytes / 1000:.1f} | {run.result['val_loss']:.2f}"
        print(f"| {strategy} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5, help="back-to-back pairs a ratio")
    parser.add_argument(
        "--every", type=int, metavar="NODES", help="only run each built-in on that many nodes"
    )
    args = parser.parse_args()
    if args.pairs < 1:
        parser.error("--pairs must be 1 or more")
    if args.every is not None:
        whole_runs(built_ins(), args.every, steps=4)
        return
    growth_to_256(args.pairs)
    print()
    growth_to_10_000(args.pairs)
    print("\nThe aim is two minutes each.")
    whole_runs([("demo", {}), ("sparseloco:H=2", {}), (ASYNC_FOR_MANY, CHURN)], 10_000, steps=20)


if __name__ == "__main__":
    main()
