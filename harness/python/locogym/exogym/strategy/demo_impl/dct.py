"""A tensor as the discrete cosine transforms of its tiles, and the largest coefficients of each."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch


def as_vector_or_matrix(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(-1) if tensor.dim() < 2 else tensor.flatten(1)


class TransformDCT:
    """The orthonormal DCT-II. A tile's side is the largest divisor of the axis up to `target_chunk`."""

    def __init__(self, param_groups: Iterable[dict[str, Any]], target_chunk: int) -> None:
        self.target_chunk = target_chunk
        self._bases: dict[tuple[int, torch.dtype, torch.device], torch.Tensor] = {}
        self.shape_dict = {  # an axis's length, and its tiles' side
            length: self._side_along(length)
            for group in param_groups
            for parameter in group["params"]
            for length in as_vector_or_matrix(parameter).shape
        }

    def encode(self, x: torch.Tensor) -> torch.Tensor:
        """A vector as [tiles, side], or a matrix as [tiles down, tiles across, height, width]."""
        sides = [self.shape_dict.get(length) or self._side_along(length) for length in x.shape]
        if x.dim() == 1:
            return x.reshape(-1, sides[0]) @ self._basis(sides[0], x).T
        height, width = sides
        tiles = x.reshape(len(x) // height, height, -1, width).transpose(1, 2)
        return self._basis(height, x) @ tiles @ self._basis(width, x).T

    def decode(self, x: torch.Tensor) -> torch.Tensor:
        if x.dim() == 2:
            return (x @ self._basis(x.shape[1], x)).flatten()
        down, across, height, width = x.shape
        tiles = self._basis(height, x).T @ x @ self._basis(width, x)
        return tiles.transpose(1, 2).reshape(down * height, across * width)

    def _side_along(self, length: int) -> int:
        return next(side for side in range(self.target_chunk, 0, -1) if length % side == 0)

    def _basis(self, side: int, like: torch.Tensor) -> torch.Tensor:
        """[frequency, position]"""
        key = side, like.dtype, like.device
        if key not in self._bases:
            steps = torch.arange(side, dtype=torch.float64, device="cpu")
            basis = torch.cos(torch.outer(steps, steps + 0.5) * (math.pi / side)) * math.sqrt(2 / side)
            basis[0] = math.sqrt(1 / side)
            self._bases[key] = basis.to(like)
        return self._bases[key]


class CompressDCT:
    def compress(self, x: torch.Tensor, topk: int) -> tuple[torch.Tensor, torch.Tensor, torch.Size, int]:
        """Positions and values, both [..., kept] by tile; then the shape of `x`, and a tile's size."""
        tiles = _tile_by_tile(x)
        size = tiles.shape[-1]
        positions = tiles.abs().topk(max(1, min(topk, size)), sorted=False).indices
        return positions, tiles.gather(-1, positions), x.shape, size

    def decompress(
        self, p: torch.Tensor, idx: torch.Tensor, val: torch.Tensor, xshape: Sequence[int], totalk: int
    ) -> torch.Tensor:
        """Coefficients of the parameter `p`. One that `idx` names several times gets the mean."""
        tiles = _tile_by_tile(p.new_zeros(tuple(xshape)))
        return tiles.scatter_reduce_(-1, idx, val.to(tiles), "mean", include_self=False).view(tuple(xshape))

    def batch_decompress(
        self,
        p: torch.Tensor,
        idx: list[torch.Tensor],
        val: list[torch.Tensor],
        xshape: Sequence[int],
        totalk: int,
    ) -> torch.Tensor:
        """Each coefficient's mean over the nodes that sent it."""
        return self.decompress(p, torch.cat(idx, -1), torch.cat(val, -1), xshape, totalk)


def _tile_by_tile(coefficients: torch.Tensor) -> torch.Tensor:
    return coefficients.flatten(2) if coefficients.dim() > 2 else coefficients
