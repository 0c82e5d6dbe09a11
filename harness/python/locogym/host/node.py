"""Runs a file's STRATEGY for one node; see harness/host/hosted_strategy.cpp and shared_strategy.cpp."""

import math
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from ..errors import UsageError
from ..exogym.strategy import Strategy
from ..keywords import arguments_from, keywords_of
from ..live import Server
from ..native import native
from . import checkpoint, futures, line, link, process_group
from .answering import Answer
from .author import describe, refuse_unforeseen_maker, run_file
from .identity import Identity
from .model import Memory, Replica
from .reading import READING
from .workload.seeding import seed_generators

# Inside that package, so that a file taken from it finds its relative imports.
MODULE_NAME = "exogym.strategy.submission"


class StrategyNode:
    module: ModuleType | None = None
    place: link.Head
    replica: Replica
    step: int | None = None  # None in _init_node
    touched_rows: dict[str, torch.Tensor]
    learning_rate: float | None = None
    _strategy: Any = None
    _identity: Identity | None = None  # on the live clock
    _steps_taken = 0  # by this process

    def __init__(self, open_memory: Callable[[list[torch.Tensor]], Memory]) -> None:
        """`open_memory` is given the tensors that follow the source in the request to load."""
        self._open_memory = open_memory
        self._streams: dict[bool, Any] = {}
        self.curves: list[tuple[str, float | torch.Tensor]] = []

    def answer(self, request: link.Head, tensors: list[torch.Tensor]) -> Answer:
        match request["kind"]:
            case "describe":
                self._run_file(request | {"rank": 0, "seed": 0}, tensors[0])
                declared = (
                    [each.declaration() for each in keywords_of(self._strategy)] if self._is_maker() else None
                )
                return {"keywords": declared}, []
            case "build":
                self._build(request["keywords"])
            case "load":
                self._load(request, tensors)
                return {"abilities": self._abilities()}, []
            case "save_state":
                saved, repeated = self._state().save()
                return {"overhead": repeated}, [link.tensor_of(saved)]
            case "load_state":
                self._state().load(bytes(link.memory_of(tensors[0])))
            case kind:
                self.touched_rows = dict(zip(self.replica.tables, tensors, strict=True))
                return self._train(kind, request["step"])
        return {}, []

    def stream(self, *, is_shared: bool) -> Any:
        if is_shared not in self._streams:
            seed, rank = self.place["seed"], self.place["rank"]
            self._streams[is_shared] = (
                native().shared_stream(seed, self.step)
                if is_shared
                else native().private_stream(seed, rank, self.step)
            )
        return self._streams[is_shared]

    def _abilities(self) -> list[str]:
        strategy = self._strategy
        has = {
            "serve": isinstance(strategy, Server),
            "serves_regions": isinstance(strategy, Server) and strategy.serves_regions,
            "rejoin": callable(getattr(strategy, "rejoin", None)),
        }
        return [name for name, is_so in has.items() if is_so]

    def _state(self) -> checkpoint.State:
        assert self.module is not None
        return checkpoint.State(self._strategy, self.module, self.replica, self._identity)

    def _run_file(self, request: link.Head, source: torch.Tensor) -> None:
        self.place = request
        name = line.current.author = request["name"]
        os.environ.update(RANK=str(request["rank"]), WORLD_SIZE=str(request["nodes"]), LOCAL_RANK="0")
        futures.install()
        process_group.join(request["rank"], request["nodes"])
        seed_generators(request["seed"])
        self.module = run_file(bytes(link.memory_of(source)), name, request["folder"], MODULE_NAME)
        self._strategy = getattr(self.module, "STRATEGY", None)
        if self._strategy is None:
            raise UsageError(
                f"'{name}' never defines STRATEGY; end it with `STRATEGY = ...`, at the top level"
            )

    def _is_maker(self) -> bool:
        given = self._strategy
        return isinstance(given, type) or (callable(given) and not hasattr(given, "_init_node"))

    def _build(self, keywords: dict[str, Any] | None) -> None:
        name = self.place["name"]
        if self._is_maker():
            if keywords is None:
                refuse_unforeseen_maker(name, "STRATEGY")
            arguments = arguments_from(keywords_of(self._strategy), keywords)
            try:
                self._strategy = self._strategy(**arguments)
            except Exception as error:
                raise UsageError(f"cannot build the STRATEGY of '{name}': {describe(error)}") from None
        for method in ("_init_node", "zero_grad", "step"):
            if not callable(getattr(self._strategy, method, None)):
                raise UsageError(
                    f"in '{name}', STRATEGY has no method {method}; it needs _init_node, zero_grad and step"
                )

    def _load(self, request: link.Head, tensors: list[torch.Tensor]) -> None:
        if request["folder"] is not None:
            READING.begin(request["folder"])
        line.current.is_live = request["is_live"]
        self._run_file(request, tensors[0])
        self._build(request.get("keywords"))
        # Only now, so that layers can be of the classes that the file has imported.
        with torch.random.fork_rng(devices=[]):
            self.replica = Replica(request["model"], request["layers"], self._open_memory(tensors[1:]))
        line.current.node = self

    def _train(self, kind: str, step: int) -> Answer:
        strategy, replica, own = self._strategy, self.replica, line.current
        own.first_polls.clear()
        own.is_open = True
        try:
            if kind == "init_node":
                # Before, for a schedule built there; and after, since it may put a placeholder in its place.
                strategy.max_steps = self.place["steps"]
                strategy._init_node(replica.module, self.place["rank"], self.place["nodes"])
                strategy.max_steps = self.place["steps"]
                replica.refuse_forward_hooks()
                if own.is_live:
                    roots = [getattr(strategy, "__dict__", {}), vars(self.module)]
                    self._identity = Identity(roots, replica.module)
            elif kind == "init_server":
                strategy.max_steps = self.place["steps"]
                strategy.init_server(replica.module)
            elif kind in ("serve", "rejoin"):
                self._begin_step(step)
                getattr(strategy, kind)()
            elif kind == "zero_grad":
                self._begin_step(step)
                strategy.zero_grad()
                futures.wait_for_abandoned()
                replica.give_gradients()
            else:
                replica.take_backward_pass()
                if self.learning_rate is None:
                    self.learning_rate = self._rate_of_optimizer()
                strategy.step()
                self._warn_of_unread_keywords(step)
            futures.wait_for_abandoned()
        finally:
            with own.lock:
                own.is_open = False
        replica.give_weights()
        return self._news()

    def _begin_step(self, step: int) -> None:
        self.step, self.learning_rate = step, None
        self._streams.clear()

    def _news(self) -> Answer:
        curves, self.curves = self.curves, []
        rate = self.learning_rate
        head = {
            "dropped": line.current.take_dropped(),
            "learning_rate": rate if rate is not None and math.isfinite(rate) else None,
            "curves": [name for name, _ in curves],
        }
        return head, [self._as_one_tensor([value for _, value in curves])] if curves else []

    def _as_one_tensor(self, values: list[float | torch.Tensor]) -> torch.Tensor:
        """On the node's device if one of them is there, so that the host need not wait for it."""
        device = self.replica.slots[0].value.device
        if not any(isinstance(each, torch.Tensor) and each.device == device for each in values):
            return torch.tensor([float(each) for each in values], dtype=torch.float64, device="cpu")
        joined = torch.empty(len(values), dtype=torch.float64, device=device)
        for place, value in zip(joined, values, strict=True):
            place.fill_(value)
        return joined

    def _warn_of_unread_keywords(self, step: int) -> None:
        self._steps_taken += 1
        has_seen_all = self._steps_taken == self.place["steps"]
        if isinstance(self._strategy, Strategy) and self.place["rank"] == 0 and (step == 0 or has_seen_all):
            self._strategy._warn_of_unread_keywords(is_final=has_seen_all)

    def _rate_of_optimizer(self) -> float | None:
        for name in ("optim", "optimizer"):
            optimizer = getattr(self._strategy, name, None)
            if isinstance(optimizer, torch.optim.Optimizer):
                rate = optimizer.param_groups[0].get("lr")
                return float(rate) if isinstance(rate, int | float) else None
        return None
