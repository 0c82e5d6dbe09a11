"""What the program computed for a page: boards, a comparison, a sweep, timings or the nightly history.

It comes as one JSON object with these keys, all optional:

    runs         the ids of the runs to draw
    labels       {"ID": label}, in place of those runs' stored labels
    network      the name of the network that priced them
    timings      a TIMING for each of them, but for live runs of another network
    target_loss  a line in their loss figures
    boards       as `locogym leaderboard --json` prints them, with `timings` in each entry's workloads, and
                 `bandwidth_scan`: [{bits_per_second, seconds (by entry, or null), winner (an entry's index)}]
                 (empty for live runs)
    comparison   {network or null, seeds, target_loss or null, t95 (Student's factor; null for one seed),
                  entries (best first, each with one workload), pairs: [{a, b, figure, effect, p_value,
                  differs}]}. The effect is an ESTIMATE of b/a if the figure is "seconds_to_target", and of
                 b − a if it is "final_loss"
    sweep        {target_loss, seeds (the most of a setting), search (null or {key: range}), trials (one for
                  each run: id or null, seed, values, status and outcomes), best (an index in trials, or
                  null), entries (one for each setting, best first)}. Its entries also have `values`, which
                 never include the seed, and `trials`, which are indexes
    history      rows of the view `regressions`

An ESTIMATE is {mean, low, high}, a 95% t-interval over seeds. With one seed `low` and `high` are null.

An ENTRY is an element of a board's `entries`:

    status         "reached"; "missed", with no time to target; "failed", with a `reason`; "undecided", if
                   a run ended short of both target and budget; and outside boards
                   "finished" (there was no target) or "stopped" (a search gave it up)
    rank           null unless it reached, missed or finished; `tied_with_next` may be null with one seed
    outdated       null, or a sentence that says why the result is stale. It keeps its rank
    seeds          how many; `seeds_reached` of them reached the target (null with no target)
    seconds_to_target, sim_seconds, final_loss, bytes, bytes_to_target, samples_per_second, speedup,
    loss_at_budget, goodput
                   each an ESTIMATE, or null
    workloads      [{runs (the ids of the finished ones, by seed), timings (only with a network)}]

A TIMING is {run, steps, seconds, compute_seconds, waiting_seconds, scored, merge_seconds, seconds_to_target}.
`scored` is "mean" or "node0": whose validation loss gave the time to target, or "mean" if there is none. With
`merge_seconds` added to `seconds`, that loss crosses the target at `seconds_to_target`. A live run's also has
`down_seconds`, and its `steps` and `seconds` go by position with its rows of the view `live_evaluations`.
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


def entry_run_ids(content: Json) -> set[int]:
    """The runs whose curves the boards and the comparison show."""
    studies = [*content.get("boards", ()), *filter(None, [content.get("comparison")])]
    entries = (entry for study in studies for entry in study["entries"])
    return {run for entry in entries for workload in entry["workloads"] for run in workload["runs"]}


def sweep_run_ids(content: Json) -> set[int]:
    trials = content["sweep"]["trials"] if "sweep" in content else ()
    return {trial["id"] for trial in trials if trial["id"] is not None}


def relabelled(runs: Iterable[Run], labels: Mapping[str, str]) -> list[Run]:
    return [replace(run, label=labels[str(run.id)]) if str(run.id) in labels else run for run in runs]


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
                each.get("scored") == "node0",
                each.get("merge_seconds") or 0.0,
                each.get("seconds_to_target"),
                each.get("down_seconds") or 0.0,
            ),
        )
        for each in {each["run"]: each for each in timings if each}.values()
    ]
