"""What the program computed for a page: boards, simulated times, a sweep or the nightly history.

It comes as one JSON object with these keys, all optional:

    runs      the ids of the runs to draw
    network   the name of the network that priced them
    timings   for each of them {run, steps, seconds, compute_seconds, waiting_seconds}
    boards    as `locogym leaderboard --json` prints them, with `timings` in each entry's workloads, and
              `bandwidth_scan`: [{bits_per_second, seconds (by entry), winner (an entry's index)}]
    sweep     as `locogym sweep --json` prints it
    history   rows of the view `regressions`
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InputError
from .records import Run, Timing

Json = Mapping[str, Any]


def read_content(path: Path) -> Json:
    try:
        content: Json = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read '{path}': {error}; `locogym report` writes this file itself"
        ) from error
    return content


def board_run_ids(content: Json) -> set[int]:
    entries = (entry for board in content.get("boards", ()) for entry in board["entries"])
    return {run for entry in entries for workload in entry["workloads"] for run in workload["runs"]}


def timed(runs: Mapping[int, Run], timings: Iterable[Json], network: str) -> list[Run]:
    """The runs that `timings` name, each with its own."""
    return [
        replace(
            runs[each["run"]],
            timing=Timing(
                network,
                np.array(each["steps"], np.int64),
                np.array(each["seconds"], np.float64),
                each["compute_seconds"],
                each["waiting_seconds"],
            ),
        )
        for each in {each["run"]: each for each in timings}.values()
    ]
