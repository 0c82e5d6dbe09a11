"""Notices what only a process of its own could keep from the other nodes, and from the harness.

The run then starts again with a process for each node, so a strategy never gives another result for sharing.
A model goes to the CPU, where it has processes. It has no other nodes to be kept from, and may do more.
"""

import functools
import os
import resource
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.optim import optimizer

from .. import line

_DEEDS_BY_EVENT = {
    **dict.fromkeys(("_thread.start_new_thread", "_thread.start_joinable_thread"), "starts a thread"),
    **dict.fromkeys(
        ("os.fork", "os.forkpty", "os.exec", "os.posix_spawn", "os.system", "subprocess.Popen"),
        "starts a process",
    ),
    "os.chdir": "changes the working folder",
}
# Libraries load weights and data with these.
_ALLOWED_TO_MODELS = (
    "_thread.start_new_thread",
    "_thread.start_joinable_thread",
    "os.posix_spawn",
    "os.system",
    "subprocess.Popen",
)
_native: Any = torch._C
# Each sets something for the whole process.
_SETTERS: list[tuple[Any, str]] = [
    *((os, name) for name in ("_exit", "abort", "nice", "sched_setaffinity")),
    *((signal, name) for name in ("signal", "alarm", "setitimer")),
    (resource, "setrlimit"),
    (torch, "set_flush_denormal"),
    (optimizer, "register_optimizer_step_pre_hook"),
    (optimizer, "register_optimizer_step_post_hook"),
    *((_native, name) for name in ("_set_default_tensor_type", "_set_mkldnn_enabled")),
]
# These do no harm with the value that the harness has.
_HARMLESS_WITH: list[tuple[Any, str, object]] = [
    (_native, "_set_default_dtype", torch.float32),
    (_native, "_set_deterministic_algorithms", False),
]
# Nor do these on a CPU. A model may choose how its GPU computes, as in a script, for the whole run.
_OF_GPUS = (
    "_set_cublas_allow_tf32",
    "_set_cudnn_allow_tf32",
    "_set_cudnn_benchmark",
    "_set_cudnn_deterministic",
)

first_deed: str | None = None  # in the current request


def refuse(deed: str) -> NoReturn:
    """`deed` follows the strategy's name. Catching the exception changes nothing."""
    global first_deed
    first_deed = first_deed or deed
    raise SystemExit(deed)


def _hear(event: str, arguments: object) -> None:
    if event in _DEEDS_BY_EVENT and not (line.current.is_models and event in _ALLOWED_TO_MODELS):
        refuse(_DEEDS_BY_EVENT[event])


def _guard(owner: Any, name: str, is_harmless: Callable[..., bool] = lambda *_: False) -> None:
    setter = getattr(owner, name)

    def guarded(*arguments: Any, **keywords: Any) -> Any:
        if not is_harmless(*arguments[:1]):
            refuse(f"calls {name.lstrip('_')}, which acts on the whole process")
        return None if name == "set_num_threads" else setter(*arguments, **keywords)

    setattr(owner, name, guarded)


def install() -> None:
    sys.addaudithook(_hear)
    for owner, name in _SETTERS:
        _guard(owner, name)
    for owner, name, usual in _HARMLESS_WITH:
        _guard(owner, name, functools.partial(lambda usual, value=None: bool(value == usual), usual))
    for name in _OF_GPUS:
        _guard(_native, name, lambda *_: line.current.is_models or line.current.wire.device.type == "cpu")
    _guard(_native, "_set_fp32_precision_setter", lambda of=None: line.current.is_models and of == "cuda")
    _guard(
        _native, "_set_float32_matmul_precision", lambda to=None: line.current.is_models or to == "highest"
    )
    _guard(os, "umask", lambda *_: line.current.is_models)  # libraries read it by setting it twice
    _guard(torch, "set_num_threads", lambda count=None: line.current.is_models or count == 1)
