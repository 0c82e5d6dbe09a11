"""Base classes for strategies."""

from .communicate import all_gather, all_reduce, broadcast
from .communicate_optimize_strategy import CommunicateOptimizeStrategy, CommunicationModule
from .optim import OptimSpec, ensure_optim_spec
from .strategy import SimpleReduceStrategy, Strategy

__all__ = [
    "CommunicateOptimizeStrategy",
    "CommunicationModule",
    "OptimSpec",
    "SimpleReduceStrategy",
    "Strategy",
    "all_gather",
    "all_reduce",
    "broadcast",
    "ensure_optim_spec",
]
