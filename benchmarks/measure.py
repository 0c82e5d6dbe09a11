"""Runs a program that prints one JSON object, and measures it."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

BUILD = Path(os.environ.get("LOCOGYM_BUILD", Path(__file__).resolve().parents[1] / "build"))
PROGRAM = BUILD / "bin/locogym"
CORPUS = BUILD / "share/locogym/corpus.txt"


@dataclass
class Measured:
    result: dict[str, Any]
    seconds: float
    peak_megabytes: float  # of the largest single process
    cpu_seconds: float

    @property
    def step_ms(self) -> float:
        return float(self.result["step_ms"])


def measure(command: Sequence[object]) -> Measured:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Measured(json.loads(output.read()), seconds, usage.ru_maxrss * 1024 / 1e6, cpu_seconds)


def spread(values: Sequence[float], digits: int, unit: str = "") -> str:
    """The median, and the range."""
    return f"{median(values):.{digits}f}{unit} ({min(values):.{digits}f}–{max(values):.{digits}f})"


def flags(**settings: object) -> list[str]:
    return [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]


def locogym_run(**settings: object) -> Measured:
    """On the CPU, evaluated only at the end, and in a database of its own unless `db` is given."""
    with tempfile.TemporaryDirectory() as folder:
        defaults = {"db": f"{folder}/bench.db", "devices": "cpu", "eval_every": 0, "eval_samples": 64}
        return measure([PROGRAM, "run", "--json", *flags(**defaults | settings)])
