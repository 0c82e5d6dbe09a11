"""The kept coefficients of a tensor as bytes."""

from typing import NamedTuple

import torch

_SHORT_TILE = 2**16  # up to this size, a position takes two bytes


class Kept(NamedTuple):
    """What CompressDCT.compress returns."""

    positions: torch.Tensor
    values: torch.Tensor
    shape: torch.Size
    tile_size: int

    def to_bytes(self) -> torch.Tensor:
        """The values, then their positions, unless the tiles are kept whole."""
        if self._is_whole():
            return _bytes_of(self.values.gather(-1, self.positions.argsort()))
        positions = (self.positions - _SHORT_TILE // 2).to(self._position_type())  # int16 is signed
        return torch.cat([_bytes_of(self.values), _bytes_of(positions)])

    def read_alike(self, message: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The positions and values in another node's bytes for the same tensor."""
        end, shape = self.values.nbytes, self.values.shape
        # Cloned, since a view as a wider type must be aligned.
        values = message[:end].clone().view(self.values.dtype).view(shape)
        if self._is_whole():
            return torch.arange(self.tile_size, device=message.device).expand(shape), values
        positions = message[end:].clone().view(self._position_type()).view(shape)
        return positions.long() + _SHORT_TILE // 2, values

    def _is_whole(self) -> bool:
        return self.positions.shape[-1] == self.tile_size

    def _position_type(self) -> torch.dtype:
        return torch.int16 if self.tile_size <= _SHORT_TILE else torch.int32


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous().view(-1).view(torch.uint8)
