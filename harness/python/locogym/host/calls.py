"""Calls on the node's communicator, which lives in the harness; see harness/host/relay.hpp."""

import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from ..live import PeerLost
from . import futures, line, link
from .author import calling_line

_POLLING_SECONDS = 10


class Group(NamedTuple):
    members: tuple[int, ...]
    context: int  # how many groups of these members were made before it


class Call(futures.Outcome):
    """One call in flight. Its result is written to `outputs`, in order, by wait() and not before."""

    group: Group | None = None
    operation = ""
    rows: list[torch.Tensor] | None = None  # a gather's list of outputs, which loses those of absent nodes

    def __init__(self, number: int, group: Group, outputs: Sequence[torch.Tensor], where: str) -> None:
        self.group = group
        self.number = number
        self.outputs = [output.detach() for output in outputs]
        self.where = where
        self.in_flight = True
        self.source = -1
        self._line = line.current  # the collector may delete it in another node's turn
        if outputs:
            self._line.awaited[number] = where

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_line"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _line=line.current)

    def wait(self) -> None:
        with self._line.lock:
            if not self.in_flight:
                self.is_complete = True  # which a call from a checkpoint of format 1 does not say
                return
            reply, pieces = self._line.ask({"kind": "wait", "id": self.number})
            self.in_flight = False
            self._line.awaited.pop(self.number, None)
        self.source = reply["source"]
        absent = reply["absent"]
        if self.operation != "recv":
            self._line.absent = absent
        if "loss" in reply:
            self._line.promised.pop(self, None)
            raise PeerLost(reply["loss"], absent)
        if absent and self.outputs and self.operation in ("all_gather", "all_gather_unequal", "gather"):
            self._drop_outputs_of(absent)
        if self.outputs:
            self._fill_outputs(pieces)
        self.complete()

    def poll(self) -> bool:
        if self.in_flight and not self._line.ask_clock("done", [self.number])["numbers"]:
            return False
        self.wait()
        return True

    def abandon(self) -> None:
        """The harness has withdrawn it, or has handed its result over in another way."""
        self.in_flight = False
        self._line.awaited.pop(self.number, None)

    def _drop_outputs_of(self, absent: Sequence[int]) -> None:
        assert self.group is not None
        if self.rows is None:
            self._line.promised.pop(self, None)
            raise PeerLost(
                f"the outputs of the {self.operation} at {self.where} have room for nodes {list(absent)}, "
                "which are down. Only a gather into a list of separate tensors goes on without them; "
                "else catch PeerLost.",
                absent,
            )
        ranks = [rank for rank, member in enumerate(self.group.members) if member not in absent]
        self.outputs = [self.outputs[rank] for rank in ranks]
        self.rows[:] = [self.rows[rank] for rank in ranks]

    def _fill_outputs(self, pieces: list[torch.Tensor]) -> None:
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
        own = self._line
        own.dropped.append(self.number)
        own.awaited.pop(self.number, None)
        if self.outputs and own.is_open and own.warns_of_drops:
            own.warns_of_drops = False
            print(
                f"warning: nothing waited for the call at {self.where}, so its result never arrives",
                file=sys.stderr,
            )


def issue(
    operation: str,
    group: Group,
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
    own = line.current
    where = calling_line(own.author)
    with own.lock:
        number = own.next_id
        own.next_id += 1
        head = {
            "kind": "issue",
            "id": number,
            "operation": operation,
            "members": group.members,
            "context": group.context,
            "dtype": link.dtype_name(tensors[0].dtype if tensors else torch.uint8),
            "elements": tensors[0].numel() if tensors else 0,
            "reduce": reduce,
            "peer": int(peer),
            "tag": int(tag),
            "where": where,
        }
        own.tell(head, inputs)
    calls = [] if operation == "send" else [Call(number, group, outputs, where)]
    for call in calls:
        call.operation = operation
    return Work(calls, [tensor.detach() for tensor in outputs or inputs])


class Work(dist.Work):
    """What torch.distributed hands back for some calls."""

    def __init__(self, calls: list[Call], results: list[torch.Tensor] | None = None) -> None:
        super().__init__()
        self.calls = calls
        self.results = [output for call in calls for output in call.outputs] if results is None else results
        line.current.held[id(self)] = self

    @property
    def outcomes(self) -> Sequence[futures.Outcome]:
        return self.calls

    @staticmethod
    def of_all(works: Sequence["Work"]) -> "Work":
        return Work(
            [call for work in works for call in work.calls],
            [result for work in works for result in work.results],
        )

    def wait(self, timeout: object = None) -> bool:
        for call in self.calls:
            call.wait()
        return True

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        """In lock step it is False until wait(), where the call is priced. On the live clock it tells the
        truth, and the outputs are then filled.
        """
        if line.current.is_live:
            return all(call.poll() for call in self.calls)
        for call in self.calls:
            if not call.in_flight:
                continue
            now = time.monotonic()
            if now - line.current.first_polls.setdefault(call.number, now) > _POLLING_SECONDS:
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
        return self.results

    def get_future(self) -> "torch.futures.Future[Any]":
        return futures.future_of(self.calls, self.results)

    def source_rank(self) -> int:
        self.wait()
        return self.calls[0].source

    _source_rank = source_rank

    def __reduce__(self) -> tuple[Any, ...]:
        return Work, (self.calls, self.results)
