"""Draws a row for each domain, in which each series has a dot and its spread."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from .canvas import MUTED, add_legend, new_row_panels
from .domain_losses import Losses, means_on
from .styles import Style

TITLE = "Final validation loss by domain"

_LANE, _ROW_PADDING = 0.08, 0.14  # Inches. Within a row each series has a lane, so that no dot hides another.
_MOST_DOMAINS, _MOST_LANES = 24, 96


def most_domains(series: int) -> int:
    """How many rows keep the figure within a page."""
    return min(_MOST_DOMAINS, _MOST_LANES // series)


def draw(
    domains: Sequence[str],
    series: Sequence[Losses],
    legend: Sequence[str],
    looks: Sequence[Style],
    subtitle: str,
) -> Figure:
    """`legend` and `looks` have an entry for each series. Names in `legend` come from `plot_names`.

    Domains tend to differ far more than strategies do, so several series get a second panel, in which each
    row starts from its own lowest mean.
    """
    origins = {"Validation loss": dict.fromkeys(domains, 0.0)}
    if len(series) > 1:
        origins["Above the domain's lowest mean"] = {each: min(means_on(each, series)) for each in domains}
    row_inches = _ROW_PADDING + _LANE * len(series)
    figure, panels = new_row_panels(TITLE, subtitle, list(origins), domains, row_inches)
    for axes, origin in zip(panels, origins.values(), strict=True):
        for lane, (losses, look) in enumerate(zip(series, looks, strict=True)):
            _draw_series(axes, losses, origin, (lane - (len(series) - 1) / 2) * _LANE / row_inches, look)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    for axes in panels[1:]:
        axes.axvline(0, color=MUTED, linewidth=0.8, zorder=1)
    handles = [Line2D([], [], **look.line(linestyle="solid", markersize=6)) for look in looks]
    add_legend(figure, panels[-1], list(zip(handles, legend, strict=True)))
    return figure


def _draw_series(axes: Axes, losses: Losses, origins: Mapping[str, float], shift: float, look: Style) -> None:
    """`origins` has, for each row in order, the loss that is drawn at 0."""
    rows = [
        (row + shift, losses[domain], origin)
        for row, (domain, origin) in enumerate(origins.items())
        if domain in losses
    ]
    heights = [height for height, _, _ in rows]
    lows = [loss.low - origin for _, loss, origin in rows]
    highs = [loss.high - origin for _, loss, origin in rows]
    axes.hlines(heights, lows, highs, color=look.colour, linewidth=1.4)
    means = [loss.mean - origin for _, loss, origin in rows]
    axes.plot(means, heights, **look.line(linestyle="none", markersize=6))
