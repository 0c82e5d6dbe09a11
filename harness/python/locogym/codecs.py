"""The codecs of <locogym/codecs.hpp>: the same compiled code, and so the same bytes. The headers' comments
are the reference. A message is a flat uint8 tensor, for torch.distributed to carry.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from .interface import Parameter, Random, node
from .native import native

Tensors = Iterable[Parameter | Tensor]
_LEVELS: Final = ("centroid", "uniform")


def _checked(
    tensor: Tensor, dtype: torch.dtype, size: int | None = None, *, is_output: bool = False
) -> Tensor:
    """The kernels read raw memory."""
    if tensor.dtype != dtype or tensor.dim() != 1 or size not in (None, tensor.numel()):
        wanted = f"a flat {dtype} tensor" + ("" if size is None else f" of {size} values")
        raise ValueError(f"this takes {wanted}, not {tensor.dtype} of shape {list(tensor.shape)}")
    if is_output and not tensor.is_contiguous():
        raise ValueError("this writes to a contiguous tensor; pass one, and copy it back")
    return tensor.detach().contiguous()


def _tensor(result: Tensor) -> Tensor:
    """Gives the extension module's result its type."""
    return result


def _shapes_of(parameters: Tensors) -> list[tuple[int, ...]]:
    return [tuple((each.value if isinstance(each, Parameter) else each).shape) for each in parameters]


def sizes_of(parameters: Tensors) -> list[int]:
    return [torch.Size(shape).numel() for shape in _shapes_of(parameters)]


class _Compiled:
    """A checkpoint builds it anew from its arguments."""

    def __init__(self, name: str, *arguments: Any) -> None:
        self._recipe = name, arguments
        self._compiled = getattr(native(), name)(*arguments)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _Compiled.__init__(self, self._recipe[0], *self._recipe[1])


class Codec(_Compiled):
    """Turns a flat float32 tensor into bytes, and back. It carries nothing from one message to the next."""

    _size: int | None = None  # of the input, if it is built for one
    _draws = False

    def encode(self, values: Tensor, random: Random | None = None) -> Tensor:
        """`random` is for stochastic rounding; by default it is the node's own stream."""
        checked = _checked(values, torch.float32, self._size)
        return _tensor(self._compiled.encode(checked, self._stream_of(random)))

    def _stream_of(self, random: Random | None) -> Any:
        return (random or node().random()).stream if self._draws else native().shared_stream(0, None)

    def add_decoded(self, message: Tensor, values: Tensor, scale: float = 1) -> None:
        """values += scale × what the message stands for"""
        output = _checked(values, torch.float32, self._size, is_output=True)
        self._compiled.add_decoded(_checked(message, torch.uint8), output, scale)


def _stacked(messages: Tensor | Sequence[Tensor]) -> Tensor:
    return torch.stack([_checked(message, torch.uint8) for message in messages])


def decode_mean(codec: Codec, messages: Tensor | Sequence[Tensor], values: Tensor) -> None:
    """Sets `values` to the mean of the messages, added in order: the same bits on any node."""
    output = _checked(values, torch.float32, codec._size, is_output=True)
    native().decode_mean(codec._compiled, _stacked(messages), output)


def mean_of_decoded(codec: Codec) -> Callable[[Tensor, Tensor], None]:
    """That as a fold, for Node.all_gather_fold."""
    return functools.partial(decode_mean, codec)


class ErrorFeedback:
    """Carries what a codec drops over to the next message. The residual shrinks by `decay` each time."""

    def __init__(self, like: Tensor, decay: float = 1) -> None:
        self._residual, self._decay = torch.zeros_like(like, requires_grad=False), decay

    def encode(self, codec: Codec, values: Tensor, random: Random | None = None) -> Tensor:
        torch.add(values.detach(), self._residual, alpha=self._decay, out=self._residual)
        message = codec.encode(self._residual, random)
        codec.add_decoded(message, self._residual, -1)
        return message

    def residual(self) -> Tensor:
        return self._residual


def _place_in(choices: tuple[str, ...], choice: str) -> int:
    if choice not in choices:
        raise ValueError(f"'{choice}' is unknown; choose from {', '.join(choices)}")
    return choices.index(choice)


class TwoBit(Codec):
    """Two bits a value, for tensors of these sizes end to end."""

    def __init__(self, sizes: Sequence[int], levels: Literal["centroid", "uniform"] = "centroid") -> None:
        super().__init__("TwoBit", list(sizes), _place_in(_LEVELS, levels))
        self._size = sum(sizes)

    def repeated(self, times: int) -> "TwoBit":
        """The codec for that many of its inputs end to end, whose message is their messages end to end."""
        sizes, levels = self._recipe[1]
        return TwoBit(sizes * times, _LEVELS[levels])


