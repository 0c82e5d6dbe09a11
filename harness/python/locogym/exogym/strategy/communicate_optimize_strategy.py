"""A local optimizer with a stack of communication modules."""

from collections.abc import Sequence
from typing import Any

import torch

from .optim import ensure_optim_spec
from .strategy import Strategy


class CommunicationModule:
    strategy: Any  # the one that it belongs to

    def _init_node(self, model: torch.nn.Module, rank: int, num_nodes: int) -> None:
        """Called once, before the first step."""

    def communicate(self, model: torch.nn.Module, rank: int, num_nodes: int, local_step: int) -> None:
        """Called after each optimizer step. `local_step` counts from 0."""
        raise NotImplementedError(f"{type(self).__name__} needs a method communicate")


class CommunicateOptimizeStrategy(Strategy):
    """Clip, take a local optimizer step, then let each module communicate."""

    _builds_optim_at_once = False  # but once the modules have seen the model

    def __init__(
        self,
        communication_modules: Sequence[Any],
        optim_spec: Any = None,
        max_norm: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        # Subclasses name the local optimizer in either way.
        given = optim_spec if optim_spec is not None else kwargs.get("inner_optim")
        self.optim_spec = ensure_optim_spec(given if given is not None else getattr(self, "optim_spec", None))
        self.max_norm = max_norm
        self.communication_modules = communication_modules
        for module in communication_modules:
            module.strategy = self

    @property
    def inner_optim_spec(self) -> Any:
        """Another name for optim_spec."""
        return self.optim_spec

    @inner_optim_spec.setter
    def inner_optim_spec(self, spec: Any) -> None:
        self.optim_spec = spec

    def _init_node(self, model: torch.nn.Module, rank: int, num_nodes: int) -> None:
        super()._init_node(model, rank, num_nodes)
        for module in self.communication_modules:
            module._init_node(model, rank, num_nodes)
        self.optim = ensure_optim_spec(self.optim_spec).build(model)
        self._setup_scheduler()

    def step(self) -> None:
        if self.max_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.max_norm)
        self.optim.step()
        self._communicate()
        super().step()

    def _communicate(self) -> None:
        for module in self.communication_modules:
            module.communicate(self.model, self.rank, self.num_nodes, self.local_step)
