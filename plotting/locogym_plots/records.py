"""What the database's views hold, as plain data. In arrays a missing value is NaN; elsewhere it is None."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# What a node of a live run can be doing. One that is returning waits for, or receives, a peer's state.
STATES = ("computing", "waiting", "down", "returning")


@dataclass(frozen=True, eq=False)
class Steps:
    """One entry for each completed step, from 1. Bytes and seconds are cumulative."""

    step: Integers
    wire_bytes: Integers
    wall_seconds: Floats
    train_loss: Floats
    learning_rate: Floats


@dataclass(frozen=True, eq=False)
class Evaluations:
    """One entry for each evaluation, in order. Step 0 is the untrained model.

    `val_*` score the mean of the replicas and `node0_*` node 0's own model. `drift` is the RMS distance
    of the replicas from their mean. `wire_bytes` and `wall_seconds` are cumulative; `merge_bytes` is what
    forming the mean would cost at that step. Accuracy is NaN for text.
    """

    step: Integers
    wire_bytes: Integers
    merge_bytes: Integers
    wall_seconds: Floats
    val_loss: Floats
    val_accuracy: Floats
    node0_loss: Floats
    node0_accuracy: Floats
    drift: Floats


@dataclass(frozen=True, eq=False)
class LiveEvaluations(Evaluations):
    """Those of a live run, which fall at simulated times. `step` is the furthest node's, and can repeat."""

    sim_seconds: Floats
    merge_seconds: Floats
    nodes_up: Integers


@dataclass(frozen=True, eq=False)
class Spans:
    """What each node did when, ordered by node and then by time. `state` is an index in STATES.

    A node's spans tile the run. Neighbours can have the same state.
    """

    node: Integers
    state: Integers
    start_seconds: Floats
    end_seconds: Floats


@dataclass(frozen=True, eq=False)
class Live:
    """A row of the `live_runs` view. Compute, waiting and downtime (with returning) are means over nodes."""

    network: str
    sim_seconds: float
    sim_compute_seconds: float
    sim_waiting_seconds: float
    sim_down_seconds: float
    goodput: float
    steps_by_node: list[int] = field(repr=False)
    # A run can have millions of spans, so they stay in the database until this is called.
    read_spans: Callable[[], Spans] = field(repr=False)


@dataclass(frozen=True, eq=False)
class Curve:
    """The values that a run stored under one name, ordered by node and then by step."""

    node: Integers
    step: Integers
    value: Floats


@dataclass(frozen=True, eq=False)
class Timing:
    """A run's simulated seconds on one network: at each evaluation, and as a node's mean over the run.

    If `is_node0_scored`, node 0's loss gave the time to target, and otherwise the mean replica's. With
    `merge_seconds` added to `seconds`, that loss crosses the target at `seconds_to_target`.
    """

    network: str
    step: Integers
    seconds: Floats
    compute_seconds: float
    waiting_seconds: float
    is_node0_scored: bool = False
    merge_seconds: float = 0.0
    seconds_to_target: float | None = None
    down_seconds: float = 0.0


@dataclass(frozen=True, eq=False)
class Run:
    """A row of the `runs` view, with its history.

    `label` is the strategy as it was typed and `strategy` its bare name. The final figures (`val_loss`,
    `val_accuracy`, `node0_loss`, `drift`, `merge_bytes`) are None unless `status` is "finished".
    `val_loss_by_domain` has, for text with domains, each one's validation loss at each evaluation, by the
    domain's name. Those rows of the view `curves` are not in `curves`.
    """

    id: int
    label: str
    status: str
    message: str | None
    strategy: str
    model: str
    data: str
    nodes: int
    batch: int
    seed: int
    planned_steps: int
    steps: int
    parameters: int
    val_loss: float | None
    val_accuracy: float | None
    node0_loss: float | None
    drift: float | None
    wire_bytes: int
    merge_bytes: int | None
    wall_seconds: float
    step_ms: float | None
    weights_hash: str | None = field(repr=False)
    data_hash: str = field(repr=False)
    plugin_hash: str = field(repr=False)
    started_at: str
    ended_at: str | None
    config: dict[str, Any] = field(repr=False)
    environment: dict[str, Any] = field(repr=False)
    training: Steps = field(repr=False)
    evaluations: Evaluations = field(repr=False)
    curves: dict[str, Curve] = field(repr=False)
    val_loss_by_domain: dict[str, Curve] = field(default_factory=dict, repr=False)
    timing: Timing | None = field(default=None, repr=False)  # Not stored: the program computes it.
    live: Live | None = field(default=None, repr=False)

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    @property
    def is_live(self) -> bool:
        """If so, its evaluations are LiveEvaluations. It lacks `live` if it never started its clock."""
        return self.config.get("clock") == "live"

    @property
    def simulated(self) -> Timing | None:
        """Its `timing`, or else a live run's own times, which are scored against no target."""
        if self.timing or not (self.live and isinstance(self.evaluations, LiveEvaluations)):
            return self.timing
        return Timing(
            self.live.network,
            self.evaluations.step,
            self.evaluations.sim_seconds,
            self.live.sim_compute_seconds,
            self.live.sim_waiting_seconds,
            down_seconds=self.live.sim_down_seconds,
        )