class Qsgd(Codec):
    """Unbiased stochastic rounding to `levels` steps of each bucket's norm."""

    _draws = True

    def __init__(self, levels: int, bucket: int) -> None:
        super().__init__("Qsgd", levels, bucket)


class E3m0(Codec):
    """Four-bit floats."""

    def __init__(self) -> None:
        super().__init__("E3m0")


class Sign(Codec):
    """One bit a value. With "keep", a message that holds a zero takes two."""

    def __init__(self, zeros: Literal["keep", "coin", "plus"]) -> None:
        super().__init__("Sign", _place_in(("keep", "coin", "plus"), zeros))
        self._draws = zeros == "coin"

    def encode_slices(
        self, values: Tensor, length: int, count: int, random: Random | None = None
    ) -> list[Tensor]:
        """What encode() gives in turn for `count` slices of `length` values, a multiple of 8."""
        checked = _checked(values, torch.float32)
        return list(self._compiled.encode_slices(checked, length, count, self._stream_of(random)))

    def sum_of_decoded(self, messages: Sequence[Tensor], length: int) -> Tensor:
        """The sum of what the messages stand for, each of `length` values."""
        return _tensor(
            self._compiled.sum_of_decoded([_checked(each, torch.uint8) for each in messages], length)
        )


@dataclass
class _Given:
    codec: Codec

    def __call__(self, sizes: object) -> Any:
        return self.codec._compiled


class TopK(Codec):
    """The largest magnitudes of each chunk, as packed indices and then values."""

    class Chunks(NamedTuple):
        """Equal chunks that follow one another, as the tiles of one tensor do."""

        offset: int
        count: int  # type: ignore[assignment]
        length: int
        keep: int  # of each
        index_bits: int

    class Kept(NamedTuple):
        positions: Tensor
        values: Tensor

    def __init__(
        self, chunks: Iterable[Chunks], value_codec: Callable[[list[int]], Codec] | None = None
    ) -> None:
        """`value_codec` builds the codec of the kept values, from how many each Chunks keeps."""
        plain, inner = [tuple(each) for each in chunks], list[Codec]()

        def build_inner(sizes: list[int]) -> Any:
            assert value_codec is not None
            inner.append(value_codec(sizes))
            return inner[0]._compiled

        super().__init__("TopK", plain, value_codec and build_inner)
        if inner:
            self._recipe = "TopK", (plain, _Given(inner[0]))
            self._draws = inner[0]._draws

    @staticmethod
    def per_tensor(sizes: Sequence[int], ratio: float) -> "TopK":
        """Keeps max(1, ⌊ratio·n⌋) of each tensor's n values, at 8 bytes each."""
        codec = TopK.__new__(TopK)
        _Compiled.__init__(codec, "TopK", list(sizes), float(ratio))
        codec._size = sum(sizes)
        return codec

    def select(self, values: Tensor) -> Tensor:
        """The positions to keep."""
        return _tensor(self._compiled.select(_checked(values, torch.float32, self._size)))

    def decode(self, message: Tensor) -> Kept:
        return TopK.Kept(*self._compiled.decode(_checked(message, torch.uint8)))

    def decode_mean_of_all(self, messages: Tensor | Sequence[Tensor], values: Tensor) -> None:
        """As decode_mean. On a GPU it takes fewer operations for two-bit values, and more memory."""
        output = _checked(values, torch.float32, self._size, is_output=True)
        self._compiled.decode_mean_of_all(_stacked(messages), output)

    def decode_mean_of_senders(self, messages: Tensor | Sequence[Tensor], values: Tensor) -> None:
        """As decode_mean, but each position is divided by the number of messages that hold it."""
        output = _checked(values, torch.float32, self._size, is_output=True)
        self._compiled.decode_mean_of_senders(_stacked(messages), output)


