"""Writes the report's HTML. All text passes through `_text`, and the page loads nothing.

Its policy lets one script run, by its hash: the one that sorts tables.
"""

import base64
import hashlib
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources

from .blocks import Cell, Column, PageBlock, Paragraph, Picture, Table
from .text import display_width, printable, shorten_apart

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# A wider figure gets a row to itself: in half of one, its text would be too small to read.
_WIDE_INCHES = 8.7
# In columns. A longer text may break anywhere, so that it cannot widen its table.
_LONG_TEXT, _LONGEST_TEXT = 40, 64
_TALL_ROWS = 40  # A taller table scrolls, so that the figures stay within reach.


@dataclass(frozen=True)
class Chapter:
    """One part of the page: blocks under their headings."""

    title: str
    sections: Mapping[str, Sequence[PageBlock]]


def render_page(summary: str, chapters: Sequence[Chapter], signature: str) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    body = "\n".join(_chapter(number, chapter) for number, chapter in enumerate(chapters, 1))
    policy, script = _POLICY, ""
    blocks = (block for chapter in chapters for section in chapter.sections.values() for block in section)
    if any(isinstance(block, Table) and block.is_sortable for block in blocks):
        code = resources.files(__package__).joinpath("sort_table.js").read_text(encoding="utf-8")
        policy += f"; script-src 'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
        script = f"<script>{code}</script>\n"
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="{_text(signature)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>locogym report</title>
<style>
{style}</style>
</head>
<body>
<header><h1>locogym report</h1><p>{_text(summary)}</p>{_contents(chapters)}</header>
<main>
{body}
</main>
{script}</body>
</html>
"""


def _text(text: str) -> str:
    return html.escape(printable(text))


def _contents(chapters: Sequence[Chapter]) -> str:
    if len(chapters) < 2:
        return ""
    links = "".join(
        f'<li><a href="#chapter-{number}">{_text(chapter.title)}</a></li>'
        for number, chapter in enumerate(chapters, 1)
    )
    return f"<nav><ol>{links}</ol></nav>"


def _chapter(number: int, chapter: Chapter) -> str:
    parts = [f'<section id="chapter-{number}">', f"<h2>{_text(chapter.title)}</h2>"]
    for heading, blocks in chapter.sections.items():
        parts += [f"<h3>{_text(heading)}</h3>", '<div class="blocks">', *map(_block, blocks), "</div>"]
    return "\n".join([*parts, "</section>"])


def _block(block: PageBlock) -> str:
    match block:
        case Paragraph():
            return f"<p>{_text(block.text)}</p>"
        case Table():
            return _table(block)
        case Picture():
            return _picture(block)


def _picture(picture: Picture) -> str:
    # As an image, an SVG keeps its ids and styles to itself; inlined, those of different figures clash.
    source = "data:image/svg+xml;base64," + base64.b64encode(picture.svg).decode("ascii")
    kind = ' class="wide"' if picture.width_inches > _WIDE_INCHES else ""
    return (
        f'<figure{kind}><img alt="{_text(picture.title)}" src="{source}">'
        f"<figcaption>{_text(picture.caption)} <code>{_text(picture.stem)}</code></figcaption></figure>"
    )


def _table(table: Table) -> str:
    columns = table.columns
    heading = "<button>{}</button>" if table.is_sortable else "{}"
    kinds = ["number" if column.is_numeric else "text" for column in columns]
    head = "".join(
        f'<th scope="col" class="{kind}">{heading.format(_text(column.heading))}</th>'
        for kind, column in zip(kinds, columns, strict=True)
    )
    rows = list(zip(*map(_cells, columns, kinds), strict=True))
    body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    frame = "table tall" if len(rows) > _TALL_ROWS else "table"
    return (
        f'<div class="{frame}"><table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table></div>'
    )


def _cells(column: Column, kind: str) -> list[str]:
    texts = [cell.text for cell in column.cells]
    shown = shorten_apart(texts, _LONGEST_TEXT) if column.is_abridged else texts
    return [_cell(cell, text, kind) for cell, text in zip(column.cells, shown, strict=True)]


def _cell(cell: Cell, shown: str, kind: str) -> str:
    content = f"<strong>{_text(shown)}</strong>" if cell.is_alarming else _text(shown)
    if cell.colour:
        content = f'<span class="swatch" style="background:{_text(cell.colour)}"></span>{content}'
    if cell.note:
        content += "<small>" + "<br>".join(map(_text, cell.note.split("\n"))) + "</small>"
    value = "" if cell.value is None else f' data-value="{float(cell.value)}"'
    whole = "" if shown == cell.text else f' title="{_text(cell.text)}"'
    if max(display_width(shown), display_width(cell.note)) > _LONG_TEXT:
        kind += " long"
    return f'<td class="{kind}"{value}{whole}>{content}</td>'
