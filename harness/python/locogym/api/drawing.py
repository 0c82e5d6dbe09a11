"""The report's figures, as objects. locogym_plots draws them, from what the program has computed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UsageError
from .arguments import PathLike
from .program import Json

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def figure_of(database: Path, page: Json | None, name: str | None, usual: Sequence[str]) -> "Figure":
    """Without a name, the first of `usual` that the page has, or else its first."""
    from locogym_plots import InputError, pages

    try:
        return pages.one_figure(database, _drawable(page), [name] if name else [*usual, ""])
    except InputError as error:
        raise UsageError(str(error)) from None


def report_of(database: Path, page: Json | None, folder: PathLike) -> Path:
    from locogym_plots import InputError, pages

    try:
        return pages.write_page(database, folder, _drawable(page))
    except InputError as error:
        raise UsageError(str(error)) from None


def _drawable(page: Json | None) -> Json:
    if page is None:
        raise UsageError(
            "the study was interrupted or has no runs, so there is nothing to draw; call it again"
        )
    return page
