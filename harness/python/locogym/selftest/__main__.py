"""python -m locogym.selftest ORDERS ANSWER, as harness/run/selftest.cpp starts it.

Both are JSON files, in a folder that the caller removes. The answer is the report, or with exit status 2 a
refusal.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from ..errors import UsageError
from .checks import engine, hosted, models, replay, speed, strategies
from .findings import FAILURES, Check, CheckError, Json
from .processes import Processes
from .runs import Runs
from .schedule import carry_out, jobs_for


def chosen(checks: list[Check], only: list[str]) -> list[Check]:
    for name in only:
        if not any(name in (check.name, check.part) for check in checks):
            near = [check.name for check in checks if check.part == name.partition("/")[0]]
            known = near or dict.fromkeys(check.part for check in checks)
            raise UsageError(f"--only: there is no '{name}'; choose among {', '.join(known)}")
    return [check for check in checks if not only or check.name in only or check.part in only]


def described(machine: Json, processes: Processes) -> Json:
    """With what PyTorch knows of the devices. If it cannot say, the checks that need it will show why."""
    machine = machine | {"python": sys.version.split()[0]}
    try:
        return machine | processes.pytorch("describe", devices=machine["devices"])
    except CheckError as error:
        return machine | {"error": str(error)}


def summary(rows: list[Json], machine: Json, seconds: float) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(r["status"] for r in rows).items())
    name = f" ({machine['device_name']})" if "device_name" in machine else ""
    return f"{counts}, in {seconds:.0f} s on {','.join(machine['devices'])}{name}."


def selftest(orders: dict[str, Any], folder: Path) -> Json:
    began = time.monotonic()
    parts = [speed.CHECKS, hosted.CHECKS, engine.CHECKS, models.CHECKS, strategies.CHECKS]
    every = [*(check for part in parts for check in part), *replay.checks(Path(orders["cases"]))]
    checks = chosen(every, orders["only"])
    processes = Processes(orders["program"], orders["launcher"], folder, orders["seconds"])
    machine = described(orders["machine"], processes)
    rows = carry_out(checks, Runs(processes, machine), jobs_for(machine))
    seconds = time.monotonic() - began
    return {
        "passed": not any(row["status"] in FAILURES for row in rows),
        "summary": summary(rows, machine, seconds),
        "seconds": seconds,
        "machine": machine,
        "rows": rows,
    }


def main() -> int:
    orders, answer = map(Path, sys.argv[1:])
    try:
        result, status = selftest(json.loads(orders.read_bytes()), answer.parent), 0
    except UsageError as refusal:
        result, status = {"refusal": str(refusal)}, 2
    answer.write_text(json.dumps(result, allow_nan=False))
    return status


if __name__ == "__main__":
    sys.exit(main())
