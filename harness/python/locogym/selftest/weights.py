"""Reads saved weights, and measures how far apart two sets are."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Weights = dict[str, NDArray[np.float64]]  # flat, by name

_TYPES = {"F32": "<f4", "I64": "<i8"}
# A tensor that hardly moves, whose change may be mostly rounding, is held to this share of the median one's.
_LEAST_SHARE = 0.1


def read_weights(file: Path) -> Weights:
    """Of a .safetensors file that locogym wrote."""
    content = file.read_bytes()
    body = 8 + int.from_bytes(content[:8], "little")
    weights = {}
    for name, entry in json.loads(content[8:body]).items():
        if name != "__metadata__":
            first, last = entry["data_offsets"]
            values = np.frombuffer(content[body + first : body + last], _TYPES[entry["dtype"]])
            weights[name] = values.astype(np.float64)
    return weights


def _distances(one: Weights, other: Weights) -> NDArray[np.float64]:
    return np.array([np.linalg.norm(one[name] - other[name]) for name in sorted(one.keys() | other.keys())])


def distance(one: Weights, other: Weights) -> float:
    return float(np.linalg.norm(_distances(one, other)))


def ratio(part: float, whole: float) -> float:
    """Not finite if there is no whole, so that a run that moved nothing cannot pass."""
    return part / whole if whole > 0 else math.inf


def error_of_change(got: Weights, expected: Weights, start: Weights) -> float:
    """‖got − expected‖ / ‖expected − start‖: 1 for a run that did not train at all."""
    return ratio(distance(got, expected), distance(expected, start))


def worst_error_of_change(got: Weights, expected: Weights, start: Weights) -> float:
    """The same for the worst tensor, so that a wrong bias cannot hide behind a right matrix."""
    changes = _distances(expected, start)
    least = _LEAST_SHARE * np.median(changes)
    return float(np.max(_distances(got, expected) / np.maximum(changes, least))) if least > 0 else math.inf
