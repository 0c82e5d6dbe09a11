"""Faster ways through the two calls in which most strategies spend their time. Both give the same bits as the
usual way, which any unusual call still takes.
"""

import functools
import sys
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from .. import line

_c10d: Any = distributed_c10d
_native: Any = torch._C
_SUM, _MEAN = dist.ReduceOp.SUM, dist.ReduceOp.AVG
_TYPES = (torch.Tensor, torch.nn.Parameter)
_DTYPES = (torch.float32, torch.bfloat16, torch.float16)  # of which no sum or mean is refused
_MOST_ELEMENTS_TOGETHER = 1 << 22  # the list operations make a copy of that many


def install() -> None:
    _shorten_all_reduce()
    _set_adam_aside()


def _shorten_all_reduce() -> None:
    """A blocking sum or mean among all nodes goes straight to the communicator, in place."""
    usual = dist.all_reduce

    @functools.wraps(usual)
    def all_reduce(tensor: Any, op: Any = _SUM, group: Any = None, async_op: bool = False) -> Any:
        own = line.current
        is_plain_call = group is None and not async_op and (op is _SUM or op is _MEAN)
        if is_plain_call and own.is_open and not _c10d._world.pg_coalesce_state and _is_plain(tensor):
            own.require_open()
            own.absent = own.wire.desk.all_reduce(tensor, op is _MEAN)
            return None
        return usual(tensor, op, group, async_op)

    dist.all_reduce = _c10d.all_reduce = all_reduce


def _is_plain(tensor: Any) -> bool:
    return (
        type(tensor) in _TYPES
        and tensor.dtype in _DTYPES
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_neg())
    )


def _set_adam_aside() -> None:
    """The arithmetic of Adam and AdamW needs no turn, so nodes do it side by side. On small tensors it also
    takes PyTorch's list operations, as it does on a GPU, since those leave the interpreter free.
    """
    adam: Any = sys.modules["torch.optim.adam"]
    one_by_one, together = adam._single_tensor_adam, adam._multi_tensor_adam

    def step(weights: list[Any], gradients: list[Any], *state: Any, **settings: Any) -> None:
        is_plain = (
            line.current.is_open
            and not line.current.is_folding  # which is timed as one lap
            and not (settings["differentiable"] or settings["capturable"])
            and all(type(settings[key]) in (int, float) for key in ("lr", "beta1", "beta2"))
            and all(type(t) in _TYPES and t.dtype is torch.float32 for t in (*weights, *gradients))
            and _native._len_torch_dispatch_stack() == _native._len_torch_function_stack() == 0
        )
        if not is_plain:
            one_by_one(weights, gradients, *state, **settings)
            return
        # Operation by operation differs from tensor by tensor if a weight is listed twice.
        are_distinct = len({weight.data_ptr() for weight in weights}) == len(weights)
        are_small = sum(weight.numel() for weight in weights) <= _MOST_ELEMENTS_TOGETHER
        desk = line.current.wire.desk
        desk.step_aside()
        try:
            (together if are_distinct and are_small else one_by_one)(weights, gradients, *state, **settings)
        finally:
            desk.step_back()

    adam._single_tensor_adam = step
