"""locogym's step beside plain PyTorch's, on the first device."""

import math
from dataclasses import dataclass, replace
from functools import partial

from .. import data
from ..findings import Check, CheckError, Figure, Finding, Json
from ..runs import Runs, flags, record_of

ROUND = 10


@dataclass(frozen=True)
class Workload:
    model: str
    vocabulary: int
    nodes: int
    precision: str
    batch: int
    rounds: int  # that locogym is timed over
    device_bytes: int = 0  # that must be free

    def __str__(self) -> str:
        return f"{self.model}, vocabulary {self.vocabulary}, {self.nodes} nodes, {self.precision}"


@dataclass(frozen=True)
class Race:
    full: Workload
    stand_in: Workload
    rival: str  # a key of pytorch.timing.RIVALS
    rival_steps: int
    target: float | None  # for one H100


_BASE = Workload("gpt-base", 50257, 8, "bf16", batch=8, rounds=2, device_bytes=40 << 30)
_SMALL_BASE = Workload("gpt-base:layers=1,heads=1,width=64,context=32", 1001, 2, "bf16", batch=2, rounds=1)
_TINY = Workload("gpt-tiny", 256, 256, "fp32", batch=8, rounds=4, device_bytes=14 << 30)
_FEW_TINY = replace(_TINY, nodes=4, batch=2, rounds=1, device_bytes=0)

RACES = {
    "base-beside-eager": Race(_BASE, _SMALL_BASE, "loop", rival_steps=10, target=1),
    "tiny-beside-loop": Race(_TINY, _FEW_TINY, "loop", rival_steps=5, target=20),
    "tiny-beside-stacked": Race(_TINY, _FEW_TINY, "stacked", rival_steps=20, target=None),
}


def _timed_run(runs: Runs, workload: Workload) -> Json:
    settings = {
        "strategy": f"diloco:H={ROUND}",
        "model": workload.model,
        "data": data.tokens(runs, workload.vocabulary, count=1 << 21),
        "nodes": workload.nodes,
        "precision": workload.precision,
        "batch": workload.batch,
        "micro_batch": "auto",
        "steps": 1 + workload.rounds * ROUND,  # step_ms leaves out the first
        "eval_every": 0,
        "eval_samples": 8,
        "devices": runs.devices[0],
    }
    return record_of(runs.processes.locogym("run", *flags(settings)), runs.devices[:1])


def _rival_ms(runs: Runs, race: Race, workload: Workload, record: Json) -> float:
    """PyTorch takes the passes that locogym recorded."""
    config = record["config"]
    result = runs.processes.pytorch(
        "time",
        rival=race.rival,
        steps=race.rival_steps,
        device=runs.devices[0],
        shape=[config["model"]["options"][key] for key in ("layers", "heads", "width", "context")],
        vocabulary=workload.vocabulary,
        bf16=config["precision"] == "bf16",
        **{key: config[key] for key in ("nodes", "batch", "micro_batch")},
    )
    if result["parameters"] != record["parameters"]:
        raise CheckError(f"PyTorch's model has {result['parameters']} parameters, not {record['parameters']}")
    if not math.isfinite(result["loss"]):
        raise CheckError("PyTorch's loss is not finite")
    return float(result["step_ms"])


def _race(race: Race, runs: Runs) -> Finding:
    if "error" in runs.machine:
        raise CheckError(runs.machine["error"])
    is_full = runs.machine.get("free_device_bytes", 0) >= race.full.device_bytes
    workload = race.full if is_full else race.stand_in
    record = runs.once(str(workload), lambda: _timed_run(runs, workload))
    ours, theirs = record["step_ms"], _rival_ms(runs, race, workload, record)
    figures = [
        Figure("times as fast", theirs / ours, race.target if is_full else None, "at least", is_target=True),
        Figure("locogym step_ms", ours),
        Figure("PyTorch step_ms", theirs),
    ]
    sizes = f"{workload}, batch {workload.batch} in passes of {record['config']['micro_batch']}"
    return Finding(figures, f"{ours:.1f} ms beside {theirs:.1f}; {'' if is_full else 'stand-in: '}{sizes}")


CHECKS = [Check(f"speed/{name}", partial(_race, race), runs_alone=True) for name, race in RACES.items()]
