"""EXO Gym's strategies, and the base classes for one's own."""

from .communicate import all_gather, all_reduce, broadcast
from .communicate_optimize_strategy import CommunicateOptimizeStrategy, CommunicationModule
from .demo import DeMoStrategy
from .diloco import DiLoCoCommunicator, DiLoCoStrategy
from .federated_averaging import FedAvgStrategy
from .optim import OptimSpec, ensure_optim_spec
from .sparta import SPARTAStrategy
from .sparta_diloco import SPARTADiLoCoStrategy
from .strategy import SimpleReduceStrategy, Strategy

__all__ = [
    "CommunicateOptimizeStrategy",
    "CommunicationModule",
    "DeMoStrategy",
    "DiLoCoCommunicator",
    "DiLoCoStrategy",
    "FedAvgStrategy",
    "OptimSpec",
    "SPARTADiLoCoStrategy",
    "SPARTAStrategy",
    "SimpleReduceStrategy",
    "Strategy",
    "all_gather",
    "all_reduce",
    "broadcast",
    "ensure_optim_spec",
]
