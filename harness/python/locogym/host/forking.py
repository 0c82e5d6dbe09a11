"""Forks children from one interpreter, so that PyTorch is imported once for all nodes."""

import contextlib
import ctypes
import fcntl
import os
import signal
import socket
import struct

import torch

from .link import SOCKET

_PR_SET_PDEATHSIG = 1
_RUNNING = 256


def fork_on_request() -> None:
    """Returns only in a child. Each request is words, and each answer is a number:

    fork NUMBER...  with as many descriptors, which the child gets under those numbers: its id
    poll ID         its exit status, minus the signal that killed it, or _RUNNING
    kill ID         kills it and all that it started; only then can its id be reused
    """
    control = socket.socket(fileno=SOCKET)
    server = os.getpid()
    # PyTorch makes its thread pool anew after a fork. Left to autograd's threads, one for each device in
    # sight, that is a race which may abort the child.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(torch.get_num_threads()))
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, 100, 8)
        if not request:
            os._exit(0)
        verb, *words = request.split()
        numbers = [int(word) for word in words]
        if verb != b"fork":
            answer = _poll(*numbers) if verb == b"poll" else _kill(*numbers)
        elif (answer := os.fork()) == 0:
            control.close()
            _become_child(server, dict(zip(numbers, descriptors, strict=True)))
            return
        for descriptor in descriptors:
            os.close(descriptor)
        control.send(struct.pack("i", answer))


def _become_child(server: int, descriptors: dict[int, int]) -> None:
    os.setpgid(0, 0)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != server:
        os._exit(1)
    # By way of high numbers, so that one move cannot overwrite another's source.
    spare = {number: fcntl.fcntl(received, fcntl.F_DUPFD, 20) for number, received in descriptors.items()}
    for received in descriptors.values():
        os.close(received)
    for number, descriptor in spare.items():
        os.dup2(descriptor, number)
        os.close(descriptor)


def _poll(child: int) -> int:
    ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if ended is None:
        return _RUNNING
    return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status


def _kill(child: int) -> int:
    os.kill(child, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)
    return os.waitpid(child, 0)[1]
