"""SPARTA between DiLoCo's rounds.

Rule: that of sparta.py every `sparta_interval` steps, and then that of diloco.py.
Cost: the sum of theirs.
"""

from typing import Any

from .communicate_optimize_strategy import CommunicateOptimizeStrategy
from .diloco import DiLoCoCommunicator
from .optim import OptimSpec, take_local_optim
from .sparta import RandomIndexSelector, SparseCommunicator


class SPARTADiLoCoStrategy(CommunicateOptimizeStrategy):
    """SPARTA between DiLoCo's rounds."""

    def __init__(
        self,
        inner_optim_spec: str | OptimSpec | None = None,
        outer_optim_spec: str | OptimSpec | None = None,
        p_sparta: float = 0.005,
        sparta_interval: int = 1,
        H: int = 100,
        *,
        max_norm: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.sparta_interval, self.H = sparta_interval, H
        self.index_selector = RandomIndexSelector(p_sparta)
        self.sparse_comm = SparseCommunicator(self.index_selector, interval=sparta_interval)
        self.diloco_comm = DiLoCoCommunicator(H, outer_optim_spec)
        local_optim = take_local_optim(kwargs, inner_optim_spec=inner_optim_spec)
        super().__init__([self.sparse_comm, self.diloco_comm], local_optim, max_norm, **kwargs)
