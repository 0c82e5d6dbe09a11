"""A Python strategy and a Python model work on the device's own tensors, and train as on the CPU."""

from ..comparison import GRADIENTS, SMOOTH, compare
from ..findings import Check, Figure, Finding
from ..runs import Runs, Settings


def _kind_of_device(runs: Runs) -> str:
    return runs.devices[0].partition(":")[0]


def _strategy(runs: Runs) -> Finding:
    file = runs.sample("low_rank.py")
    got = runs.on_device({"strategy": f"{file}:device={_kind_of_device(runs)}"})
    expected = runs.on_cpu({"strategy": f"{file}:device=cpu"})
    return Finding(compare(got, expected, runs.start_of({}), SMOOTH), "torch.linalg.qr on every node")


def _model(runs: Runs) -> Finding:
    # Each core would start a worker, with a context of its own on a GPU.
    settings: Settings = {"model": runs.sample("bigram.py"), "cores": min(2, runs.machine["cores"])}
    got = runs.on_device(settings)
    figures = compare(got, runs.on_cpu(settings), runs.start_of(settings), GRADIENTS)
    on_cpu = got.record["metrics"]["val_on_cpu"]
    elsewhere = 1 - on_cpu if _kind_of_device(runs) == "cpu" else on_cpu
    return Finding([*figures, Figure("scored elsewhere", elsewhere, 0)], "an nn.Module on the corpus")


CHECKS = [Check("python/model", _model), Check("python/strategy", _strategy)]
