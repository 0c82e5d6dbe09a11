"""Finds the built-ins that a part leaves out."""

from collections.abc import Collection, Mapping

from ..findings import CheckError, Figure, Finding
from ..runs import Runs


def left_out(runs: Runs, covered: Mapping[str, Collection[str]]) -> Finding:
    """`covered` has the names that are checked, by their kind in `locogym list`."""
    listed = runs.once("list", lambda: runs.processes.locogym("list").result)
    names = [(entry["kind"], entry["name"]) for entry in listed if entry["kind"] in covered]
    if absent := covered.keys() - {kind for kind, _ in names}:
        raise CheckError(f"`locogym list` shows no {' or '.join(sorted(absent))}")
    missing = [f"{kind} {name}" for kind, name in names if name not in covered[kind]]
    detail = f"no check for {', '.join(missing)}" if missing else f"of {len(names)} in `locogym list`"
    return Finding([Figure("left out", len(missing), 0)], detail)
