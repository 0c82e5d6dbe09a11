"""The child's end of its socket and shared memory. harness/host/message.hpp gives the format."""

import ctypes
import json
import math
import mmap
import os
import struct
import sys
import time
from collections.abc import Sequence
from typing import Any

import torch

SOCKET = 3
REGION = 4

Head = dict[str, Any]


def memory_of(tensor: torch.Tensor) -> memoryview:
    """The bytes of a contiguous tensor, which must outlive them."""
    if tensor.numel() == 0:
        return memoryview(b"")
    return memoryview((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())).cast("B")


def tensor_of(data: bytes | memoryview) -> torch.Tensor:
    tensor = torch.empty(len(data), dtype=torch.uint8, device="cpu")
    if data:
        memory_of(tensor)[:] = data
    return tensor


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def greet() -> None:
    for descriptor in (SOCKET, REGION):
        os.set_inheritable(descriptor, False)
    _write(memoryview(b"!"))


def send(head: Head, tensors: Sequence[torch.Tensor] = ()) -> None:
    plain = [tensor.detach().cpu().resolve_conj().resolve_neg().contiguous() for tensor in tensors]
    text = json.dumps(head | {"tensors": [[dtype_name(t.dtype), t.numel()] for t in plain]}).encode()
    for stream in (sys.stdout, sys.stderr):
        if stream is not None and not getattr(stream, "closed", True):
            stream.flush()
    time.thread_time_ns()  # the kernel then brings this process's CPU time up to date for the harness
    _write(memoryview(struct.pack("I", len(text)) + text))
    for tensor in plain:
        _write(memory_of(tensor))


def receive() -> tuple[Head, list[torch.Tensor]]:
    """Raises EOFError once the harness has hung up."""
    (length,) = struct.unpack("I", _fill(memoryview(bytearray(4))))
    head: Head = json.loads(bytes(_fill(memoryview(bytearray(length)))))
    tensors = [torch.empty(size, dtype=getattr(torch, dtype)) for dtype, size in head.get("tensors", [])]
    for tensor in tensors:
        _fill(memory_of(tensor))
    return head, tensors


def ask(head: Head) -> tuple[Head, list[torch.Tensor]]:
    send(head)
    return receive()


def _write(data: memoryview) -> None:
    while data:
        data = data[os.write(SOCKET, data) :]


def _fill(buffer: memoryview) -> memoryview:
    rest = buffer
    while rest:
        count = os.readv(SOCKET, [rest])
        if count == 0:
            raise EOFError("the harness has hung up")
        rest = rest[count:]
    return buffer


class Region:
    """The harness's copy of one replica; see harness/host/region.hpp."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(REGION, 0)

    def value(self, entry: Head) -> torch.Tensor:
        dtype = torch.int64 if entry["kind"] == "counter" else torch.float32
        return self._view(entry["value"], entry["shape"], dtype)

    def gradient(self, entry: Head) -> torch.Tensor | None:
        if entry["gradient"] is None:
            return None
        return self._view(entry["gradient"], entry["shape"], torch.float32)

    def _view(self, offset: int, shape: list[int], dtype: torch.dtype) -> torch.Tensor:
        if 0 in shape:
            return torch.empty(shape, dtype=dtype)
        return torch.frombuffer(self._memory, dtype=dtype, count=math.prod(shape), offset=offset).view(shape)
