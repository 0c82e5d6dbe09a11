"""The base class, with its learning-rate schedule."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ..aux.utils import LogModule
from .communicate import all_reduce
from .keywords import Keywords, names_in_code, strings_in_constructors, warn_of_unread
from .optim import OptimSpec, ensure_optim_spec

__all__ = ["OptimSpec", "SimpleReduceStrategy", "Strategy", "all_reduce", "ensure_optim_spec"]


class Strategy(LogModule):
    """A subclass sets `optim` or `optim_spec`, and ends its step() with super().step().

    `lr_scheduler` is a scheduler's class, or "lambda_cosine". Further keywords become attributes, and one
    that nothing reads draws a warning.
    """

    optim: Any
    scheduler: Any = None
    max_steps = 1  # until the harness sets it
    local_step = 0
    nbytes = 0  # for subclasses that count; locogym meters for itself
    _builds_optim_at_once = True

    def __init__(
        self, lr_scheduler: Any = None, lr_scheduler_kwargs: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        self.lr_scheduler = lr_scheduler
        self.lr_scheduler_kwargs = lr_scheduler_kwargs
        self.lr_callbacks: list[Callable[[float], object]] = []
        given = kwargs | {"lr_scheduler": lr_scheduler, "lr_scheduler_kwargs": lr_scheduler_kwargs or None}
        self._unread_keywords = {name for name, value in given.items() if value is not None}
        self._unread_keywords -= strings_in_constructors(type(self), below=Strategy)
        self.kwargs = Keywords(kwargs, self._unread_keywords)
        vars(self).update(kwargs)

    def __getattribute__(self, name: str) -> Any:
        object.__getattribute__(self, "__dict__").get("_unread_keywords", set()).discard(name)
        return object.__getattribute__(self, name)

    def _warn_of_unread_keywords(self, *, is_final: bool) -> None:
        """Before the run's end, only of those that no method so much as mentions."""
        unread: set[str] = vars(self).get("_unread_keywords", set())
        parts = [self, *vars(self).get("communication_modules", ())]
        certain = unread - (set() if is_final else names_in_code(*map(type, parts)))
        warn_of_unread(certain, type(self).__name__)
        unread -= certain

    def _init_node(self, model: torch.nn.Module, rank: int, num_nodes: int) -> None:
        self.model, self.rank, self.num_nodes, self.local_step = model, rank, num_nodes, 0
        if self._builds_optim_at_once and (spec := getattr(self, "optim_spec", None)) is not None:
            self.optim = ensure_optim_spec(spec).build(model)

    def zero_grad(self) -> None:
        self.optim.zero_grad()

    def step(self) -> None:
        self.local_step += 1
        self.nbytes = 0
        if self.scheduler is None:
            return
        self.scheduler.step()
        for report in self.lr_callbacks if self.rank == 0 else ():
            report(self.scheduler.get_last_lr()[0])

    def _setup_scheduler(self) -> None:
        if self.lr_scheduler == "lambda_cosine":
            unknown = set(self.lr_scheduler_kwargs or ()) - {"warmup_steps", "cosine_anneal", "max_steps"}
            warn_of_unread(unknown if self.rank == 0 else set(), "the schedule lambda_cosine")
            self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optim, self._rate_factor)
        elif self.lr_scheduler is not None:
            self.scheduler = self.lr_scheduler(self.optim, **self.lr_scheduler_kwargs or {})

    def _rate_factor(self, step: int) -> float:
        """Up from 0 over `warmup_steps`; then, with `cosine_anneal`, down to a tenth at `max_steps`."""
        settings = self.lr_scheduler_kwargs or {}
        rise: int = settings.get("warmup_steps", 1)
        if step < rise:
            return step / max(1, rise)
        if not settings.get("cosine_anneal"):
            return 1.0
        fall = max(1, min(self.max_steps, settings.get("max_steps", math.inf)) - rise)
        return 0.55 + 0.45 * math.cos(math.pi * (min(step, self.max_steps) - rise) / fall)

    def __config__(self, remove_keys: Any = None) -> dict[str, Any]:
        return super().__config__(remove_keys) | {"strategy": type(self).__name__}


class SimpleReduceStrategy(Strategy):
    """Average the gradients, clip them, and step."""

    def __init__(self, optim_spec: Any = None, max_norm: float | None = None, **kwargs: Any) -> None:
        super().__init__(optim_spec=ensure_optim_spec(optim_spec), **kwargs)
        self.max_norm = max_norm

    def _init_node(self, model: torch.nn.Module, rank: int, num_nodes: int) -> None:
        super()._init_node(model, rank, num_nodes)
        self._setup_scheduler()

    def step(self) -> None:
        for gradient in (p.grad for p in self.model.parameters() if p.grad is not None):
            all_reduce(gradient, torch.distributed.ReduceOp.AVG)
        if self.max_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.max_norm)
        self.optim.step()
        super().step()
