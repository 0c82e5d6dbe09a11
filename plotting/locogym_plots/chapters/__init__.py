"""The chapters that show what the program computed (content.py). They draw scores and make none."""

from collections.abc import Mapping

from ..blocks import Outline
from ..content import Json
from ..records import Run
from ..text import slug
from . import board, comparison, history, sweep


def computed_chapters(content: Json, runs: Mapping[int, Run]) -> list[Outline]:
    """`runs` holds, by id, those that the content names. A sweep's need no histories."""
    boards = content.get("boards", [])
    # The version of a suite that was evaluated last has the plain name.
    latest = {each["suite"]: each["suite_version"] for each in boards}
    slugs = [
        slug(each["suite"]) + f"-v{each['suite_version']}" * (each["suite_version"] != latest[each["suite"]])
        for each in boards
    ]
    if len(set(slugs)) < len(slugs):
        slugs = [f"{name}{number}" for number, name in enumerate(slugs, 1)]
    chapters = [board.outline(each, runs, f"board-{name}-") for each, name in zip(boards, slugs, strict=True)]
    if "comparison" in content:
        chapters.append(comparison.outline(content["comparison"], runs))
    if "sweep" in content:
        chapters.append(sweep.outline(content["sweep"], runs))
    if "history" in content:
        chapters.append(history.outline(content["history"]))
    return chapters
