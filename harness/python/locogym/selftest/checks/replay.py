"""The recorded cases give their expected weights on the device."""

import json
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from ..findings import Check, CheckError, Figure, Finding
from ..runs import Runs, require_devices


def _replay(file: Path, runs: Runs) -> Finding:
    case = json.loads(file.read_bytes())
    ended = runs.processes.locogym("replay", file, "--devices", ",".join(runs.devices))
    require_devices(ended.result["devices"], list(islice(cycle(runs.devices), case["nodes"])))
    expected = case["expected"]
    errors = [
        np.array(got[name], dtype=float) - values  # JSON's null, for NaN, becomes NaN again
        for got, wanted in zip(ended.result["parameters"], expected["parameters"], strict=True)
        for name, values in wanted.items()
    ]
    largest = Figure("largest error", float(np.abs(np.concatenate(errors)).max()), expected["tolerance"])
    # The program has also judged the bytes.
    figures = [largest, Figure("exit status", abs(ended.status), 0)]
    return Finding(figures, ended.message if ended.status else "")


def checks(folder: Path) -> list[Check]:
    def absent(_: Runs) -> Finding:
        raise CheckError(f"there are no cases in '{folder}'; install locogym again")

    found = [Check(f"replay/{file.stem}", partial(_replay, file)) for file in sorted(folder.glob("*.json"))]
    return found or [Check("replay/cases", absent)]
