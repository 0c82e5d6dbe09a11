"""Decides which runs may share a figure (a workload) and which may share a line (a series)."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, TypeVar

from .records import Run
from .text import counted

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Series:
    """Runs of one workload that differ in nothing but their seed."""

    label: str
    variant: int  # Counts, from 0, the series of this workload that have the same label.
    name: str  # The label, and what tells this variant from the others.
    runs: tuple[Run, ...]

    @property
    def seeds(self) -> list[Run]:
        """The newest finished run of each seed: a repeat is not a further sample."""
        return list({run.seed: run for run in self.runs if run.finished}.values())

    @property
    def unfinished(self) -> list[Run]:
        return [run for run in self.runs if not run.finished]

    def remarks(self) -> list[str]:
        """What a legend must say besides the name, such as ["3 seeds", "1 diverged"]."""
        statuses = Counter(run.status for run in self.unfinished)
        if len(self.runs) == 1:
            return list(statuses)
        seeds = len(self.seeds)
        averaged = [counted(seeds, "seed")] if seeds > 1 or (seeds and statuses) else []
        return averaged + [f"{count} {status}" for status, count in statuses.items()]


@dataclass(frozen=True, eq=False)
class Workload:
    """Runs whose losses can be compared: the same model, data, nodes, batch, steps and validation set."""

    title: str
    runs: tuple[Run, ...]
    series: tuple[Series, ...]
    varied_settings: tuple[str, ...]  # Settings, other than strategy and seed, that the runs do not share.


def group_runs(runs: Iterable[Run]) -> list[Workload]:
    """Workloads, and the series within them, come in the order of their first run."""
    groups = _group(sorted(runs, key=lambda run: run.id), lambda run: _frozen(_workload_settings(run)))
    firsts = [group[0] for group in groups]
    titles = _tell_apart([_title(run) for run in firsts], [_workload_settings(run) for run in firsts])
    return [
        Workload(title, tuple(group), _series(group), tuple(_differing([_conditions(run) for run in group])))
        for title, group in zip(titles, groups, strict=True)
    ]


def _title(run: Run) -> str:
    return (
        f"{run.model} on {PurePosixPath(str(run.data)).name or run.data}, {counted(run.nodes, 'node')}, "
        f"batch {run.batch}, {counted(run.planned_steps, 'step')}"
    )


def _series(runs: Sequence[Run]) -> tuple[Series, ...]:
    groups = _group(runs, lambda run: (run.label, _frozen(_series_settings(run))))
    labels = [group[0].label for group in groups]
    names = _tell_apart(labels, [_series_settings(group[0]) for group in groups])
    return tuple(
        Series(labels[index], labels[:index].count(labels[index]), names[index], tuple(group))
        for index, group in enumerate(groups)
    )


def _defines_workload(setting: str) -> bool:
    section = setting.partition(".")[0]
    # The size of the validation set changes the loss; how often it is measured does not.
    sizes_validation = section.startswith("eval") and not setting.endswith("every")
    return sizes_validation or section in ("model", "data", "nodes", "batch", "steps")


def _workload_settings(run: Run) -> dict[str, str]:
    settings = {name: value for name, value in _flatten(run.config).items() if _defines_workload(name)}
    settings.pop("data.name", None)  # The content identifies the data, wherever the file was.
    return settings | {"data_hash": run.data_hash, "parameters": str(run.parameters)}


def _series_settings(run: Run) -> dict[str, str]:
    settings = {name: value for name, value in _flatten(run.config).items() if not _defines_workload(name)}
    settings.pop("seed", None)
    return settings | {"plugin_hash": run.plugin_hash}


def _conditions(run: Run) -> dict[str, str]:
    return {
        name: value
        for name, value in _series_settings(run).items()
        if name.partition(".")[0] not in ("strategy", "plugin_hash")
    }


def _flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    settings: dict[str, str] = {}
    for name, value in config.items():
        if isinstance(value, dict):
            settings |= _flatten(value, f"{prefix}{name}.")
        else:
            settings[prefix + name] = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return settings


def _frozen(settings: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset(settings.items())


def _group(runs: Iterable[Run], key: Callable[[Run], _Key]) -> list[list[Run]]:
    groups: dict[_Key, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return list(groups.values())


def _differing(settings: Sequence[Mapping[str, str]]) -> list[str]:
    names = sorted({name for each in settings for name in each})
    return [name for name in names if len({each.get(name) for each in settings}) > 1]


def _tell_apart(names: Sequence[str], settings: Sequence[Mapping[str, str]]) -> list[str]:
    """Appends to each name that occurs twice the settings in which its bearers differ."""
    distinct = []
    for name, own in zip(names, settings, strict=True):
        namesakes = [each for other, each in zip(names, settings, strict=True) if other == name]
        details = [_describe(key, own[key]) for key in _differing(namesakes) if key in own]
        distinct.append(f"{name} [{', '.join(details)}]" if details else name)
    return distinct


def _describe(setting: str, value: str) -> str:
    if setting.endswith("_hash"):
        return f"{setting.removesuffix('_hash')} {value[:8]}"
    return f"{setting.removeprefix('strategy.').replace('options.', '')}={value}"
