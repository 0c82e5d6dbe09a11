"""Turns names and quantities into short plain text."""

import os
import re
import unicodedata
from collections.abc import Sequence

_IDEOGRAPHIC_SPACE = "\u3000"


def printable(text: str) -> str:
    """Spells out control, bidirectional and other invisible characters as escapes, such as `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char == _IDEOGRAPHIC_SPACE else char.encode("unicode_escape").decode()
        for char in text
    )


def display_width(text: str) -> int:
    """In columns, of which an ideograph takes two."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def shorten(text: str, limit: int) -> str:
    """At most `limit` columns. Cuts from the middle: paths and option lists tend to differ at their ends."""
    if display_width(text[: limit + 1]) <= limit:
        return text
    head = (limit - 1) // 2
    return f"{_start(text, head)}…{_start(text[::-1], limit - 1 - head)[::-1]}"


def shorten_apart(texts: Sequence[str], limit: int) -> list[str]:
    """As `shorten`, but texts that it would make alike keep the place where they first differ."""
    alike: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        alike.setdefault(shorten(text, limit), []).append(text)
    short = {}
    for plain, group in alike.items():
        head = _start(group[0], limit // 4)
        resumed = len(os.path.commonprefix(group)) - limit // 8
        for text in group:
            if len(group) == 1 or resumed <= len(head):
                short[text] = plain
            else:
                short[text] = f"{head}…{shorten(text[resumed:], limit - 1 - limit // 4)}"
    return [short[text] for text in texts]


def _start(text: str, columns: int) -> str:
    start = text[:columns]
    while display_width(start) > columns:
        start = start[:-1]
    return start


def slug(text: str) -> str:
    """A fragment that is safe in a file name and a URL. Different texts may share one."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "unnamed"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_bytes(count: float) -> str:
    """Three significant digits, in decimal units as network rates are."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} PB"


def format_seconds(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def format_simulated(seconds: float) -> str:
    """Three significant digits or more, always in seconds."""
    return f"{seconds:.3g} s" if seconds < 999.5 else f"{seconds:,.0f} s"


def format_rate(bits_per_second: float) -> str:
    return format_bytes(bits_per_second).removesuffix("B") + "bit/s"
