"""DeMo: Decoupled Momentum Optimization, arXiv 2411.19870.

Rule: θ ← θ·(1 − lr·weight_decay);  δ ← decay·δ + lr·g. Each node sends the topk largest DCT coefficients of
  each tile of δ, and removes them from δ. A coefficient becomes its mean over the nodes that sent it, and
  θ ← θ − lr·sign(inverse DCT).
Cost: one all-gather a step, of 6 bytes a kept coefficient: 4 where a tile is kept whole, and 8 where it has
  over 65,536 values.
Departures: tensors of more than two axes are viewed as matrices.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ..rounds import check_count
from .dct import CompressDCT, TransformDCT, as_vector_or_matrix
from .message import Kept

__all__ = ["CompressDCT", "DeMo", "TransformDCT"]

Gathered = tuple[list[torch.Tensor], list[torch.Tensor]]  # one tensor's positions and values, by node


class DeMo(torch.optim.SGD):
    """Every node must call step(). `data_transmit` and `data_receive` count the last step's bytes."""

    def __init__(
        self,
        params: Any,
        compression_decay: float = 0.999,
        compression_topk: int = 32,
        compression_chunk: int = 64,
        weight_decay: float = 0.0,
        process_group: dist.ProcessGroup | None = None,
        custom_all_gather: Callable[..., Any] | None = None,
        lr: float = 1e-3,
    ) -> None:
        check_count(self, "compression_topk", compression_topk)
        check_count(self, "compression_chunk", compression_chunk)
        if not 0 <= compression_decay <= 1:
            raise ValueError(f"DeMo: compression_decay is {compression_decay}; give a share from 0 to 1")
        super().__init__(params, lr=lr)
        self.compression_decay = compression_decay
        self.compression_topk = int(compression_topk)
        self.compression_chunk = int(compression_chunk)
        self.weight_decay = weight_decay
        self.process_group = process_group
        self.all_gather = custom_all_gather or dist.all_gather
        self.data_transmit = self.data_receive = 0
        self.transform = TransformDCT(self.param_groups, self.compression_chunk)
        self.compress = CompressDCT()
        self._init_opt_parameters()

    @property
    def demo_state(self) -> Any:
        """`step` and `delta` by parameter, kept where state_dict() finds them."""
        return self.state

    def _init_opt_parameters(self) -> None:
        for parameter, _ in self._parameters_and_rates():
            self._state_parameter(parameter)

    def _state_parameter(self, p: torch.Tensor) -> dict[str, Any]:
        state: dict[str, Any] = self.state[p]
        if "delta" not in state:
            state.update(step=0, delta=torch.zeros_like(p))
        return state

    def _parameters_and_rates(self) -> list[tuple[torch.Tensor, float]]:
        return [
            (parameter, group["lr"])
            for group in self.param_groups
            for parameter in group["params"]
            if parameter.requires_grad and parameter.numel() > 0
        ]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        self.data_transmit = self.data_receive = 0
        rated = self._parameters_and_rates()
        with torch.no_grad():
            kept = [self._take_largest(parameter, lr) for parameter, lr in rated]
            for (parameter, lr), own, gathered in zip(rated, kept, self._exchange(kept), strict=True):
                merged = self.compress.batch_decompress(parameter, *gathered, own.shape, own.tile_size)
                parameter.grad = self.transform.decode(merged).reshape(parameter.shape).sign()
                parameter.mul_(1 - lr * self.weight_decay).sub_(parameter.grad, alpha=lr)
        return loss

    def _take_largest(self, parameter: torch.Tensor, lr: float) -> Kept:
        state = self._state_parameter(parameter)
        state["step"] += 1
        delta = state["delta"].mul_(self.compression_decay)
        if parameter.grad is not None:
            delta.add_(parameter.grad, alpha=lr)
        coefficients = self.transform.encode(as_vector_or_matrix(delta))
        kept = Kept(*self.compress.compress(coefficients, self.compression_topk))
        # Subtracting coefficients leaves a tile that is sent whole at exactly 0. Rounding noise there would
        # have a sign, and so move weights that have no gradient.
        rest = coefficients - self.compress.decompress(parameter, *kept)
        delta.copy_(self.transform.decode(rest).reshape(delta.shape))
        return kept

    def _exchange(self, kept: list[Kept]) -> list[Gathered]:
        if getattr(self._demo_all_gather, "__func__", None) is not DeMo._demo_all_gather:
            return [self._demo_all_gather(own.positions, own.values) for own in kept]
        return self._gather_at_once(kept)

    def _demo_all_gather(self, sparse_idx: torch.Tensor, sparse_val: torch.Tensor) -> Gathered:
        """For subclasses. If one overrides it, each tensor goes through it, in a message of its own."""
        largest_tile = self.compression_chunk**2
        return self._gather_at_once([Kept(sparse_idx, sparse_val, sparse_val.shape, largest_tile)])[0]

    def _gather_at_once(self, kept: list[Kept]) -> list[Gathered]:
        parts = [own.to_bytes() for own in kept]
        message = torch.cat(parts)
        messages = [torch.empty_like(message) for _ in range(dist.get_world_size(self.process_group))]
        work = self.all_gather(messages, message, group=self.process_group, async_op=True)
        if work is not None:
            work.wait()
        self.data_transmit += len(message)
        self.data_receive += len(message) * len(messages)
        by_tensor = torch.stack(messages).split_with_sizes([len(part) for part in parts], dim=1)
        gathered = []
        for own, by_node in zip(kept, by_tensor, strict=True):
            positions, values = zip(*map(own.read_alike, by_node), strict=True)
            gathered.append((list(positions), list(values)))
        return gathered
