"""Finds out which font on this machine can draw a character."""

from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font

BUNDLED = "DejaVu Sans"  # Ships with matplotlib, so figures look the same on every machine.


@cache
def bundled_characters() -> frozenset[str]:
    regular, bold = (_characters(_file_of(BUNDLED, weight)) for weight in ("normal", "bold"))
    return regular & bold


@cache
def family_with(char: str) -> str | None:
    """An installed family that draws `char`, upright and sans-serif for preference."""
    for family, file in _installed():
        # A family is drawn with the file that matplotlib picks for it, which may be another.
        if char in _characters(file) and char in _characters(_file_of(family)):
            return family
    return None


def has_postscript_outlines(family: str) -> bool:
    """Such a font cannot be embedded in a PDF as TrueType."""
    with Path(_file_of(family)).open("rb") as stream:
        return b"OTTO" in stream.read(256)  # In a collection the tag follows the list of its fonts.


@cache
def _installed() -> list[tuple[str, str]]:
    # Of matplotlib's own fonts, some put symbols at the codes of letters and one has a box for every code.
    own = Path(matplotlib.get_data_path())
    fonts = sorted(
        (font.style != "normal", "Sans" not in font.name, font.weight != 400, font.name, font.fname)
        for font in font_manager.fontManager.ttflist
        if font.name != BUNDLED and not Path(font.fname).is_relative_to(own)
    )
    files: dict[str, str] = {}
    for *_, family, file in fonts:
        files.setdefault(family, file)
    return list(files.items())


def _file_of(family: str, weight: str = "normal") -> str:
    return font_manager.findfont(FontProperties(family=[family], weight=weight))


@cache
def _characters(file: str) -> frozenset[str]:
    try:
        font = FT2Font(file)
    except (OSError, RuntimeError):  # matplotlib's list of fonts outlives their files.
        return frozenset()
    return frozenset(map(chr, font.get_charmap())) if font.scalable else frozenset()
