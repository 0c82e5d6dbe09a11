"""Every built-in model has the gradients that it has on the CPU, also in bf16 and with dropout."""

from collections.abc import Callable
from functools import partial

from .. import data
from ..comparison import GRADIENTS, Tolerance, compare, compare_with_cpu
from ..findings import Check, Figure, Finding
from ..runs import SMALL_GPT, Runs, Settings
from ..weights import distance, error_of_change, ratio
from .listing import left_out

# A ReLU or a pooling that rounds the other way changes a gradient by much more than the rounding, and
# each further layer adds its own.
KINKED = Tolerance(0.1, by_tensor=True)
DEEP_AND_KINKED = Tolerance(0.3, by_tensor=True)
BF16 = Tolerance(0.05, by_tensor=True, loss=0.02)
OTHER_MASKS = Tolerance(0.35, loss=0.02)
# At a higher rate, the first step would magnify rounding for the second.
_SLOW_SGD = "allreduce:optimizer=sgd,optimizer.lr=0.001"


def _text(_: Runs) -> Settings:
    return {}


def _text_in_pieces(_: Runs) -> Settings:
    return {"batch": 3, "micro_batch": 2, "steps": 2}


def _odd_vocabulary(runs: Runs) -> Settings:
    return {"data": data.tokens(runs, vocabulary=1001, count=1 << 15), "steps": 2}


def _images(runs: Runs) -> Settings:
    return {"data": data.images(runs), "batch": 16, "steps": 2, "strategy": _SLOW_SGD}


# The GPTs share their code, as do the Llamas, so each is cut down to a shape that tries something else.
MODELS: dict[str, tuple[str, Callable[[Runs], Settings], Tolerance]] = {
    "gpt-tiny": (SMALL_GPT.partition(":")[2], _text, GRADIENTS),
    "gpt-small": ("layers=2,heads=2,width=64,context=32", _text_in_pieces, GRADIENTS),
    "gpt-base": ("layers=1,heads=2,width=128,context=32", _odd_vocabulary, GRADIENTS),
    "gpt-medium": ("layers=1,heads=1,width=64,context=130,gelu=tanh", _text, GRADIENTS),
    "gpt-large": ("layers=1,heads=3,width=30,context=17", _text, GRADIENTS),
    "llama-tiny": ("layers=1,width=16,context=24", _text, GRADIENTS),
    "llama-small": ("layers=2,heads=4,kv_heads=2,width=64,context=32", _text_in_pieces, GRADIENTS),
    "llama-135m": ("layers=1,heads=3,width=48,context=32,tied=false", _odd_vocabulary, GRADIENTS),
    "llama-360m": ("layers=1,heads=3,kv_heads=3,width=20,head_width=6,context=17", _text, GRADIENTS),
    "llama-1b": ("layers=1,heads=2,kv_heads=1,width=32,context=130", _text, GRADIENTS),
    "mlp": ("width=64", _images, KINKED),
    "cnn": ("width=8,shift=2,flip=true", _images, KINKED),
    "resnet18": ("width=4", _images, DEEP_AND_KINKED),
}


def _trains_alike(name: str, runs: Runs) -> Finding:
    options, settings, tolerance = MODELS[name]
    figures = compare_with_cpu(runs, settings(runs) | {"model": f"{name}:{options}"}, tolerance)
    return Finding(figures, options)


def _bf16(runs: Runs) -> Finding:
    narrow, start = runs.on_device({"precision": "bf16"}), runs.start_of({})
    effect = error_of_change(narrow.weights, runs.on_device({}).weights, start)
    figures = compare(narrow, runs.on_cpu({}), start, BF16)
    return Finding([*figures, Figure("effect of bf16", effect, 1e-4, "at least")], "beside fp32 on the CPU")


def _dropout(runs: Runs) -> Finding:
    """A device may draw other masks. They still take it about as far from a run that has none."""
    settings: Settings = {"model": f"{SMALL_GPT},dropout=0.2"}
    got, expected, without = runs.on_device(settings), runs.on_cpu(settings), runs.on_cpu({}).weights
    effect = ratio(distance(got.weights, without), distance(expected.weights, without))
    figures = compare(got, expected, runs.start_of({}), OTHER_MASKS)
    return Finding([*figures, Figure("effect of dropout", abs(effect - 1), 0.25)], "dropout=0.2")


def _kernels(runs: Runs) -> Finding:
    # Without averaging, so that a gradient that went to another node shows in the drift.
    apart: Settings = {"strategy": "local:optimizer=sgd,optimizer.lr=0.02", "sharding": "contiguous"}
    usual, plain = runs.on_device(apart), runs.on_device(apart | {"model": f"{SMALL_GPT},kernels=aten"})
    figures = compare(usual, plain, runs.start_of({}), GRADIENTS)
    return Finding(figures, "the default beside kernels=aten, both on the device")


CHECKS = [
    *(Check(f"models/{name}", partial(_trains_alike, name)) for name in MODELS),
    Check("models/bf16", _bf16),
    Check("models/dropout", _dropout),
    Check("models/kernels", _kernels),
    Check("models/all-listed", lambda runs: left_out(runs, {"model": MODELS})),
]
