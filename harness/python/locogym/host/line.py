"""One node's line to the harness, and all else of locogym's that each node has for itself."""

import math
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from . import link

if TYPE_CHECKING:
    from .futures import Outcome
    from .node import StrategyNode

Tensors = Sequence[torch.Tensor]


@dataclass
class Wire:
    """By default the socket of a process that is one node's."""

    tell: Callable[[link.Head, Tensors], None] = link.send
    ask: Callable[[link.Head], tuple[link.Head, list[torch.Tensor]]] = link.ask
    desk: Any = None  # where nodes share an interpreter: see sharing/short_cuts.py
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    device_generators: Sequence[torch.Generator] = ()


@dataclass
class Line:
    wire: Wire = field(default_factory=Wire)
    node: "StrategyNode | None" = None  # once it has its model
    is_models: bool = False  # of a model that is on a device, and no node's
    author: str = ""  # the file that errors should point into
    is_open: bool = False  # only while the harness waits for _init_node, zero_grad or step
    is_live: bool = False
    is_folding: bool = False
    absent: Sequence[int] = ()  # from the collective that was last waited for
    lock: threading.RLock = field(default_factory=threading.RLock)

    next_id: int = 0
    dropped: list[int] = field(default_factory=list)
    first_polls: dict[int, float] = field(default_factory=dict)  # in this call of the strategy
    awaited: dict[int, str] = field(default_factory=dict)  # where each result still to come was asked for
    warns_of_drops: bool = True

    promised: "dict[Outcome, None]" = field(default_factory=dict)  # the calls with a future, oldest first
    # The strategy's Work and Future objects, by id, for as long as it keeps them.
    held: "weakref.WeakValueDictionary[int, Any]" = field(default_factory=weakref.WeakValueDictionary)

    groups: dict[Any, Any] = field(default_factory=dict)
    # By members. Only they need to agree on the count, so others may leave out the call, as with
    # use_local_synchronization.
    groups_made: Counter[tuple[int, ...]] = field(default_factory=Counter)

    def take_dropped(self) -> list[int]:
        dropped, self.dropped = self.dropped, []
        return dropped

    def require_open(self) -> None:
        if not self.is_open:
            raise RuntimeError("a strategy can communicate only inside _init_node, zero_grad and step")
        if self.is_folding:
            raise RuntimeError("the fold of an all-gather must not communicate or wait; do that after it")

    def tell(self, head: link.Head, tensors: Tensors = ()) -> None:
        self.require_open()
        self.wire.tell(head | {"dropped": self.take_dropped()}, tensors)

    def ask(self, head: link.Head) -> tuple[link.Head, list[torch.Tensor]]:
        self.require_open()
        return self.wire.ask(head | {"dropped": self.take_dropped()})

    def ask_clock(
        self,
        about: str,
        calls: Sequence[int] = (),
        deadline: float = math.inf,
        *,
        withdraws: bool = False,
        node: int = 0,
    ) -> link.Head:
        """A Question of harness/toolkit/channel.hpp. The answer has `numbers` and `now`."""
        if math.isnan(deadline):
            raise ValueError("a deadline is NaN; give a time, or math.inf")
        head = {"kind": "ask", "about": about, "ids": list(calls), "node": node, "withdraws": int(withdraws)}
        with self.lock:
            return self.ask(head | ({"deadline": max(0.0, float(deadline))} if deadline < math.inf else {}))[
                0
            ]


# Of the node that is running. Where nodes share an interpreter it changes at each turn, so never import it.
current = Line()
