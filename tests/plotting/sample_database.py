"""Builds results databases from the real schema, and fills them with made-up runs."""

import json
import re
import sqlite3
from pathlib import Path

import numpy as np

SCHEMA = Path(__file__).parents[2] / "results/store/schema.cpp"


class SampleDatabase:
    def __init__(self, path, version=None):
        self.path = path
        self.connection = sqlite3.connect(path)
        migrations = re.findall(r'R"sql\((.*?)\)sql"', SCHEMA.read_text(), re.DOTALL)[:version]
        self.connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA application_id = 0x4C4F434F;"
            f"PRAGMA user_version = {len(migrations)}; BEGIN; {''.join(migrations)} COMMIT;"
        )

    def execute(self, statement, *values):
        with self.connection:
            self.connection.execute(statement, values)

    def add_run(
        self,
        label="allreduce",
        *,
        status="finished",
        message=None,
        done=None,
        loss=2.4,
        bytes_per_step=1000,
        drift=0.0,
        accuracy=False,
        curves=(),
        data_hash="d" * 64,
        plugin_hash="a" * 64,
        **settings,
    ):
        """Records `done` steps of a run whose loss falls towards `loss`, and returns its id.

        `settings` replace entries of the configuration. A diverged run explodes and ends in NULL.
        """
        config = {
            "strategy": {"name": label.partition(":")[0], "options": {}},
            "model": {"name": "gpt-tiny", "options": {}},
            "data": {"name": "texts/input.txt", "options": {}},
            "nodes": 4,
            "batch": 8,
            "seed": 0,
            "steps": 100,
            "eval_every": 10,
        } | settings
        planned, every = config["steps"], config["eval_every"]
        done = planned if done is None else done
        losses = loss + (5.5 - loss) / (1 + 60 * np.arange(done + 1) / planned)
        if status == "diverged":
            losses[-6:] = [4, 30, 1e4, 1e30, np.inf, np.nan]
        noise = np.random.default_rng(config["seed"]).normal(0, 0.03, done + 1)
        evaluated = set(range(0, done + 1, every)) if every and done else set()
        if status == "finished":
            evaluated.add(done)

        with self.connection:
            run = self.connection.execute(
                "INSERT INTO run_rows (label, status, message, config, environment, owner, parameters,"
                " data_hash, plugin_hash, steps, wall_seconds, step_ms)"
                " VALUES (?, ?, ?, ?, '{\"cores\": 2}', 'test', 120576, ?, ?, ?, ?, 50)",
                [label, status, message, json.dumps(config), data_hash, plugin_hash, done, done * 0.05],
            ).lastrowid
            train = (losses + noise).tolist()
            self.insert(
                "step_rows",
                [(run, at, train[at], 1e-3, at * bytes_per_step, at * 0.05) for at in range(1, done + 1)],
            )
            for at in evaluated:
                score = 1 - losses[at] / 6 if accuracy else None
                quality = (losses[at], score, losses[at] + drift, score, drift * (at / planned) ** 0.5)
                self.insert("evaluation_rows", [(run, at, *quality, 64, at * bytes_per_step, at * 0.05)])
            self.insert("traffic_rows", [(run, 0, "all_reduce", done, done * bytes_per_step)])
            for name in curves:
                rows = [(run, name, node, at, node + 10 / at) for node in (0, 1) for at in range(1, done + 1)]
                self.insert("curve_rows", rows)
        return run

    def add_domain_losses(self, run, losses, step=100, node=-1):
        rows = [(run, f"val_loss_by_domain/{name}", node, step, loss) for name, loss in losses.items()]
        with self.connection:
            self.insert("curve_rows", rows)

    def insert(self, table, rows):
        if rows:
            self.connection.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)
