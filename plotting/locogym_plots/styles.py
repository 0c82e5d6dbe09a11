"""Gives each strategy one look for a whole report."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .grouping import Series, Workload

_COLOURS = (
    "#1f63b5", "#e07b00", "#0f9470", "#c9303e", "#8455c4",
    "#7a5230", "#dd62b0", "#2bb0d6", "#8f9a0a", "#3a3f47",
)  # fmt: skip
# Markers repeat out of step with colours, so the look differs in greyscale too. Crosses are kept for the
# ends of unfinished runs.
_MARKERS = ("o", "s", "^", "D", "v", "p", "<", "h", ">")
_DASHES = ((), (4.0, 1.6), (1.0, 1.4), (5.0, 1.4, 1.0, 1.4))


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    dashes: tuple[float, ...]
    index: int

    @staticmethod
    def at(index: int) -> "Style":
        lap, colour = divmod(index, len(_COLOURS))
        return Style(_COLOURS[colour], _MARKERS[index % len(_MARKERS)], _DASHES[lap % len(_DASHES)], index)

    def line(self, **changes: Any) -> dict[str, Any]:
        """The keyword arguments of a matplotlib line."""
        return {
            "color": self.colour,
            "linestyle": (0, self.dashes) if self.dashes else "solid",
            "linewidth": 1.4,
            "marker": self.marker,
            "markersize": 5,
            "markeredgecolor": "white",
            "markeredgewidth": 0.5,
        } | changes


class Styles:
    """Deals out styles by label, in order of first appearance. The first 180 are all different."""

    def __init__(self, workloads: Iterable[Workload]) -> None:
        self._indices: dict[tuple[str, int], int] = {}
        for workload in workloads:
            for series in workload.series:
                self._indices.setdefault((series.label, series.variant), len(self._indices))

    def __getitem__(self, series: Series) -> Style:
        return Style.at(self._indices[series.label, series.variant])
