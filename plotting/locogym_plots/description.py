"""Says in a line what runs trained. It names no seed, option of the data or hash, which may be secret."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from .records import Run
from .text import counted, shorten

# A model's name is only a preset of these.
_SHAPE_OPTIONS = ("layers", "width", "heads", "context")


def describe(runs: Sequence[Run]) -> str:
    """Only what all the runs share, such as "mlp (width=8; 58 parameters) on xor, 4 nodes, 50 steps"."""
    data = _shared([short_name(str(run.data)) for run in runs])
    parts = [
        " on ".join(filter(None, [describe_model(runs), data])),
        _shared([counted(run.nodes, "node") for run in runs]),
        _shared([f"batch {run.batch}" for run in runs]),
        _shared([_length(run) for run in runs]),
    ]
    return ", ".join(filter(None, parts))


def describe_model(runs: Sequence[Run]) -> str:
    name = _shared([short_name(str(run.model)) for run in runs])
    if not name:
        return "several models" if runs else ""
    options = [run.config["model"].get("options") or {} for run in runs]
    shape = (
        _shared([shorten(f"{key}={each[key]}", 24) if key in each else "" for each in options])
        for key in _SHAPE_OPTIONS
    )
    size = _shared([counted(run.parameters, "parameter") for run in runs]) or "several sizes"
    return f"{name} ({'; '.join(filter(None, [', '.join(filter(None, shape)), size]))})"


def describe_length(steps: int | None, duration: float | str | None, is_live: bool) -> str:
    """A duration is seconds, or as a suite spells it."""
    parts = [] if duration is None else [duration if isinstance(duration, str) else f"{duration:g} s"]
    parts += [] if steps is None else [counted(steps, "step")]
    return " or ".join(parts) + " (live clock)" * is_live


def _length(run: Run) -> str:
    """With a duration, the planned steps may be only what the schedule aims at."""
    duration = run.config.get("duration")
    ends_at_steps = duration is None or run.config.get("ends_at_steps")
    return describe_length(run.planned_steps if ends_at_steps else None, duration, run.is_live)


def short_name(path: str) -> str:
    return shorten(PurePosixPath(path).name or path, 40)


def _shared(texts: Sequence[str]) -> str:
    return texts[0] if len(set(texts)) == 1 else ""
