"""A Python strategy beside the built-in that does the same."""

from pathlib import Path
from statistics import median

from measure import locogym_run

STRATEGY = Path(__file__).with_name("python_allreduce.py")
PAIRS = 5


def time_a_step(model: str, steps: int) -> None:
    ratios: dict[str, list[float]] = {"auto": [], "process": []}
    for _ in range(PAIRS):
        built_in = locogym_run(strategy="allreduce", model=model, steps=steps).step_ms
        for hosting, found in ratios.items():
            found.append(
                locogym_run(strategy=STRATEGY, model=model, steps=steps, hosting=hosting).step_ms / built_in
            )
    for hosting, found in ratios.items():
        print(
            f"{model}, 4 nodes, --hosting {hosting}: {median(found):.2f}× the built-in's step "
            f"({min(found):.2f} to {max(found):.2f})"
        )


def many_nodes() -> None:
    run = locogym_run(strategy=STRATEGY, nodes=256, steps=5)
    print(f"gpt-tiny, 256 Python nodes: peak {run.peak_megabytes:.0f} MB, {run.step_ms:.0f} ms a step")


if __name__ == "__main__":
    time_a_step("gpt-tiny", 300)
    time_a_step("gpt-small", 60)
    many_nodes()
