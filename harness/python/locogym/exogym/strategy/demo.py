"""DeMo as a strategy. The rule and its cost are in demo_impl/demo.py."""

import sys
from typing import Any

import torch

from .demo_impl.demo import DeMo
from .optim import ensure_optim_spec
from .strategy import Strategy

__all__ = ["DeMo", "DeMoStrategy"]


class DeMoStrategy(Strategy):
    """Send the largest DCT coefficients of the momentum; step by sign.

    The rate is `lr`, else that of `optim_spec`, else 0.001.
    """

    _builds_optim_at_once = False  # DeMo is its own optimizer

    def __init__(
        self,
        compression_decay: float = 0.999,
        compression_topk: int = 32,
        compression_chunk: int = 64,
        weight_decay: float = 0.0,
        *,
        lr: float | None = None,
        max_norm: float | None = None,
        **kwargs: Any,
    ) -> None:
        # As further keywords, they replace a subclass's own attributes only when they are given.
        kwargs |= {name: value for name, value in (("lr", lr), ("max_norm", max_norm)) if value is not None}
        super().__init__(**kwargs)
        self.compression_decay = compression_decay
        self.compression_topk = compression_topk
        self.compression_chunk = compression_chunk
        self.weight_decay = weight_decay

    def _init_node(self, model: torch.nn.Module, rank: int, num_nodes: int) -> None:
        super()._init_node(model, rank, num_nodes)
        spec = getattr(self, "optim_spec", None)
        asked = {} if spec is None else ensure_optim_spec(spec).kwargs
        lr = getattr(self, "lr", None)
        settings = {
            "lr": asked.get("lr", 1e-3) if lr is None else lr,
            "compression_decay": self.compression_decay,
            "compression_topk": self.compression_topk,
            "compression_chunk": self.compression_chunk,
            "weight_decay": self.weight_decay,
        } | getattr(getattr(self, "strategy_config", None), "optimizer_kwargs", {})
        if spec is not None and rank == 0:
            _warn_of_unused(ensure_optim_spec(spec), settings)
        self.optim = DeMo(model.parameters(), **settings)
        self._setup_scheduler()

    def step(self) -> None:
        if max_norm := getattr(self, "max_norm", None):
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), max_norm)
        self.optim.step()
        super().step()


def _warn_of_unused(spec: Any, settings: dict[str, Any]) -> None:
    unused = [] if spec.cls is DeMo else [getattr(spec.cls, "__name__", str(spec.cls))]
    unused += [f"{name}={value}" for name, value in spec.kwargs.items() if settings.get(name) != value]
    if unused:
        print(
            f"warning: DeMo is its own optimizer, so these parts of optim_spec have no effect: "
            f"{', '.join(unused)}",
            file=sys.stderr,
        )
