"""Runs the checks, as many at once as the machine allows."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from .findings import Check, CheckError, Json, row_of, row_without_figures
from .runs import Runs

# What one small run takes, with CUDA's libraries and context.
HOST_BYTES_A_JOB = 5 << 29
DEVICE_BYTES_A_JOB = 3 << 29
# The driver makes contexts one at a time, so more would only wait, and come nearer to their time limit.
MOST_JOBS = 8


def jobs_for(machine: Json) -> int:
    limits = [MOST_JOBS, machine["cores"], machine["memory_bytes"] // HOST_BYTES_A_JOB]
    if "free_device_bytes" in machine:
        limits.append(machine["free_device_bytes"] // DEVICE_BYTES_A_JOB)
    return int(max(1, min(limits)))


def _attempt(check: Check, runs: Runs) -> Json:
    if runs.processes.is_out_of_time():
        return row_without_figures(check, "not run", "the time ran out; raise --timeout, or use --only")
    try:
        return row_of(check, check.measure(runs))
    except CheckError as error:
        return row_without_figures(check, "failed", str(error))
    except Exception as error:  # such as a malformed result, which must not hide the other rows
        return row_without_figures(check, "failed", f"{type(error).__name__}: {error}")


def carry_out(checks: list[Check], runs: Runs, jobs: int) -> list[Json]:
    """A row for each check. Those that run alone go first, since they are few and cannot be hurried."""
    done = count(1)

    def attempt(check: Check) -> Json:
        began = time.monotonic()
        row = _attempt(check, runs) | {"seconds": time.monotonic() - began}
        sys.stderr.write(f"[{next(done)}/{len(checks)}] {check.name}: {row['status']}\n")
        return row

    rows = [attempt(check) for check in checks if check.runs_alone]
    with ThreadPoolExecutor(jobs) as pool:
        return [*rows, *pool.map(attempt, [check for check in checks if not check.runs_alone])]
