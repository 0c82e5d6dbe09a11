"""A logarithmic axis with room for zero, which is what `local` sends and how far `allreduce` drifts."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from .records import Floats

MAX_TICKS = 7


@dataclass(frozen=True)
class LogScale:
    """A log axis from `low` to `high`. If `zero` is set, zeros are drawn there, in a shaded strip."""

    low: float
    high: float
    zero: float | None

    @staticmethod
    def covering(values: Floats) -> "LogScale":
        """`values` are not negative, and at least one is positive."""
        positive = values[values > 0]
        least, most = float(positive.min()), float(positive.max())
        margin = max(most / least, 10.0) ** 0.05
        low = least / margin
        return LogScale(low, most * margin, low / margin if len(positive) < len(values) else None)

    def place(self, values: Floats) -> Floats:
        return values if self.zero is None else np.where(values > 0, values, self.zero)

    def apply(
        self, axes: Axes, which: str, spell: Callable[[float], str], most_ticks: int = MAX_TICKS
    ) -> None:
        """Sets the scale, limits and ticks of the "x" or "y" axis."""
        start = self.low if self.zero is None else self.zero * (self.zero / self.low)
        axes.set(**{f"{which}scale": "log", f"{which}lim": (start, self.high)})
        axis, shade = (axes.xaxis, axes.axvspan) if which == "x" else (axes.yaxis, axes.axhspan)
        ticks = self._ticks(most_ticks)
        if self.zero is not None:
            shade(start, self.low, color="#eef0f3", linewidth=0, zorder=0)
            ticks.insert(0, self.zero)
        axis.set_major_locator(FixedLocator(ticks))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda value, _: "0" if value < self.low else spell(value)))

    def _ticks(self, most: int) -> list[float]:
        """Round values within the range: the finest series of them that does not crowd the axis."""
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for multiples in ((1, 2, 5), (1, 3), (1,)):
            candidates = (multiple * 10.0**power for power in powers for multiple in multiples)
            ticks = [tick for tick in candidates if self.low <= tick <= self.high]
            if len(ticks) <= most:
                break
        if len(ticks) < min(3, most - 2):
            evenly = MaxNLocator(most - 2).tick_values(self.low, self.high)
            return [float(tick) for tick in evenly if self.low <= tick <= self.high]
        return ticks[:: math.ceil(len(ticks) / most)]
