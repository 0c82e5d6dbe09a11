"""What a strategy may add on the live clock, as in <locogym/live.hpp>. docs/live-clock.md is the manual."""

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


class PeerLost(RuntimeError):
    """A call needs a node that is down: its root, its sender, or any member if its shape is fixed by N."""

    def __init__(self, message: str, absent: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.absent = list(absent)  # the nodes that it went without


class Server(abc.ABC):
    """Derive a strategy from it to give it a server: a participant with no data, which never fails.

    Each server has an instance of its own, and a model that starts from the nodes' weights.
    """

    serves_regions = False  # whether there is one more for each region

    def init_server(self, model: "torch.nn.Module") -> None:  # noqa: B027
        """In place of _init_node."""

    @abc.abstractmethod
    def serve(self) -> None:
        """One turn of its loop, which must wait for something. It is called until the run ends."""
