"""Futures of calls in flight. The network clock charges a call where it is awaited, so nothing completes in
the background: a call's futures complete, and their callbacks run, when something first needs the result.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

from . import line

_native: Any = torch._C
_is_done = _native.Future.done


class Outcome:
    """Something that completes once it is waited for."""

    is_complete = False
    sources: Sequence["Outcome"] = ()  # what it follows from
    followers: Sequence["Promise"] = ()

    def wait(self) -> None:
        raise NotImplementedError

    def poll(self) -> bool:
        """On the live clock: whether wait() would take no time. If so, it is complete from here on."""
        raise NotImplementedError

    def complete(self) -> None:
        self.is_complete = True
        line.current.promised.pop(self, None)
        followers, self.followers = self.followers, ()
        for follower in followers:
            follower.complete_if_due()


class Promise(Outcome):
    """The value of `compute`, which runs as soon as all its sources are complete."""

    def __init__(self, sources: Sequence[Outcome], compute: Callable[[], Any]) -> None:
        self.sources = sources
        self.value: Any = None
        self._compute: Callable[[], Any] | None = compute
        for source in sources:
            if not source.is_complete:
                source.followers = [*source.followers, self]
        self.complete_if_due()

    def wait(self) -> None:
        for source in self.sources:
            source.wait()
        self.complete_if_due()

    def poll(self) -> bool:
        if all(source.poll() for source in self.sources):
            self.complete_if_due()
        return self.is_complete

    def complete_if_due(self) -> None:
        if self._compute is None or not all(source.is_complete for source in self.sources):
            return
        compute, self._compute, self.sources = self._compute, None, ()
        self.value = compute()
        self.complete()


class Future(torch.futures.Future[Any]):
    def __init__(self, promise: Promise) -> None:
        super().__init__()
        self._promise = promise
        line.current.held[id(self)] = self

    @property
    def outcomes(self) -> list[Outcome]:
        return [self._promise]

    def wait(self) -> Any:
        self._promise.wait()
        return self._promise.value

    def value(self) -> Any:
        return self.wait()

    def done(self) -> bool:
        """In lock step it waits, since whoever asks may read the result next."""
        if line.current.is_live:
            return self._promise.poll()
        self.wait()
        return True

    def then(self, callback: Callable[[Any], Any]) -> "Future":
        return Future(Promise([self._promise], partial(_call_back, callback, self._promise)))

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        self.then(callback)

    def __reduce__(self) -> tuple[Any, ...]:
        return Future, (self._promise,)


def _call_back(callback: Callable[[Any], Any], promise: Promise) -> Any:
    return callback(Future(promise))


def future_of(calls: Sequence[Outcome], results: list[torch.Tensor]) -> Future:
    line.current.promised.update({call: None for call in calls if not call.is_complete})
    return Future(Promise(calls, partial(list, results)))


def wait_for_abandoned() -> None:
    """Results and callbacks are still due when the strategy has let go of a call's futures and Work."""
    while line.current.promised:
        held: set[Outcome] = set()
        reached = [outcome for handle in line.current.held.values() for outcome in handle.outcomes]
        while reached:
            if (outcome := reached.pop()) not in held:
                held.add(outcome)
                reached += outcome.sources
        abandoned = [call for call in line.current.promised if call not in held]
        if not abandoned:
            return
        for call in abandoned:
            call.wait()


class _Native(Outcome):
    """A future that the strategy made itself."""

    def __init__(self, future: Any) -> None:
        self._future = future

    def wait(self) -> None:
        _advance(self._future)
        self.complete()

    def poll(self) -> bool:
        if _is_done_by_now(self._future):
            self.complete()
        return self.is_complete


def _collect_all(futures: Sequence[Any]) -> Future:
    sources = [future._promise if isinstance(future, Future) else _Native(future) for future in futures]
    return Future(Promise(sources, partial(list, futures)))


def _advance(native: Any) -> None:
    """A future of the strategy's own making may be waiting for a callback of any call to set it."""
    while line.current.promised and not _is_done(native):
        next(iter(line.current.promised)).wait()


def _is_done_by_now(native: Any) -> bool:
    for call in list(line.current.promised):
        call.poll()
    return bool(_is_done(native))


def _advancing_first(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def advance_and_call(future: Any) -> Any:
        if isinstance(future, Future):
            return future.wait()
        if method is _is_done and line.current.is_live:
            return _is_done_by_now(future)
        _advance(future)
        return method(future)

    return advance_and_call


@cache
def install() -> None:
    """PyTorch's own ways to wait would block for ever on what only a wait can complete."""
    collect_natively = _native._collect_all
    _native._collect_all = lambda futures: (
        _collect_all if any(isinstance(future, Future) for future in futures) else collect_natively
    )(futures)
    _native.wait = _advancing_first(_native.wait)
    for name in ("wait", "value", "done"):
        setattr(_native.Future, name, _advancing_first(getattr(_native.Future, name)))
