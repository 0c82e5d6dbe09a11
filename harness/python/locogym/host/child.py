"""One child's life: it answers the harness's requests until the harness hangs up."""

import atexit
import contextlib
import faulthandler
import gc
import os
import warnings
from typing import NoReturn

import torch

from . import link
from .aliases import offer_exogym
from .author import UsageError, describe
from .node import StrategyNode
from .reading import READING
from .workload.task import Task


def prepare() -> None:
    """Pays for PyTorch's lazy imports now, so that no strategy is charged for them."""
    offer_exogym()
    torch.set_num_threads(1)
    weight = torch.nn.Parameter(torch.ones(1))
    weight.grad = torch.ones(1)
    optimizer = torch.optim.AdamW([weight])
    torch.nn.utils.clip_grad_norm_([weight], 1.0)
    optimizer.step()
    optimizer.zero_grad()
    gc.freeze()  # the collector then skips PyTorch's own objects, which forked children go on sharing


def serve() -> NoReturn:
    faulthandler.enable()  # a crash then names the author's line
    warnings.filterwarnings("ignore", message=r"`torch\.distributed\.\w+` is deprecated")
    link.greet()
    tenant: StrategyNode | Task = StrategyNode()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request, tensors = link.receive()
            if request["kind"] in ("survey", "load_task"):
                tenant = Task()
            _answer(tenant, request, tensors)
    # Lets the author's files close, without the second that unloading PyTorch takes.
    atexit._run_exitfuncs()
    if tenant.module is not None:
        vars(tenant.module).clear()
    del tenant
    gc.collect()
    os._exit(0)


def _answer(tenant: StrategyNode | Task, request: link.Head, tensors: list[torch.Tensor]) -> None:
    try:
        reply, results = tenant.answer(request, tensors)
    except BaseException as error:
        is_usage_error = isinstance(error, UsageError)
        reason = (str(error) if is_usage_error else describe(error)).encode(errors="replace").decode()
        failure = {"kind": "failed", "reason": reason, "is_usage_error": int(is_usage_error)}
        link.send(failure | READING.take_news())
    else:
        link.send(reply | {"kind": "done"} | READING.take_news(), results)
