"""A run on the device can be resumed, takes a failed node back, and notices when it diverges."""

from pathlib import Path

from ..comparison import SMOOTH, compare, compare_with_cpu
from ..findings import Check, CheckError, Figure, Finding, Json
from ..runs import SAVED, Runs, Settings, Trained, record_of
from ..weights import read_weights

# It has two optimizers' state to keep, and at most steps a call in flight.
STATEFUL = "streaming-diloco:H=6,delay=2,codec=none"
FIRST_CHECKPOINT = 7


def _stopped_run(runs: Runs, settings: Settings, folder: Path) -> Json | None:
    """Sends SIGINT once there is a checkpoint with training in it. None if the run ended before that."""

    def has_trained() -> bool:
        return any(file.name != "step-0.ckpt" for file in folder.glob("*-checkpoints/*/*.ckpt"))

    def is_due() -> bool:
        try:
            return has_trained()
        except OSError:  # a run that finishes removes the folder
            return False

    words = runs.device_flags(settings | {"checkpoint_every": FIRST_CHECKPOINT})
    ended = runs.processes.locogym("run", *words, folder=folder, interrupt_when=is_due)
    return None if ended.result["status"] == "finished" else record_of(ended, runs.devices, "interrupted")


def _resume(runs: Runs) -> Finding:
    for steps in (30, 300):  # the second only if the first outran the signal
        settings: Settings = {"strategy": STATEFUL, "steps": steps}
        folder = runs.processes.new_folder()
        if stopped := _stopped_run(runs, settings, folder):
            break
    else:
        raise CheckError(f"a run of {steps} steps finished, although it was to stop at its first checkpoint")
    devices = ",".join(runs.devices)
    ended = runs.processes.locogym(
        "resume", stopped["id"], "--devices", devices, "--save", SAVED, folder=folder
    )
    resumed = Trained(record_of(ended, runs.devices), read_weights(folder / SAVED))
    figures = compare(resumed, runs.on_device(settings), runs.start_of(settings), SMOOTH)
    return Finding(figures, f"stopped after {stopped['steps']} of {steps} steps, beside an unbroken run")


def _return(runs: Runs) -> Finding:
    network = "lan:step=100ms,failure_timeout=100ms,churn.mttf=4s,churn.mttr=200ms"
    settings: Settings = {"strategy": STATEFUL, "steps": 20, "clock": "live", "network": network}
    record = runs.on_device(settings).record
    missed = Figure("steps missed", 4 * 20 - sum(record["steps_by_node"]), 1, "at least")
    return Finding([*compare_with_cpu(runs, settings, SMOOTH), missed], "on the live clock, with churn")


def _divergence(runs: Runs) -> Finding:
    # The decay alone multiplies the weights by 1e30 a step, so they overflow in the second at the latest.
    strategy = "allreduce:optimizer=sgd,optimizer.lr=1e30,optimizer.weight_decay=1"
    ended = runs.processes.locogym("run", *runs.device_flags({"strategy": strategy, "steps": 8}))
    record = record_of(ended, runs.devices, "diverged")
    return Finding([Figure("steps taken", record["steps"], 2)], "a learning rate of 1e30 ends as diverged")


CHECKS = [
    Check("engine/resume", _resume),
    Check("engine/return", _return),
    Check("engine/divergence", _divergence),
]
