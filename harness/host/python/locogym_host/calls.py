"""Calls on the node's communicator, which lives in the harness; see harness/host/relay.hpp."""

import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist

from . import link
from .author import calling_line

_POLLING_SECONDS = 10


@dataclass
class Line:
    """The state of this process's one line to the harness."""

    author: str = ""  # the file that errors should point into
    is_open: bool = False  # only while the harness waits for _init_node, zero_grad or step
    next_id: int = 0
    dropped: list[int] = field(default_factory=list)
    first_polls: dict[int, float] = field(default_factory=dict)  # in this call of the strategy
    awaited: dict[int, str] = field(default_factory=dict)  # where each result still to come was asked for
    warns_of_drops: bool = True
    lock: threading.RLock = field(default_factory=threading.RLock)

    def take_dropped(self) -> list[int]:
        dropped, self.dropped = self.dropped, []
        return dropped

    def tell(self, head: link.Head, tensors: Sequence[torch.Tensor] = ()) -> None:
        if not self.is_open:
            raise RuntimeError("a strategy can communicate only inside _init_node, zero_grad and step")
        link.send(head | {"dropped": self.take_dropped()}, tensors)


LINE = Line()


class Call:
    """One call in flight. Its result is written to `outputs`, in order, by wait() and not before."""

    def __init__(self, number: int, outputs: Sequence[torch.Tensor], where: str) -> None:
        self.number = number
        self.outputs = [output.detach() for output in outputs]
        self.where = where
        self.in_flight = True
        self.source = -1
        if outputs:
            LINE.awaited[number] = where

    def wait(self) -> None:
        with LINE.lock:
            if not self.in_flight:
                return
            LINE.tell({"kind": "wait", "id": self.number})
            self.in_flight = False
            LINE.awaited.pop(self.number, None)
            reply, pieces = link.receive()
        self.source = reply["source"]
        if not self.outputs:
            return
        wanted = [output.numel() for output in self.outputs]
        if len(pieces) == 1 < len(wanted) and pieces[0].numel() == sum(wanted):
            pieces = list(pieces[0].split_with_sizes(wanted))
        if (got := [piece.numel() for piece in pieces]) != wanted:
            raise ValueError(f"the call at {self.where} gave {got} elements, but its outputs hold {wanted}")
        for output, piece in zip(self.outputs, pieces, strict=True):
            output.copy_(piece.view(output.shape))

    def __del__(self) -> None:
        if not self.in_flight:
            return
        LINE.dropped.append(self.number)
        LINE.awaited.pop(self.number, None)
        if self.outputs and LINE.is_open and LINE.warns_of_drops:
            LINE.warns_of_drops = False
            print(
                f"warning: nothing waited for the call at {self.where}, so its result never arrives",
                file=sys.stderr,
            )


def issue(
    operation: str,
    members: list[int],
    inputs: Sequence[torch.Tensor],
    outputs: Sequence[torch.Tensor],
    *,
    reduce: str = "sum",
    peer: int = 0,
    tag: int = 0,
) -> "Work":
    """The call's dtype and size are its first output's, or failing that its first input's."""
    tensors = [*outputs, *inputs]
    for tensor in tensors:
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_meta:
            raise TypeError(f"{operation} takes dense tensors; send indices and values, or integer codes")
        if tensor.dtype != tensors[0].dtype:
            raise TypeError(f"{operation} was given both {tensors[0].dtype} and {tensor.dtype}")
    where = calling_line(LINE.author)
    with LINE.lock:
        number = LINE.next_id
        LINE.next_id += 1
        head = {
            "kind": "issue",
            "id": number,
            "operation": operation,
            "members": members,
            "dtype": link.dtype_name(tensors[0].dtype if tensors else torch.uint8),
            "elements": tensors[0].numel() if tensors else 0,
            "reduce": reduce,
            "peer": int(peer),
            "tag": int(tag),
            "where": where,
        }
        LINE.tell(head, inputs)
    return Work([] if operation == "send" else [Call(number, outputs, where)])


class Work(dist.Work):
    """What torch.distributed hands back for some calls."""

    def __init__(self, calls: list[Call]) -> None:
        super().__init__()
        self.calls = calls

    @staticmethod
    def of_all(works: Sequence["Work"]) -> "Work":
        return Work([call for work in works for call in work.calls])

    def wait(self, timeout: object = None) -> bool:
        for call in self.calls:
            call.wait()
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        """False until wait(), where the network clock charges the call."""
        for call in self.calls:
            if not call.in_flight:
                continue
            now = time.monotonic()
            if now - LINE.first_polls.setdefault(call.number, now) > _POLLING_SECONDS:
                raise RuntimeError(
                    "is_completed() stays False until wait() is called, so call wait() instead"
                )
            return False
        return True

    def is_success(self) -> bool:
        return True

    def exception(self) -> None:
        return None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return [output for call in self.calls for output in call.outputs]

    def get_future(self) -> "torch.futures.Future[Any]":
        """A future's callbacks could read the result at any time, so asking for one waits."""
        future: torch.futures.Future[Any] = torch.futures.Future()
        future.set_result(self.result())
        return future

    def source_rank(self) -> int:
        self.wait()
        return self.calls[0].source

    _source_rank = source_rank

    def __reduce__(self) -> tuple[Any, ...]:
        return Work, (self.calls,)
