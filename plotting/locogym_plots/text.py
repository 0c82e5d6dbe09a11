"""Turns names and quantities into short plain text."""

import re


def printable(text: str) -> str:
    """Spells out control, bidirectional and other invisible characters as escapes, such as `\\x1b`."""
    return "".join(char if char.isprintable() else escaped(char) for char in text)


def escaped(char: str) -> str:
    return char.encode("unicode_escape").decode("ascii")


def shorten(text: str, limit: int) -> str:
    """Cuts from the middle, because paths and option lists tend to differ at their ends."""
    if len(text) <= limit:
        return text
    head = (limit - 1) // 2
    return f"{text[:head]}…{text[head + 1 - limit :]}"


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
