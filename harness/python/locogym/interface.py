"""`locogym.node()`: what <locogym/node.hpp> gives a strategy in C++, under the same names.

The communicator is torch.distributed. Checkpoints save a strategy's attributes, which therefore stand in for
state(), counter() and pending().
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

import torch
import torch.distributed as dist

from .host import folding, line
from .host.calls import Work
from .host.model import Slot

if TYPE_CHECKING:
    from .host.node import StrategyNode

Role = Literal["embedding", "hidden", "head", "vector"]


def _host() -> "StrategyNode":
    if line.current.node is None:
        raise RuntimeError("locogym.node() answers only in a run, from _init_node on")
    return line.current.node


@dataclass(frozen=True)
class Buffer:
    """Model state that no gradient trains, such as BatchNorm statistics: float32, or an int64 counter."""

    name: str

    @property
    def value(self) -> torch.Tensor:
        return _slot(self.name).tensor


@dataclass(frozen=True)
class Parameter:
    """A trainable tensor. A tied weight appears once."""

    name: str
    aliases: tuple[str, ...]
    role: Role
    block: int  # the index of its transformer or residual block; -1 outside any
    offset: int  # its first element's place in the flat tensors
    row_sparse: bool

    @property
    def value(self) -> torch.Tensor:
        """The model's own nn.Parameter."""
        return _slot(self.name).tensor

    @property
    def grad(self) -> torch.Tensor | None:
        return self.value.grad

    def in_(self, flat: torch.Tensor) -> torch.Tensor:
        """Its part of `flat`, any tensor laid out like flat_parameters(), in its own shape."""
        return _slot(self.name).part_of(flat)


def _slot(name: str) -> Slot:
    return _host().replica.slots_by_name[name]


@dataclass(frozen=True)
class Random:
    """One of the node's two streams, with the draws that C++ gets. It restarts at every step from the seed
    and the step, so it needs no saving. Tensors are on the CPU, unless a device is named.
    """

    is_shared: bool

    @property
    def stream(self) -> Any:
        return _host().stream(is_shared=self.is_shared)

    def bits(self) -> int:
        """64 of them."""
        return int(self.stream.bits())

    @overload
    def uniform(self) -> float: ...
    @overload
    def uniform(self, shape: Sequence[int], device: torch.device | str = "cpu") -> torch.Tensor: ...
    def uniform(self, shape: Sequence[int] | None = None, device: torch.device | str = "cpu") -> Any:
        """In [0, 1), and the same on any device."""
        return self.stream.number() if shape is None else self.stream.uniform(shape, torch.device(device))

    def fill_uniform(self, values: torch.Tensor) -> None:
        values.copy_(self.uniform(values.shape, values.device))

    def skip(self, draws: int) -> None:
        """As that many calls of bits()."""
        self.stream.skip(draws)

    def below(self, limit: int) -> int:
        if limit < 1:
            raise ValueError(f"below() needs a limit of 1 or more, not {limit}")
        return int(self.stream.below(limit))

    def normal(self, shape: Sequence[int]) -> torch.Tensor:
        values: torch.Tensor = self.stream.normal(shape)
        return values

    def permutation(self, count: int) -> torch.Tensor:
        values: torch.Tensor = self.stream.permutation(count)
        return values

    def generator(self) -> torch.Generator:
        """On the CPU and seeded from this stream, for operations that take one."""
        generator: torch.Generator = self.stream.generator()
        return generator


def _add_point(name: str, value: float | torch.Tensor) -> None:
    if not isinstance(name, str):
        raise TypeError(f"log takes a name and then a value, and {name!r} is no name")
    _host().curves.append((name, value))


