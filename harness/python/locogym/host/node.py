"""Runs a submission's STRATEGY for one node; see harness/host/hosted_strategy.cpp."""

import math
import os
from types import ModuleType
from typing import Any

import torch

from ..exogym.strategy import Strategy
from . import checkpoint, futures, link, process_group
from .author import UsageError, run_file
from .calls import LINE
from .model import Replica
from .reading import READING
from .workload.seeding import seed_generators

# Inside that package, so that a file taken from it finds its relative imports.
_MODULE_NAME = "exogym.strategy.submission"


class StrategyNode:
    _place: link.Head
    _replica: Replica
    module: ModuleType | None = None
    _strategy: Any = None
    _steps_taken = 0  # by this process

    def answer(self, request: link.Head, tensors: list[torch.Tensor]) -> tuple[link.Head, list[torch.Tensor]]:
        kind = request["kind"]
        if kind == "load":
            self._load(request, bytes(link.memory_of(tensors[0])))
        elif kind == "save_state":
            return {}, [link.tensor_of(self._state().save())]
        elif kind == "load_state":
            self._state().load(bytes(link.memory_of(tensors[0])))
        else:
            return self._train(kind, request["step"]), []
        return {}, []

    def _state(self) -> checkpoint.State:
        assert self.module is not None
        return checkpoint.State(self._strategy, self.module, self._replica)

    def _load(self, request: link.Head, source: bytes) -> None:
        self._place = request
        name = LINE.author = request["name"]
        os.environ.update(RANK=str(request["rank"]), WORLD_SIZE=str(request["nodes"]), LOCAL_RANK="0")
        process_group.install(request["rank"], request["nodes"])
        futures.install()
        seed_generators(request["seed"])
        if request["folder"] is not None:
            READING.begin(request["folder"])
        self.module = run_file(source, name, request["folder"], _MODULE_NAME)
        # Only now, so that layers can be of the classes that the file has imported.
        with torch.random.fork_rng(devices=[]):
            self._replica = Replica(request["model"], request["layers"])
        self._strategy = getattr(self.module, "STRATEGY", None)
        if self._strategy is None:
            raise UsageError(
                f"'{name}' never defines STRATEGY; end it with `STRATEGY = ...`, at the top level"
            )
        if isinstance(self._strategy, type):
            raise UsageError(
                f"in '{name}', STRATEGY is a class; write `STRATEGY = {self._strategy.__name__}()`"
            )
        for method in ("_init_node", "zero_grad", "step"):
            if not callable(getattr(self._strategy, method, None)):
                raise UsageError(
                    f"in '{name}', STRATEGY has no method {method}; it needs _init_node, zero_grad and step"
                )

    def _train(self, kind: str, step: int) -> link.Head:
        strategy, replica = self._strategy, self._replica
        rate = None
        LINE.first_polls.clear()
        LINE.is_open = True
        try:
            if kind == "init_node":
                # Before, for a schedule built there; and after, since it may put a placeholder in its place.
                strategy.max_steps = self._place["steps"]
                strategy._init_node(replica.module, self._place["rank"], self._place["nodes"])
                strategy.max_steps = self._place["steps"]
                replica.refuse_forward_hooks()
            elif kind == "zero_grad":
                strategy.zero_grad()
                futures.wait_for_abandoned()
                replica.give_gradients()
            else:
                replica.take_backward_pass()
                rate = self._learning_rate()
                strategy.step()
                self._warn_of_unread_keywords(step)
            futures.wait_for_abandoned()
        finally:
            with LINE.lock:
                LINE.is_open = False
        replica.give_weights()
        return {"dropped": LINE.take_dropped(), "learning_rate": rate}

    def _warn_of_unread_keywords(self, step: int) -> None:
        self._steps_taken += 1
        has_seen_all = self._steps_taken == self._place["steps"]
        if isinstance(self._strategy, Strategy) and self._place["rank"] == 0 and (step == 0 or has_seen_all):
            self._strategy._warn_of_unread_keywords(is_final=has_seen_all)

    def _learning_rate(self) -> float | None:
        for name in ("optim", "optimizer"):
            optimizer = getattr(self._strategy, name, None)
            if isinstance(optimizer, torch.optim.Optimizer):
                rate = optimizer.param_groups[0].get("lr")
                return float(rate) if isinstance(rate, int | float) and math.isfinite(rate) else None
        return None
