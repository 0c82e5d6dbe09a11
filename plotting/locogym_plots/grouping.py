"""Decides which runs may share a figure (a workload) and which may share a line (a series)."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .description import describe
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

    def target_remarks(self) -> list[str]:
        """What it must add where a target is drawn: who missed it, and whose loss the line shows."""
        timings = [run.timing for run in self.seeds if run.timing]
        misses = sum(timing.seconds_to_target is None for timing in timings)
        return in_some("missed", misses, len(timings)) + self.replica_remarks()

    def replica_remarks(self) -> list[str]:
        """Nothing where the replicas never differ, as then node 0's loss is the mean's."""
        drawn = [*self.seeds, *self.unfinished]
        by_node0 = [run.evaluations for run in drawn if run.timing and run.timing.is_node0_scored]
        if all(np.allclose(each.node0_loss, each.val_loss, 1e-6, 0, equal_nan=True) for each in by_node0):
            return []
        return in_some("node 0's loss", len(by_node0), len(drawn))


def in_some(remark: str, count: int, total: int) -> list[str]:
    """A remark that is true of `count` runs out of `total`, or none."""
    return [remark if count == total else f"{remark} in {count} of {total}"] if count else []


@dataclass(frozen=True, eq=False)
class Workload:
    """Runs whose losses can be compared: the same model, data, nodes, batch, steps and validation set.

    Live runs also share their duration and their network, which decide how much they train.
    """

    title: str
    runs: tuple[Run, ...]
    series: tuple[Series, ...]
    varied_settings: tuple[str, ...]  # Settings, other than strategy and seed, that the runs do not share.
    target: float | None = None  # The loss to reach.
    undrawn: tuple[tuple[str, Run], ...] = ()  # Further runs, for the table only, with their series' names.


def group_runs(runs: Iterable[Run], target: float | None = None) -> list[Workload]:
    """Workloads, and the series within them, come in the order of their first run."""
    settings = {run: _Settings.of(run) for run in sorted(runs, key=lambda run: run.id)}
    groups = _group(settings, lambda run: _frozen(settings[run].workload))
    titles = _tell_apart([describe(group[:1]) for group in groups], list(map(_network, groups)))
    titles = _tell_apart(titles, [settings[group[0]].workload for group in groups])
    return [
        Workload(
            title,
            tuple(group),
            _series(group, settings),
            _conditions(group, settings),
            target if _can_be_scored(group) else None,
        )
        for title, group in zip(titles, groups, strict=True)
    ]


def _network(runs: Sequence[Run]) -> dict[str, str]:
    """That of live runs, as a setting. Its name says more than the hash of its topology."""
    return next(({"network": run.live.network} for run in runs if run.live), {})


def _can_be_scored(runs: Sequence[Run]) -> bool:
    """The program times no live run on a network other than its own, and so cannot say that it missed."""
    return any(run.timing or not run.is_live for run in runs)


@dataclass(frozen=True)
class _Settings:
    """A run's settings but for its seed, split into those that define a workload and a series in it."""

    workload: dict[str, str]
    series: dict[str, str]

    @staticmethod
    def of(run: Run) -> "_Settings":
        workload = {"data_hash": run.data_hash, "parameters": str(run.parameters)}
        # A built-in's hash changes with every build, and its revision only with its results.
        revision = run.environment.get("code", {}).get("strategy", {}).get("revision")
        series = {"plugin_hash": run.plugin_hash if revision is None else f"rev. {revision}"}
        config = dict(run.config)
        if topology := config.pop("topology", None):
            text = json.dumps(topology, sort_keys=True)
            workload["topology_hash"] = hashlib.sha256(text.encode()).hexdigest()
        for name, value in _flatten(config).items():
            # The content identifies the data, wherever the file was.
            if name not in ("seed", "data.name"):
                (workload if _defines_workload(name) else series)[name] = value
        return _Settings(workload, series)


def _series(runs: Sequence[Run], settings: Mapping[Run, _Settings]) -> tuple[Series, ...]:
    groups = _group(runs, lambda run: (run.label, _frozen(settings[run].series)))
    labels = [group[0].label for group in groups]
    names = _tell_apart(labels, [settings[group[0]].series for group in groups])
    variants: Counter[str] = Counter()
    series = []
    for label, name, group in zip(labels, names, groups, strict=True):
        series.append(Series(label, variants[label], name, tuple(group)))
        variants[label] += 1
    return tuple(series)


def _defines_workload(setting: str) -> bool:
    section = setting.partition(".")[0]
    # The size of the validation set changes the loss; how often it is measured does not.
    sizes_validation = section.startswith("eval") and not setting.endswith("every")
    sets_length = section in ("steps", "clock", "duration", "ends_at_steps")
    return sizes_validation or sets_length or section in ("model", "data", "nodes", "batch")


def _conditions(runs: Sequence[Run], settings: Mapping[Run, _Settings]) -> tuple[str, ...]:
    differing = _differing([settings[run].series for run in runs])
    return tuple(name for name in differing if name.partition(".")[0] not in ("strategy", "plugin_hash"))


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
    namesakes: dict[str, list[Mapping[str, str]]] = {}
    for name, own in zip(names, settings, strict=True):
        namesakes.setdefault(name, []).append(own)
    differing = {name: _differing(each) for name, each in namesakes.items()}
    distinct = []
    for name, own in zip(names, settings, strict=True):
        details = [_describe(key, own[key]) for key in differing[name] if key in own]
        distinct.append(f"{name} [{', '.join(details)}]" if details else name)
    return distinct


def _describe(setting: str, value: str) -> str:
    if setting.endswith("_hash"):
        return f"{setting.removesuffix('_hash')} {value[:8]}"
    return f"{setting.removeprefix('strategy.').replace('options.', '')}={value}"