class Tiling(_Compiled):
    """Cuts every parameter into equal tiles. Its methods take flat float32 tensors of all the parameters."""

    class Grid(NamedTuple):
        offset: int
        rows: int
        columns: int
        height: int
        width: int

        def tile_size(self) -> int:
            return self.height * self.width

        def tile_count(self) -> int:
            return self.rows * self.columns // self.tile_size()

    def __init__(self, parameters: Tensors, chunk: int) -> None:
        super().__init__("Tiling", _shapes_of(parameters), chunk)
        self._size = sum(grid.rows * grid.columns for grid in self.grids())

    def grids(self) -> list[Grid]:
        """One for each parameter that is not empty."""
        return [Tiling.Grid(*fields) for fields in self._compiled.grids()]

    def _whole(self, tensor: Tensor, *, is_output: bool = False) -> Tensor:
        return _checked(tensor, torch.float32, self._size, is_output=is_output)

    def to_tiled(self, flat: Tensor) -> Tensor:
        return _tensor(self._compiled.to_tiled(self._whole(flat)))

    def from_tiled(self, tiled: Tensor) -> Tensor:
        return _tensor(self._compiled.from_tiled(self._whole(tiled)))

    def add_dct(self, flat: Tensor, scale: float, tiled: Tensor, keep: float) -> None:
        """tiled ← keep·tiled + scale × the orthonormal DCT-II of each tile"""
        self._compiled.add_dct(self._whole(flat), scale, self._whole(tiled, is_output=True), keep)

    def inverse_dct(self, tiled: Tensor, flat: Tensor) -> None:
        """Writes it to `flat`."""
        self._compiled.inverse_dct(self._whole(tiled), self._whole(flat, is_output=True))


def top_k_indices(rows: Tensor, k: int) -> Tensor:
    """Of each row's k largest magnitudes: int64 [rows, k], ascending. Ties go to the lowest."""
    return _tensor(native().top_k_indices(rows.detach(), k))


def packed_size(count: int, bits: int) -> int:
    return (count * bits + 7) // 8


def pack_bits(codes: Tensor, bits: int) -> Tensor:
    """Flat integer or bool codes, each below 2^bits, as packed_size() bytes."""
    return _tensor(native().pack_bits(_checked(codes, codes.dtype), bits))


def unpack_bits(packed: Tensor, bits: int, count: int) -> Tensor:
    """The inverse, as int64."""
    return _tensor(native().unpack_bits(_checked(packed, torch.uint8), bits, count))


def add_levels(
    values: Tensor, packed: Tensor, bits: int, levels: Tensor, scales: Tensor | None = None, bucket: int = 0
) -> None:
    """values[i] += levels[code i] × scales[i // bucket]"""
    output, codes = _checked(values, torch.float32, is_output=True), _checked(packed, torch.uint8)
    factors = None if scales is None else _checked(scales, torch.float32)
    native().add_levels(output, codes, bits, _checked(levels, torch.float32), factors, bucket)


def join_bytes(parts: Sequence[Tensor]) -> Tensor:
    """The tensors' bytes end to end, as one message."""
    return _tensor(native().join_bytes([part.detach() for part in parts]))


class MessageReader:
    """Takes a message apart again, in the order of join_bytes."""

    def __init__(self, message: Tensor) -> None:
        self._rest = _checked(message, torch.uint8)

    def take(self, count: int, dtype: torch.dtype = torch.uint8) -> Tensor:
        taken, self._rest = (
            self._rest.narrow(0, 0, count * dtype.itemsize),
            self._rest[count * dtype.itemsize :],
        )
        return taken.clone().view(dtype)

    def rest(self) -> Tensor:
        return self._rest


def orthonormalise_rows(rows: Tensor) -> Tensor:
    """Gram-Schmidt in place. A row that depends on earlier ones becomes zero. Returns which did not."""
    return _tensor(native().orthonormalise_rows(rows.detach()))


@dataclass
class LowRank:
    """A matrix M[n, m] and factors of rank r, with M ≈ P·Qᵀ. The factors are stored transposed."""

    matrix: Tensor
    qt: Tensor  # [r, m]
    pt: Tensor | None = None  # [r, n]
    independent: Tensor | None = None  # bool [r]: which columns of P are not zero

    @staticmethod
    def saves_bytes(n: int, m: int, r: int) -> bool:
        return r * (n + m) < n * m


def power_iteration(
    entries: LowRank | Sequence[LowRank], whole: Sequence[Tensor] = (), group: Any = None
) -> None:
    """One step from each entry's `qt`. For a list it is on the mean of the group's matrices, by two
    all-reduces, of which the first also averages `whole` in place. A single entry needs no averaging.
    """

    def average(tensor: Tensor) -> None:
        dist.all_reduce(tensor, dist.ReduceOp.AVG, group)

    listed = [entries] if isinstance(entries, LowRank) else entries
    for entry in listed:
        if {entry.matrix.dim(), entry.qt.dim()} != {2} or entry.matrix.shape[1] != entry.qt.shape[1]:
            raise ValueError(
                f"a matrix {list(entry.matrix.shape)} needs a qt as wide, not {list(entry.qt.shape)}"
            )
    factors = native().power_iteration(
        [(entry.matrix.detach(), entry.qt.detach()) for entry in listed],
        [tensor.detach() for tensor in whole],
        None if isinstance(entries, LowRank) else average,
    )
    for entry, (qt, pt, independent) in zip(listed, factors, strict=True):
        entry.qt, entry.pt, entry.independent = qt, pt, independent
