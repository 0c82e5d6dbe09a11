"""What a check is, what it finds, and the row of the report that this becomes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from .runs import Runs

Json = dict[str, Any]
FAILURES = ("failed", "not run")


class CheckError(Exception):
    """A check could not take its measurements. The message goes into its row."""


@dataclass(frozen=True)
class Figure:
    name: str
    measured: float
    tolerance: float | None = None  # None for a figure that is only shown
    bound: Literal["at most", "at least"] = "at most"
    is_target: bool = False  # one that may be missed without failing

    @property
    def status(self) -> str:
        if not math.isfinite(self.measured):
            return "failed"
        if self.tolerance is None:
            return "measured"
        holds = (
            self.measured <= self.tolerance if self.bound == "at most" else self.measured >= self.tolerance
        )
        if self.is_target:
            return "met" if holds else "missed"
        return "passed" if holds else "failed"

    def as_json(self) -> Json:
        return {
            "figure": self.name,
            "measured": self.measured if math.isfinite(self.measured) else None,
            "tolerance": self.tolerance,
            "bound": None if self.tolerance is None else self.bound,
            "status": self.status,
        }


@dataclass(frozen=True)
class Finding:
    figures: list[Figure]  # the most telling first
    detail: str = ""


@dataclass(frozen=True)
class Check:
    name: str  # PART/NAME
    measure: Callable[["Runs"], Finding]
    runs_alone: bool = False

    @property
    def part(self) -> str:
        return self.name.partition("/")[0]


def row_of(check: Check, finding: Finding) -> Json:
    """The row shows the first figure that failed, or else the first."""
    figures = [figure.as_json() for figure in finding.figures]
    shown = next((figure for figure in figures if figure["status"] == "failed"), figures[0])
    return {"check": check.name, **shown, "detail": finding.detail, "figures": figures}


def row_without_figures(check: Check, status: str, reason: str) -> Json:
    blank = dict.fromkeys(("figure", "measured", "tolerance", "bound"))
    return {"check": check.name, **blank, "status": status, "detail": reason, "figures": []}
