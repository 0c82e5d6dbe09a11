"""The x axis of a sweep's figure: where the values of one key stand, and which of them get a tick."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..lettering import plot_names
from ..records import Floats
from ..scales import MAX_TICKS, LogScale

_LARGEST = 1e60  # Axis limits would overflow on the way to the largest floats.
_MOST_TRIED_TICKS = 16
_MOST_WORDS = 24
_COLUMNS = 68  # How many characters fit along the axis.
_SLANTED_COLUMNS, _INCHES_A_SLANTED_COLUMN = 22, 0.052


def number_in(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if number == 0 or 1 / _LARGEST < abs(number) < _LARGEST else None


@dataclass(frozen=True, eq=False)
class SweepAxis:
    places: Floats  # Of each text: the number itself, or its turn among words.
    words: dict[int, str]  # The labelled ticks of an axis of words.
    log: LogScale | None

    @staticmethod
    def of(texts: Sequence[str]) -> "SweepAxis":
        numbers = [number for number in map(number_in, texts) if number is not None]
        if len(numbers) == len(texts):
            places = np.array(numbers)
            positive = places[places > 0]
            # A zero beside powers of ten, as of a weight decay, does not make the axis linear.
            span = 4 if places.min() > 0 else 100
            is_log = places.min() >= 0 and len(positive) > 0 and span * positive.min() <= positive.max()
            scale = LogScale.covering(places) if is_log else None
            return SweepAxis(scale.place(places) if scale else places, {}, scale)
        turns = {word: turn for turn, word in enumerate(dict.fromkeys(texts))}
        named = list(turns)[:: math.ceil(len(turns) / _MOST_WORDS)]
        labels = plot_names(named, max(_SLANTED_COLUMNS, _COLUMNS // len(named) - 2))
        words = {turns[word]: label for word, label in zip(named, labels, strict=True)}
        return SweepAxis(np.array([turns[text] for text in texts], np.float64), words, None)

    @property
    def tick_room(self) -> float:
        """The inches that the labels need under the axis, if they must slant to fit."""
        longest = max(map(len, self.words.values()), default=0)
        return _INCHES_A_SLANTED_COLUMN * longest if (longest + 2) * len(self.words) > _COLUMNS else 0

    def apply(self, axes: Axes) -> None:
        low, high = float(self.places.min()), float(self.places.max())
        if self.words:
            margin = max(0.5, 0.03 * high)
            axes.set_xlim(-margin, high + margin)
            axes.set_xticks(list(self.words), list(self.words.values()))
            for label in axes.get_xticklabels() if self.tick_room else ():
                label.set(rotation=50, ha="right", rotation_mode="anchor", size=8)
            return
        if self.log:
            self.log.apply(axes, "x", "{:g}".format)
        else:
            margin = 0.07 * (high - low or abs(high) or 1)
            axes.set_xlim(low - margin, high + margin)
        self._tick_numbers(axes)

    def _tick_numbers(self, axes: Axes) -> None:
        """At the values tried if they are few and short. Whole numbers get no tick between them."""
        zero = self.log.zero if self.log else None
        tried = np.unique(self.places).tolist()
        is_whole = all(place.is_integer() or place == zero for place in tried)
        if len(tried) <= _MOST_TRIED_TICKS and (
            is_whole or all(float(f"{x:.3g}") == x or x == zero for x in tried)
        ):
            ticks = tried
        elif not is_whole:
            return
        elif self.log:
            ticks = [tick for tick in axes.get_xticks().tolist() if tick.is_integer() or tick == zero]
        else:
            even = MaxNLocator(MAX_TICKS, integer=True).tick_values(tried[0], tried[-1])
            left, right = axes.get_xlim()
            ticks = [float(tick) for tick in even if left <= tick <= right]

        labels: dict[float, str] = {}
        free = -math.inf
        to_share = (axes.transScale + axes.transLimits).transform
        for tick in ticks:
            label = "0" if tick == zero else f"{tick:,.0f}" if is_whole and abs(tick) < 1e9 else f"{tick:g}"
            column, reach = _COLUMNS * to_share((tick, 1))[0], (len(label) + 1) / 2
            if column - reach >= free:
                labels[tick], free = label, column + reach
        axes.set_xticks(list(labels), list(labels.values()))