class Node:
    """Whichever node is running. It holds nothing, so a strategy may keep it."""

    def rank(self) -> int:
        return int(_host().place["rank"])

    def num_nodes(self) -> int:
        return int(_host().place["nodes"])

    def local_step(self) -> int:
        """It counts from 0."""
        return _host().step or 0

    def max_steps(self) -> int:
        """The planned steps. Under a suite's budget, a run that is short of its target goes on past them."""
        return int(_host().place["steps"])

    def shard_size(self) -> int:
        """How many training samples are this node's own."""
        return int(_host().place["shard_size"])

    def ends_round(self, period: int) -> bool:
        """True at every `period`-th step."""
        return (self.local_step() + 1) % period == 0

    def parameters(self) -> list[Parameter]:
        """In the order of the flat tensors: dense parameters, then row-sparse tables."""
        entries = (slot.entry for slot in _host().replica.slots_of("parameters"))
        return [
            Parameter(
                e["name"], tuple(e["aliases"]), e["role"], e["block"], e["offset"], e["kind"] != "parameter"
            )
            for e in entries
        ]

    def buffers(self) -> list[Buffer]:
        slots = _host().replica.slots
        return [Buffer(slot.name) for kind in ("buffer", "counter") for slot in slots if slot.kind == kind]

    def flat_parameters(self) -> torch.Tensor:
        """From the first call on, the model's parameters are views of it; likewise for the next two."""
        return _host().replica.flat("parameters")

    def flat_gradients(self) -> torch.Tensor:
        return _host().replica.flat("gradients")

    def flat_buffers(self) -> torch.Tensor:
        """The float32 buffers."""
        return _host().replica.flat("buffers")

    def dense_parameters(self) -> torch.Tensor:
        """flat_parameters() without the row-sparse tables."""
        return self.flat_parameters()[: _host().replica.dense_elements]

    def dense_gradients(self) -> torch.Tensor:
        return self.flat_gradients()[: _host().replica.dense_elements]

    def adopt_rebound(self) -> None:
        """Copies rebound values and gradients into the flat tensors now, not after the call."""
        _host().replica.refill_flats("parameters", "gradients", "buffers")

    def touched_rows(self, table: Parameter) -> torch.Tensor:
        """The rows of a row-sparse table that this step's batch touched: int64, ascending, each once."""
        if not table.row_sparse:
            raise ValueError(f"touched_rows: '{table.name}' is not a row-sparse table")
        return _host().touched_rows[table.name].clone()

    def zero_touched_gradients(self) -> None:
        """Zeroes dense gradients, and the touched rows of tables."""
        for parameter in self.parameters():
            if (gradient := parameter.grad) is None:
                continue
            if parameter.row_sparse:
                gradient.index_fill_(0, self.touched_rows(parameter), 0)
            else:
                gradient.zero_()

    def random(self) -> Random:
        """This node's own stream."""
        return Random(is_shared=False)

    def shared_random(self) -> Random:
        """It gives all nodes the same draws, as long as they draw alike within the step."""
        return Random(is_shared=True)

    def log(self, name: str, value: float | torch.Tensor) -> None:
        """Adds a point at this step to one of the strategy's own curves. It is never used for scoring."""
        _add_point(name, float(value.detach() if isinstance(value, torch.Tensor) else value))

    def log_tensor(self, name: str, value: torch.Tensor) -> None:
        """As log(), for a scalar on the node's device. It is read after the step, with no wait for a GPU."""
        if not isinstance(value, torch.Tensor):
            raise TypeError(f"log_tensor takes a name and then a tensor; use log for {value!r}")
        if value.numel() != 1:
            raise ValueError(f"log_tensor: '{name}' has {value.numel()} values, not one")
        _add_point(name, value.detach().reshape(()).to(torch.float64, copy=True))

    def prefers_bf16(self) -> bool:
        """Whether the run has --precision bf16 and this strategy a GPU, which is far faster in it."""
        return bool(_host().place.get("prefers_bf16"))

    def report_learning_rate(self, rate: float) -> None:
        """The rate recorded for this step, in place of that of an attribute `optim` or `optimizer`."""
        _host().learning_rate = float(rate)

    def nodes_up(self) -> list[int]:
        """As far as this node has learnt; in lock step, all."""
        return list(line.current.ask_clock("nodes_up")["numbers"])

    def is_up(self, node: int) -> bool:
        """Whether `node` is one of them."""
        return self._is_said_of("is_up", node)

    def is_in_step(self, node: int) -> bool:
        """Whether `node` is up, and did not return at a later step than this node is on."""
        return self._is_said_of("is_in_step", node)

    def _is_said_of(self, about: str, node: int) -> bool:
        if not 0 <= node < self.num_nodes():
            raise ValueError(f"{about}: node {node} is outside 0 to {self.num_nodes() - 1}")
        return bool(line.current.ask_clock(about, node=node)["numbers"])

    def all_gather_fold(
        self,
        tensor: torch.Tensor,
        result: torch.Tensor,
        fold: Callable[[torch.Tensor, torch.Tensor], object],
        group: dist.ProcessGroup | None = None,
    ) -> None:
        """As an all-gather of `tensor` and then fold(messages, result), with a row a member that is up.
        Where nodes share an interpreter one of them folds, and the others copy its result and are charged its
        time. So the fold must fill `result` in place, from the messages alone, and change nothing else.
        """
        folding.all_gather_fold(tensor, result, fold, group or dist.group.WORLD)

    def took_part(self, group: dist.ProcessGroup | None = None) -> list[int]:
        """The nodes that took part in the collective that this one last waited for, which was `group`'s."""
        members = dist.get_process_group_ranks(group or dist.group.WORLD)
        return [member for member in members if member not in line.current.absent]

    # The rest needs the live clock (docs/live-clock.md). Times are simulated seconds.

    def now(self) -> float:
        return float(line.current.ask_clock("now")["now"])

    def sleep(self, seconds: float) -> None:
        if not seconds >= 0:
            raise ValueError(f"sleep: {seconds} is no number of seconds; give 0 or more")
        line.current.ask_clock("wait_until", deadline=self.now() + seconds)

    def wait_any(self, works: Sequence[Work], deadline: float = math.inf) -> int | None:
        """The place of the first of these to complete, whose outputs it fills; None at the deadline."""
        if not works:
            raise ValueError("wait_any: there is no call to wait for; sleep instead")
        while True:
            pending = [[call for call in work.calls if call.in_flight] for work in works]
            if [] in pending:
                return pending.index([])
            calls = [each[0] for each in pending]
            first = line.current.ask_clock("wait_until", [call.number for call in calls], deadline)["numbers"]
            if not first:
                return None
            calls[first[0]].wait()

    def wait_until(self, work: Work, deadline: float) -> bool:
        """As work.wait(), but False if the deadline comes first. The call then stays in flight."""
        return self.wait_any([work], deadline) is not None

    def recv_until(
        self, tensor: torch.Tensor, src: int | None = None, deadline: float = math.inf, tag: int = 0
    ) -> int | None:
        """As dist.recv, but None at the deadline, and it then takes no later message."""
        work: Any = dist.irecv(tensor, src, tag=tag)
        (call,) = work.calls
        if line.current.ask_clock("wait_until", [call.number], deadline, withdraws=True)["numbers"]:
            return int(work.source_rank())
        call.abandon()
        return None

    def server(self) -> int:
        """The rank of the strategy's main server, for sends and receives."""
        return self.num_nodes()

    def regional_server(self) -> int:
        return int(line.current.ask_clock("regional_server")["numbers"][0])

    def score(self, weights: torch.Tensor) -> None:
        """Evaluations take a copy of `weights`, laid out like flat_parameters(), in place of this node's own.
        Of a strategy with servers, only the main one may, and its weights stand for the mean replica.
        """
        with line.current.lock:
            line.current.tell({"kind": "score"}, [weights])


def node() -> Node:
    return Node()
