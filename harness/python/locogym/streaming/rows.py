"""A run's curves as they grow, from the database's views."""

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

_STEPS = """SELECT step, train_loss, learning_rate, wire_bytes FROM steps
            WHERE run_id = :run AND step > :after AND step <= :until"""
_EVALUATIONS = """SELECT step, val_loss, val_accuracy, node0_loss, drift, wire_bytes FROM evaluations
                  WHERE run_id = :run AND step > :after AND step <= :until"""
_CURVES = """SELECT step, name, avg(value) FROM curves
             WHERE run_id = :run AND step > :after AND step <= :until GROUP BY step, name"""


@dataclass
class Summary:
    id: int
    label: str
    started_at: str
    status: str
    config: dict[str, Any]


class RunRows:
    def __init__(self, connection: sqlite3.Connection, run: int) -> None:
        self._connection, self._run = connection, run
        self._taken = -1  # the last step

    def summary(self) -> Summary:
        query = "SELECT id, label, started_at, status, config FROM runs WHERE id = ?"
        run, label, started_at, status, config = self._connection.execute(query, (self._run,)).fetchone()
        return Summary(run, label, started_at, status, json.loads(config))

    def take_news(self, *, has_ended: bool) -> dict[int, dict[str, float]]:
        """Values by step, ascending, and by name. The latest waits, as its evaluation may follow."""
        query = "SELECT coalesce(max(step), 0) FROM steps WHERE run_id = ?"
        (latest,) = self._connection.execute(query, (self._run,)).fetchone()
        span = {"run": self._run, "after": self._taken, "until": latest if has_ended else latest - 1}
        news: dict[int, dict[str, float]] = defaultdict(dict)
        for query in (_STEPS, _EVALUATIONS):
            cursor = self._connection.execute(query, span)
            names = [column[0] for column in cursor.description[1:]]
            for step, *values in cursor:
                news[step] |= {
                    name: value for name, value in zip(names, values, strict=True) if value is not None
                }
        for step, name, value in self._connection.execute(_CURVES, span):
            if value is not None:
                news[step][f"curves/{name}"] = value
        self._taken = max(self._taken, span["until"])
        return dict(sorted(news.items()))
