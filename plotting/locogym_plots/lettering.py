"""Turns any text into text that a figure can show, and remembers what it changed so that the page can say.

What no installed font can draw gets a stand-in, such as ⟨name 1⟩. Only PNG and PDF show it: an SVG has the
real text, for the browser to draw.
"""

import html
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from matplotlib import rcParams

from . import fonts
from .text import display_width, printable, shorten, shorten_apart

# Never drawn for a text that holds it, so that no text can pass for a stand-in.
_RESERVED = "⟨"
_STAND_IN = re.compile(r"⟨name \d+⟩")
_EMS_A_COLUMN = 0.6

_current: ContextVar["Lettering"] = ContextVar("lettering")


class Lettering:
    """The texts of one report. It adds the fonts they need to rcParams, which affects only later artists."""

    def __init__(self) -> None:
        self._owners: dict[str, str] = {}  # A short name, and the name that it is short for.
        self._stand_ins: dict[str, str] = {}  # By the text that they replace.
        self._replaced: dict[str, str] = {}  # The same, the other way round.
        self._families: list[str] = []
        self.changed: dict[str, dict[str, None]] = {}  # A text, and the forms in which it was drawn.

    def text(self, text: str, limit: int) -> str:
        short = shorten(printable(shorten(text, limit)), limit)
        drawn = self._drawable(short)
        if drawn != short:
            self.changed.setdefault(text, {})[drawn] = None
        return drawn

    def names(self, names: Sequence[str], limit: int) -> list[str]:
        result = []
        for name, wanted in zip(names, shorten_apart(list(map(printable, names)), limit), strict=True):
            short, number = wanted, 1
            while self._owners.setdefault(short, name) != name:
                number += 1
                short = f"{wanted} #{number}"
            result.append(drawn := self._drawable(short))
            if drawn != printable(name):
                self.changed.setdefault(name, {})[drawn] = None
        return result

    def with_real_text(self, svg: bytes) -> bytes:
        if not self._replaced:
            return svg
        return _STAND_IN.sub(lambda found: html.escape(self._replaced[found[0]]), svg.decode()).encode()

    def spare_ems(self, drawn: str) -> float:
        """How much wider than `drawn` its real text may be."""
        extra = sum(display_width(self._replaced[each]) - len(each) + 2 for each in _STAND_IN.findall(drawn))
        return _EMS_A_COLUMN * max(extra, 0)

    def _drawable(self, text: str) -> str:
        missing = [index for index, char in enumerate(text) if not self._can_draw(char)]
        if not missing:
            return text
        start, end = missing[0], missing[-1] + 1
        stand_in = self._stand_ins.setdefault(text[start:end], f"⟨name {len(self._stand_ins) + 1}⟩")
        self._replaced[stand_in] = text[start:end]
        return text[:start] + stand_in + text[end:]

    def _can_draw(self, char: str) -> bool:
        if char != _RESERVED and char in fonts.bundled_characters():
            return True
        family = None if char == _RESERVED else fonts.family_with(char)
        if family and family not in self._families:
            self._families.append(family)
            if fonts.has_postscript_outlines(family):
                rcParams["pdf.fonttype"] = 3
        rcParams["font.family"] = [fonts.BUNDLED, *self._families, "sans-serif"]
        rcParams["svg.fonttype"] = "none"
        return family is not None


@contextmanager
def new_lettering() -> Iterator[Lettering]:
    """Enter it inside a context that restores rcParams."""
    token = _current.set(Lettering())
    log = logging.getLogger("matplotlib.font_manager")
    log.addFilter(_is_worth_logging)
    try:
        yield _current.get()
    finally:
        log.removeFilter(_is_worth_logging)
        _current.reset(token)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A further font need not have the bold of a title."""
    return "Failed to find font weight" not in record.getMessage()


def current() -> Lettering:
    return _current.get()


def plot_text(text: str, limit: int) -> str:
    """`text` in about `limit` columns. Call it before making the artist that shows the result."""
    return current().text(text, limit)


def plot_names(names: Sequence[str], limit: int) -> list[str]:
    """As `plot_text`, but within a report different names never give the same result."""
    return current().names(names, limit)
