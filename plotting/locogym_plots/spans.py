"""The arithmetic on a live run's spans: failures, returns, and the time in each state."""

import numpy as np
from numpy.typing import NDArray

from .records import STATES, Floats, Integers, Spans

DOWN = STATES.index("down")


def of_node(spans: Spans, node: int) -> Spans:
    rows = slice(*np.searchsorted(spans.node, [node, node + 1]))
    return Spans(spans.node[rows], spans.state[rows], spans.start_seconds[rows], spans.end_seconds[rows])


def end_of(spans: Spans) -> float:
    return float(spans.end_seconds.max(initial=0))


def failures(spans: Spans) -> Floats:
    """When nodes went down, in order."""
    is_down = spans.state == DOWN
    return np.sort(spans.start_seconds[is_down & ~_follows(spans, is_down)])


def returns(spans: Spans) -> Floats:
    """When they came back, in order. A peer's state reaches them later."""
    is_down = spans.state == DOWN
    return np.sort(spans.start_seconds[~is_down & _follows(spans, is_down)])


def _follows(spans: Spans, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each span's predecessor on its node is one of the chosen."""
    follows = np.zeros_like(chosen)
    follows[1:] = chosen[:-1] & (np.diff(spans.node) == 0)
    return follows


def most_changes(spans: Spans) -> int:
    """How often the busiest node changed its state."""
    is_change = (np.diff(spans.state) != 0) & (np.diff(spans.node) == 0)
    return int(np.bincount(spans.node[1:][is_change]).max(initial=0))


def nodes_in(spans: Spans, state: int, edges: Floats) -> Floats:
    """The mean number of nodes in that state, between each two neighbours of the rising `edges`."""
    chosen = spans.state == state
    seconds = _time_since(spans.start_seconds[chosen], edges) - _time_since(spans.end_seconds[chosen], edges)
    return np.diff(seconds) / np.diff(edges)


def _time_since(events: Floats, times: Floats) -> Floats:
    """At each time, the sum of the ages of the events before it."""
    events = np.sort(events)
    count = np.searchsorted(events, times)
    ages: Floats = count * times - np.concatenate([[0], np.cumsum(events)])[count]
    return ages


def sample_of_nodes(spans: Spans, nodes: int, most: int) -> Integers:
    """All, or else `most`, in order: up to half are those that were down longest, and the rest are spread."""
    if nodes <= most:
        return np.arange(nodes)
    downtime = np.bincount(spans.node, (spans.end_seconds - spans.start_seconds) * (spans.state == DOWN))
    longest = np.argsort(-downtime, kind="stable")[: min(most // 2, int(np.count_nonzero(downtime)))]
    others = np.setdiff1d(np.arange(nodes), longest)
    spread = others[np.linspace(0, len(others) - 1, most - len(longest)).round().astype(np.int64)]
    return np.union1d(longest, spread)
