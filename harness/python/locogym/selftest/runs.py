"""Training runs on the devices under test and on the CPU. Each is made once, however many checks use it."""

import shutil
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .findings import CheckError, Json
from .processes import Ended, Processes, abridged
from .weights import Weights, read_weights

T = TypeVar("T")
Settings = dict[str, object]  # the flags of `locogym run`, with _ for -

# Heads of 32 values, which a GPU's fused attention takes, and a row-sparse table.
SMALL_GPT = "gpt-tiny:layers=1,heads=2,width=64,context=32,documents=4"
# Unlike Adam, it shows a gradient of the wrong size, and does not magnify the rounding of one that is zero.
PLAIN_SGD = "allreduce:optimizer=sgd,optimizer.lr=0.02"
USUAL: Settings = {
    "strategy": PLAIN_SGD,
    "model": SMALL_GPT,
    "data": "corpus",
    "nodes": 4,
    "steps": 4,
    "batch": 4,
    "eval_every": 0,
    "eval_samples": 8,
}
SAVED = "model.safetensors"


@dataclass(frozen=True)
class Trained:
    record: Json  # as `run --json` prints it
    weights: Weights  # the mean of the replicas


def flags(settings: Mapping[str, object]) -> list[str]:
    return [f"--{key.replace('_', '-')}={value}" for key, value in settings.items() if value is not None]


def record_of(ended: Ended, devices: list[str], status: str = "finished") -> Json:
    """Raises CheckError unless the run ended with that status, on just those devices."""
    record: Json = ended.result
    if record["status"] != status:
        raise CheckError(
            f"the run on {','.join(devices)} is {record['status']}, not {status}. "
            + abridged(record["message"] or "")
        )
    if ended.status != int(status != "finished"):
        raise CheckError(f"the run is {status}, but its exit status is {ended.status}. {ended.message}")
    require_devices(record["environment"]["devices"], devices)
    return record


def require_devices(used: list[str], wanted: list[str]) -> None:
    if used != wanted:
        raise CheckError(f"it ran on {','.join(used)}, not on {','.join(wanted)}")


class Runs:
    """Thread-safe. Settings are laid over USUAL; None leaves a flag out."""

    def __init__(self, processes: Processes, machine: Json) -> None:
        self.processes, self.machine = processes, machine
        self.devices: list[str] = machine["devices"]
        self._made: dict[str, Future[Any]] = {}
        self._lock = threading.Lock()

    def once(self, key: str, make: Callable[[], T]) -> T:
        """What the first call with this key made or raised."""
        with self._lock:
            is_first = key not in self._made
            future: Future[T] = self._made.setdefault(key, Future())
        if is_first:
            try:
                future.set_result(make())
            except Exception as error:
                future.set_exception(error)
        return future.result()

    def sample(self, name: str) -> Path:
        """A copy of a file of samples/. Inside the package it would count as a library's code."""
        source = Path(__file__).with_name("samples") / name
        return self.once(name, lambda: Path(shutil.copy(source, self.processes.new_folder())))

    def device_flags(self, settings: Settings) -> list[str]:
        return flags(USUAL | settings | {"devices": ",".join(self.devices)})

    def on_device(self, settings: Settings) -> Trained:
        return self._train(self.device_flags(settings), self.devices, {})

    def on_cpu(self, settings: Settings) -> Trained:
        """With the portable kernels, so that it is a second opinion even if the CPU is under test."""
        words = flags(USUAL | settings | {"devices": "cpu", "cores": 1})
        return self._train(words, ["cpu"], {"LOCOGYM_CPU": "portable"})

    def start_of(self, settings: Settings) -> Weights:
        """The weights that a run with these settings starts from."""
        workload = {key: (USUAL | settings)[key] for key in ("model", "data")}
        still: Settings = {"strategy": "local:optimizer=sgd,optimizer.lr=0", "nodes": 1, "steps": 1}
        return self.on_cpu(workload | still).weights

    def _train(self, words: list[str], devices: list[str], environment: dict[str, str]) -> Trained:
        def train() -> Trained:
            folder = self.processes.new_folder()
            ended = self.processes.locogym(
                "run", *words, "--save", SAVED, folder=folder, environment=environment
            )
            return Trained(record_of(ended, devices), read_weights(folder / SAVED))

        return self.once(" ".join(sorted(words)), train)
