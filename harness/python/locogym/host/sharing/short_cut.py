"""dist.all_reduce as most strategies call it, once for each tensor: a blocking sum or mean among all nodes.

It goes straight to the communicator, which is metered alike and gives the same bits. Any other call takes
the usual way.
"""

import functools
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from .. import line

_c10d: Any = distributed_c10d
_SUM, _MEAN = dist.ReduceOp.SUM, dist.ReduceOp.AVG
_TYPES = (torch.Tensor, torch.nn.Parameter)
_DTYPES = (torch.float32, torch.bfloat16, torch.float16)  # of which no sum or mean is refused


def install() -> None:
    usual = dist.all_reduce

    @functools.wraps(usual)
    def all_reduce(tensor: Any, op: Any = _SUM, group: Any = None, async_op: bool = False) -> Any:
        own = line.current
        is_plain_call = group is None and not async_op and (op is _SUM or op is _MEAN)
        if is_plain_call and own.is_open and not _c10d._world.pg_coalesce_state and _is_plain(tensor):
            assert own.wire.all_reduce is not None
            return own.wire.all_reduce(tensor, op is _MEAN)
        return usual(tensor, op, group, async_op)

    dist.all_reduce = _c10d.all_reduce = all_reduce


def _is_plain(tensor: Any) -> bool:
    return (
        type(tensor) in _TYPES
        and tensor.dtype in _DTYPES
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_neg())
    )
