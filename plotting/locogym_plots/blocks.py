"""What a section hands to the page. Blocks hold plain text; only the page writes HTML."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # Small print under the text.
    colour: str = ""  # A swatch before the text.
    is_alarming: bool = False
    value: float | None = None  # What a numeric column sorts by.


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[Cell]
    is_numeric: bool = False
    is_abridged: bool = True  # Long texts are shortened; otherwise they only wrap.


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    is_sortable: bool = False


@dataclass(frozen=True)
class Plot:
    """A figure. Its files are named after `name`, which is a slug and unique within the workload."""

    name: str
    figure: Figure
    title: str
    caption: str


@dataclass(frozen=True)
class Picture:
    """What stays of a Plot once it is encoded. The report makes these; sections do not."""

    svg: bytes
    width_inches: float
    stem: str
    title: str
    caption: str


Block = Paragraph | Table | Plot
PageBlock = Paragraph | Table | Picture


@dataclass(frozen=True)
class Outline:
    """A chapter whose blocks are yet to be drawn. A section that yields none is left out."""

    title: str
    prefix: str  # Of its figures' file names.
    sections: Mapping[str, Iterable[Block]]
