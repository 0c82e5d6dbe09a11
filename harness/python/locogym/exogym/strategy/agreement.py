"""Choices that must be the same on all nodes. Every node must make each of these calls."""

import torch

from .communicate import broadcast


def shared_generator(device: torch.device) -> torch.Generator:
    """One that draws alike everywhere, for 8 bytes sent on `device`.

    The default generators start alike too, but stay so only if no node draws more than another. This one is
    on the CPU, since GPUs of different kinds draw differently from the same seed.
    """
    seed = torch.randint(2**62, (1,), device="cpu").to(device)
    broadcast(seed)
    return torch.Generator().manual_seed(int(seed))


def mask_of_node_0(mask: torch.Tensor) -> torch.Tensor:
    """Sends the count of a flat mask, then its positions or its bits, whichever is shorter."""
    count = mask.sum().reshape(1)
    broadcast(count)
    position_type = torch.int32 if len(mask) <= 2**31 else torch.int64
    if 8 * position_type.itemsize * int(count) >= len(mask):
        return _broadcast_as_bits(mask)
    positions = torch.zeros(int(count), dtype=position_type, device=mask.device)
    if torch.distributed.get_rank() == 0:
        positions.copy_(mask.nonzero().flatten())
    broadcast(positions)
    return torch.zeros_like(mask).index_fill_(0, positions.long(), True)


def _broadcast_as_bits(mask: torch.Tensor) -> torch.Tensor:
    places = torch.arange(8, dtype=torch.uint8, device=mask.device)
    bits = torch.nn.functional.pad(mask.to(torch.uint8), (0, -len(mask) % 8)).view(-1, 8)
    packed = (bits << places).sum(1, dtype=torch.uint8)
    broadcast(packed)
    return ((packed[:, None] >> places) & 1).flatten()[: len(mask)].bool()
