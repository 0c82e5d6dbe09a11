"""torch.distributed's calls, with node 0 as the default source of a broadcast."""

from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import all_reduce

__all__ = ["all_gather", "all_reduce", "broadcast", "dist", "torch"]


def all_gather(*args: Any, **kwargs: Any) -> Any:
    """Looked up at each call, since a node's torch.distributed is set up after this module may be loaded."""
    return dist.all_gather(*args, **kwargs)


def broadcast(tensor: torch.Tensor, src: int = 0, *args: Any, **kwargs: Any) -> Any:
    return dist.broadcast(tensor, src, *args, **kwargs)
