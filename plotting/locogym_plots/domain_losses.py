"""The final validation loss on each domain of a text, pooled over a series' seeds."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .records import LiveEvaluations, Run


@dataclass(frozen=True)
class Pooled:
    """The mean over the `seeds` that have a loss. Without a spread, `low` and `high` equal it."""

    mean: float
    low: float
    high: float
    seeds: int


# One series' losses, by domain. It lacks a domain on which no seed has a loss.
Losses = Mapping[str, Pooled]


def pooled_losses(seeds: Sequence[Run], t95: float | None, with_overtime: bool) -> Losses:
    """`seeds` are finished runs. The spread is their range.

    Given Student's factor for that many runs it is instead the mean ± t95·s/√n, and a domain that some of
    them lack has none, since the factor does not fit it.
    """
    by_domain: dict[str, list[float]] = {}
    for run in seeds:
        step = run.steps if with_overtime else _step_before_overtime(run)
        for domain, curve in run.val_loss_by_domain.items():
            for loss in curve.value[(curve.step == step) & np.isfinite(curve.value)]:
                by_domain.setdefault(domain, []).append(float(loss))
    return {domain: _pooled(losses, len(seeds), t95) for domain, losses in by_domain.items()}


def _step_before_overtime(run: Run) -> int | None:
    """That of the evaluation which gives an entry's final loss, or None if its rows are gone."""
    table = run.evaluations
    if not isinstance(table, LiveEvaluations):
        return min(run.steps, run.planned_steps)
    if "overtime" not in run.config:
        return run.steps
    is_in_time = table.sim_seconds <= run.config["duration"]
    step = int(table.step[is_in_time].max(initial=0))
    # A domain has one row a step, so an evaluation at the same step in overtime has replaced it.
    return None if step in table.step[~is_in_time] else step


def _pooled(losses: Sequence[float], seeds: int, t95: float | None) -> Pooled:
    mean, count = statistics.fmean(losses), len(losses)
    if t95 is None:
        return Pooled(mean, min(losses), max(losses), count)
    reach = t95 * statistics.stdev(losses) / math.sqrt(count) if count == seeds > 1 else 0
    return Pooled(mean, mean - reach, mean + reach, count)


def means_on(domain: str, series: Sequence[Losses]) -> list[float]:
    return [losses[domain].mean for losses in series if domain in losses]


def by_difference(series: Sequence[Losses]) -> list[str]:
    """Every domain, by falling gap between its highest and lowest mean; then by falling loss, and by name."""

    def key(domain: str) -> tuple[float, float, str]:
        means = means_on(domain, series)
        return min(means) - max(means), -max(means), domain

    return sorted({domain for losses in series for domain in losses}, key=key)
