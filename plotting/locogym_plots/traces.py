"""The arithmetic between a run's history and a drawn line: cleaning, averaging over seeds and thinning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .records import Floats, Integers, LiveEvaluations, Run

# Enough for a line a few inches wide. It bounds both drawing time and the size of the vector files.
MAX_POINTS = 250
# A diverging run can log values so large or small that sums and axis limits would overflow.
_LARGEST = 1e60


@dataclass(frozen=True, eq=False)
class Trace:
    """Finite points in order of step. `low` and `high` bound `y` over seeds, and equal it for one run."""

    step: Floats
    x: Floats
    y: Floats
    low: Floats
    high: Floats

    @staticmethod
    def of(step: Integers | Floats, x: ArrayLike, y: Floats) -> "Trace":
        """Drops the points that are not finite, and averages those that share a step (over nodes, say)."""
        finite = np.isfinite(y)
        steps, slot, counts = np.unique(step[finite], return_inverse=True, return_counts=True)
        bounded = np.where(np.abs(y) < 1 / _LARGEST, 0, np.clip(y, -_LARGEST, _LARGEST))
        mean_x = np.bincount(slot, np.asarray(x, np.float64)[finite]) / counts
        mean_y = np.bincount(slot, bounded[finite]) / counts
        return Trace(steps.astype(np.float64), mean_x, mean_y, mean_y, mean_y)

    def __len__(self) -> int:
        return len(self.step)

    def where(self, keep: NDArray[np.bool_]) -> "Trace":
        return Trace(*(column[keep] for column in self._columns()))

    def thinned(self, points: int = MAX_POINTS) -> "Trace":
        """At most `points` points: the two ends as they are, and means of consecutive points between."""
        if len(self) <= points:
            return self
        starts = np.concatenate([[0], np.linspace(1, len(self) - 1, points - 1).astype(np.int64)])
        sizes = np.diff(starts, append=len(self))
        return Trace(*(np.add.reduceat(column, starts) / sizes for column in self._columns()))

    def through(self, level: float) -> "Trace":
        """With a point where `y` first falls to `level`, interpolated linearly as the score is.

        On a log axis a straight segment would meet the level somewhere else.
        """
        after = int(np.argmax(self.y <= level))
        if after == 0 or self.y[after] == level:
            return self
        share = (self.y[after - 1] - level) / (self.y[after - 1] - self.y[after])

        def widened(column: Floats) -> Floats:
            return np.insert(column, after, (1 - share) * column[after - 1] + share * column[after])

        y = np.insert(self.y, after, level)
        return Trace(widened(self.step), widened(self.x), y, widened(self.low), widened(self.high))

    def _columns(self) -> tuple[Floats, ...]:
        return self.step, self.x, self.y, self.low, self.high


def evaluation_steps(run: Run) -> Integers | Floats:
    """The `step` of a trace of the run's evaluations, by which seeds are pooled. 0 is the untrained model.

    A live run's own steps repeat, and differ between seeds. With a duration it counts the planned steps that
    its time would hold, since a seed lacks the evaluations at which it had no node up. Otherwise it counts
    evaluations, in units of the steps between them.
    """
    table = run.evaluations
    if not isinstance(table, LiveEvaluations) or not len(table.step):
        return table.step
    duration: float | None = run.config.get("duration")
    if duration and (np.diff(table.sim_seconds) > 0).all():
        return table.sim_seconds * (run.planned_steps / duration)
    first = int(table.step[0] > 0 or table.sim_seconds[0] > 0)
    interval: int = run.config.get("eval_every") or run.planned_steps or 1
    return interval * np.arange(first, first + len(table.step), dtype=np.int64)


def mean_over_seeds(traces: Sequence[Trace], t95: float | None = None) -> Trace:
    """The mean of x and y at each step, with the range of y. Needs at least one trace.

    Given Student's factor for that many traces, the bounds are instead the mean ± t95·s/√n, at the steps
    that all of them reach.

    Where a seed has no point at a step that another has, it is interpolated, though never beyond its ends.
    """
    traces = [trace for trace in traces if len(trace)] or traces[:1]
    if len(traces) == 1:
        return traces[0]
    steps = np.unique(np.concatenate([trace.step for trace in traces]))
    x = np.array([np.interp(steps, trace.step, trace.x, np.nan, np.nan) for trace in traces])
    y = np.array([np.interp(steps, trace.step, trace.y, np.nan, np.nan) for trace in traces])
    mean = np.nanmean(y, 0)
    if t95 is None:
        return Trace(steps, np.nanmean(x, 0), mean, np.nanmin(y, 0), np.nanmax(y, 0))
    reach = np.nan_to_num(t95 * y.std(0, ddof=1) / np.sqrt(len(traces)))
    return Trace(steps, np.nanmean(x, 0), mean, mean - reach, mean + reach)
