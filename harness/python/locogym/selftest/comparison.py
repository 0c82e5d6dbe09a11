"""Compares two runs that should differ only by rounding."""

from dataclasses import dataclass

from .findings import Figure
from .runs import Runs, Settings, Trained
from .weights import Weights, distance, error_of_change, ratio, worst_error_of_change


@dataclass(frozen=True)
class Tolerance:
    change: float  # as a share of the expected run's change from the start
    by_tensor: bool = False
    loss: float = 0.005
    wire_bytes: float = 0  # as a share


# docs/selftest.md says what each allows for.
GRADIENTS = Tolerance(0.01, by_tensor=True)
SMOOTH = Tolerance(0.02)
DISCRETE = Tolerance(0.1)
SIGNS = Tolerance(0.25)


def compare(got: Trained, expected: Trained, start: Weights, tolerance: Tolerance) -> list[Figure]:
    def gap(key: str) -> float:
        return abs(float(got.record[key]) - float(expected.record[key]))

    name, error = (
        ("worst tensor", worst_error_of_change) if tolerance.by_tensor else ("weights", error_of_change)
    )
    return [
        Figure(name, error(got.weights, expected.weights, start), tolerance.change),
        # Averaging the replicas leaves their mean where it was, so only this shows whether it was done.
        Figure("drift", ratio(gap("drift"), distance(expected.weights, start)), tolerance.change / 2),
        Figure("wire_bytes", gap("wire_bytes") / max(1, expected.record["wire_bytes"]), tolerance.wire_bytes),
        Figure("val_loss", gap("val_loss"), tolerance.loss),
    ]


def compare_with_cpu(runs: Runs, settings: Settings, tolerance: Tolerance) -> list[Figure]:
    return compare(runs.on_device(settings), runs.on_cpu(settings), runs.start_of(settings), tolerance)
