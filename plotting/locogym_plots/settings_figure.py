"""The same strategies compared at several settings, in one figure."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from . import canvas
from .chapters.entries import interval
from .content import Json
from .lettering import plot_names, plot_text
from .styles import Style
from .text import counted

_SPREAD = 0.24  # of the strategies around a setting's place, so that their intervals stay apart


def outcomes_by_setting(comparisons: Sequence[tuple[Json, Json]]) -> Figure:
    """Each pair is a setting's values by key, and its comparison (content.py). It shows the time to the
    target if all have one, and else the final loss.
    """
    is_timed = all(comparison["target_loss"] is not None for _, comparison in comparisons)
    key, title = (
        ("seconds_to_target", "Time to the target loss") if is_timed else ("final_loss", "Final loss")
    )
    label = "Simulated seconds to target" if is_timed else "Validation loss of the mean replica"
    first_setting, first = comparisons[0]
    names = [entry["name"] for entry in first["entries"]]
    subtitle = counted(first["seeds"], "seed") + ", with 95% intervals" * (first["seeds"] > 1)
    with canvas.theme():
        figure, axes = canvas.new_axes(title, subtitle, ", ".join(first_setting), label)
        legend = []
        for index, (name, drawn) in enumerate(zip(names, plot_names(names, 32), strict=True)):
            estimates = [_estimate(comparison, name, key) for _, comparison in comparisons]
            low, mean, high = np.array([interval(each) if each else [np.nan] * 3 for each in estimates]).T
            places = np.arange(len(comparisons)) + _SPREAD * ((index + 0.5) / len(names) - 0.5)
            style = Style.at(index)
            axes.vlines(places, low, high, color=style.colour, linewidth=1.4)
            (line,) = axes.plot(places, mean, **style.line(markersize=7))
            absent = estimates.count(None)
            legend.append((line, drawn + f" (no result at {counted(absent, 'setting')})" * (absent > 0)))
        ticks = [plot_text(", ".join(map(str, setting.values())), 24) for setting, _ in comparisons]
        axes.set_xticks(range(len(ticks)), ticks)
        axes.set_xlim(-0.5, len(ticks) - 0.5)
        canvas.add_legend(figure, axes, legend)
    return canvas.for_notebooks(figure)


def _estimate(comparison: Json, name: str, key: str) -> Json | None:
    entry = next(entry for entry in comparison["entries"] if entry["name"] == name)
    return entry[key] if entry["rank"] else None
