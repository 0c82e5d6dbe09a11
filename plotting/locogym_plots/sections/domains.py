"""The figure and the table of each strategy's final validation loss on each domain of a text."""

from collections.abc import Iterator, Mapping, Sequence

from .. import domain_figure
from ..blocks import Block, Cell, Column, Paragraph, Plot, Table
from ..domain_losses import Losses, Pooled, by_difference, pooled_losses
from ..grouping import Series, Workload
from ..lettering import plot_names
from ..styles import Styles
from ..text import counted, shorten, shorten_apart

_MOST_DRAWN = 8
_MOST_COLUMNS, _MOST_ROWS = 24, 1000


def build(workload: Workload, styles: Styles) -> Iterator[Block]:
    """Runs end as in the table of runs, with any overtime."""
    losses = _losses(workload, None, with_overtime=True)
    newest = sorted(losses, key=lambda series: -series.runs[-1].id)
    yield from _blocks(workload, losses, newest, "newest", styles, "", None)


def of_entries(
    workload: Workload, styles: Styles, stem: str = "", t95: float | None = None
) -> Iterator[Block]:
    """The series are a board's or a comparison's entries, best first. `stem` starts the figure's name.

    As for the entries' final loss, overtime does not count.
    """
    losses = _losses(workload, t95, with_overtime=False)
    yield from _blocks(workload, losses, list(losses), "leading", styles, stem, t95)


def _losses(workload: Workload, t95: float | None, with_overtime: bool) -> dict[Series, Losses]:
    """Only the series that have any, in the workload's order."""
    pooled = {series: pooled_losses(series.seeds, t95, with_overtime) for series in workload.series}
    return {series: losses for series, losses in pooled.items() if losses}


def _blocks(
    workload: Workload,
    losses: Mapping[Series, Losses],
    preferred: Sequence[Series],
    which: str,
    styles: Styles,
    stem: str,
    t95: float | None,
) -> Iterator[Block]:
    """Where not all series fit, the first of `preferred` are shown. `which` says what sets them apart."""
    if not losses:
        return
    drawn = {series: own for series, own in losses.items() if series in preferred[:_MOST_DRAWN]}
    listed = {series: own for series, own in losses.items() if series in preferred[:_MOST_COLUMNS]}
    ranked = by_difference(list(drawn.values()))
    shown = ranked[: domain_figure.most_domains(len(drawn))]
    domains = sorted({domain for own in losses.values() for domain in own})
    spread = _spread(losses, t95)

    names = plot_names([series.name for series in drawn], 44)
    legend = [name + _remarks(series) for name, series in zip(names, drawn, strict=True)]
    subtitle = workload.title + f"; {len(shown)} of {len(domains):,} domains" * (len(shown) < len(domains))
    subtitle += f"; the {len(drawn)} {which} strategies" * (len(drawn) < len(losses))
    figure = domain_figure.draw(shown, list(drawn.values()), legend, [styles[s] for s in drawn], subtitle)
    caption = [
        f"A dot is the mean over seeds, and its bar is {spread}." if spread else "A dot is one run.",
        "On the right, each row is shifted so that its best strategy is at 0." * (len(drawn) > 1),
        _order(len(drawn), len(shown), len(domains)),
        _share("It shows", len(drawn), len(losses), which),
    ]
    yield Plot(f"{stem}loss-by-domain", figure, domain_figure.TITLE, " ".join(filter(None, caption)))

    yield _table(domains[:_MOST_ROWS], listed)
    absent = shorten(", ".join(series.name for series in workload.series if series not in losses), 400)
    key = [
        "Each is the final validation loss, on only that domain's part of the validation set.",
        f"Small print is {spread}." * bool(spread),
        _share("The table has", len(listed), len(losses), which),
        f"It has the first {_MOST_ROWS:,} of {len(domains):,} domains." * (len(domains) > _MOST_ROWS),
        f"Without a final loss by domain: {absent}." * bool(absent),
    ]
    yield Paragraph(" ".join(filter(None, key)))


def _spread(losses: Mapping[Series, Losses], t95: float | None) -> str:
    """What the ends of a Pooled are, or "" if none has two seeds."""
    if all(loss.seeds < 2 for own in losses.values() for loss in own.values()):
        return ""
    return "the range from the lowest seed to the highest" if t95 is None else "the mean's 95% t-interval"


def _remarks(series: Series) -> str:
    remarks = series.remarks()
    if (scored := sum(bool(run.val_loss_by_domain) for run in series.seeds)) < len(series.seeds):
        remarks.append(f"{counted(scored, 'seed')} by domain")
    return f" ({', '.join(remarks)})" if remarks else ""


def _order(series: int, shown: int, total: int) -> str:
    first = "on which the strategies' means are furthest apart" if series > 1 else "with the highest loss"
    if shown == total:
        return f"The domains {first} come first."
    return f"These are the {shown} domains {first}, which leaves out {total - shown:,} of {total:,}."


def _share(opening: str, shown: int, total: int, which: str) -> str:
    return f"{opening} the {shown} {which} of {total:,} strategies." * (shown < total)


def _table(domains: Sequence[str], losses: Mapping[Series, Losses]) -> Table:
    headings = shorten_apart([series.name for series in losses], 44)
    columns = [
        Column(heading, [_cell(own.get(domain), len(series.seeds)) for domain in domains], is_numeric=True)
        for heading, (series, own) in zip(headings, losses.items(), strict=True)
    ]
    return Table([Column("Domain", [Cell(domain) for domain in domains]), *columns], is_sortable=True)


def _cell(loss: Pooled | None, seeds: int) -> Cell:
    if loss is None:
        return Cell("–")
    low, high = f"{max(loss.low, 0):.3f}", f"{loss.high:.3f}"  # A t-interval can cross zero; a loss cannot.
    notes = [f"{low} – {high}"] * (low != high) + [f"{loss.seeds} of {seeds} seeds"] * (loss.seeds < seeds)
    return Cell(f"{loss.mean:.3f}", "\n".join(notes), value=loss.mean)
