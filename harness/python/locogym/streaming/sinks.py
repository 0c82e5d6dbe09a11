"""Each tool, through its own library. A constructor raises if it could not take a run's curves."""

import re
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from .rows import Summary


class Sink(Protocol):
    def begin(self, run: Summary) -> None: ...
    def add(self, step: int, values: Mapping[str, float]) -> None: ...
    def close(self, *, has_finished: bool) -> None: ...


class TensorBoard:
    """A folder of event files for each run."""

    def __init__(self, folder: str) -> None:
        from tensorboard.compat.proto import event_pb2, summary_pb2
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._events, self._summaries, self._open = event_pb2, summary_pb2, EventFileWriter
        self._folder = Path(folder).expanduser()
        self._folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self._folder).close()
        self._writer: Any = None

    def begin(self, run: Summary) -> None:
        label, began = re.sub(r"[^\w.,=@+-]", "_", run.label)[:60], re.sub(r"[-:]", "", run.started_at)
        self._writer = self._open(str(self._folder / f"{label}-run-{run.id}-{began}"), flush_secs=2)
        # A resumed run is written again from its start, and this makes TensorBoard drop the former points.
        self._add(0, session_log=self._events.SessionLog(status=self._events.SessionLog.START))

    def add(self, step: int, values: Mapping[str, float]) -> None:
        scalars = [
            self._summaries.Summary.Value(tag=name, simple_value=value) for name, value in values.items()
        ]
        self._add(step, summary=self._summaries.Summary(value=scalars))

    def _add(self, step: int, **content: Any) -> None:
        self._writer.add_event(self._events.Event(wall_time=time.time(), step=step, **content))

    def close(self, *, has_finished: bool) -> None:
        if self._writer is not None:
            self._writer.close()


class WeightsAndBiases:
    """Its own variables, such as WANDB_MODE and WANDB_ENTITY, apply."""

    def __init__(self, project: str) -> None:
        import wandb

        self._run: Any = wandb.init(project=project)

    def begin(self, run: Summary) -> None:
        self._run.name = run.label
        self._run.config.update(run.config | {"locogym_run": run.id})

    def add(self, step: int, values: Mapping[str, float]) -> None:
        self._run.log(dict(values), step=step, commit=True)

    def close(self, *, has_finished: bool) -> None:
        self._run.finish(exit_code=0 if has_finished else 1)


SINKS: dict[str, Callable[[str], Sink]] = {"tensorboard": TensorBoard, "wandb": WeightsAndBiases}
