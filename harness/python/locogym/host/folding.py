"""Node.all_gather_fold; see Channel::wait_to_fold in harness/toolkit/channel.hpp."""

from collections.abc import Callable
from typing import Any

import torch

from . import calls, line


def all_gather_fold(
    tensor: torch.Tensor,
    result: torch.Tensor,
    fold: Callable[[torch.Tensor, torch.Tensor], object],
    group: Any,
) -> None:
    own = line.current
    shares = own.wire.desk is not None
    (call,) = calls.issue("all_gather", group.group, [tensor], []).calls
    with own.lock:
        reply, (received,) = own.ask({"kind": "fold" if shares else "wait", "id": call.number})
        call.abandon()
    own.absent = reply["absent"]
    if reply.get("is_folded"):
        with torch.no_grad():
            result.copy_(_shaped_like(result, received))
        return

    made: list[torch.Tensor] = []
    shape = result.shape
    own.is_folding = True
    try:
        with torch.no_grad():
            returned = fold(received.view(group.size() - len(own.absent), *tensor.shape), result)
        if isinstance(returned, torch.Tensor) and returned.data_ptr() != result.data_ptr():
            raise ValueError("all_gather_fold: the fold returned a new tensor; write it with result.copy_()")
        if result.shape != shape:
            raise ValueError(
                f"all_gather_fold: the fold resized its result from {list(shape)}; keep its shape"
            )
        made.append(result)
    finally:
        own.is_folding = False
        if shares:
            own.tell({"kind": "folded"}, made)


def _shaped_like(result: torch.Tensor, flat: torch.Tensor) -> torch.Tensor:
    if flat.numel() != result.numel():
        raise ValueError(
            f"all_gather_fold: its result has {result.numel()} values here, and {flat.numel()} elsewhere"
        )
    return flat.view(result.shape)
