import os
import sqlite3

import numpy as np
import pytest
from locogym_plots import InputError, load_runs


def test_a_run_comes_back_with_its_history(database):
    database.add_run("diloco:H=10", seed=2**64 - 1, bytes_per_step=2**55 + 1, curves=["norm", "density"])
    (run,) = load_runs(database.path)
    assert (run.label, run.strategy, run.nodes, run.seed) == ("diloco:H=10", "diloco", 4, 2**64 - 1)
    assert run.environment == {"cores": 2}
    assert run.training.step.tolist() == list(range(1, 101))
    assert run.evaluations.step.tolist() == list(range(0, 101, 10))
    assert run.wire_bytes == int(run.training.wire_bytes[-1]) == 100 * (2**55 + 1)
    assert run.val_loss == run.evaluations.val_loss[-1]
    assert list(run.curves) == ["density", "norm"]
    norm = run.curves["norm"]
    assert norm.value[(norm.node == 1) & (norm.step == 5)].tolist() == [3.0]


def test_null_is_nan_in_arrays_and_none_elsewhere(database):
    database.add_run(status="diverged", done=50)
    (run,) = load_runs(database.path)
    assert run.val_loss is None
    assert np.isnan(run.training.train_loss[-1])
    assert np.isnan(run.evaluations.val_accuracy).all()


def test_ids_select_runs_oldest_first(database):
    for label in "abc":
        database.add_run(label)
    assert [run.label for run in load_runs(database.path, [3, 1, 3])] == ["a", "c"]
    with pytest.raises(InputError, match="has no run 7, 9; `locogym runs`"):
        load_runs(database.path, [1, 9, 7])


def test_text_that_is_not_utf8_is_spelled_out(database):
    database.add_run(curves=["x"])
    database.execute("UPDATE run_rows SET label = CAST(x'61ff' AS TEXT)")
    database.execute("UPDATE curve_rows SET name = CAST(x'62fe' AS TEXT)")
    (run,) = load_runs(database.path)
    assert run.label == r"a\xff"
    assert len(run.curves[r"b\xfe"].value) == 200


def test_reads_only_views_and_sees_one_snapshot_of_a_database_being_written(database, monkeypatch):
    database.add_run(status="running", done=20)
    statements = []

    def write_meanwhile(statement):
        statements.append(statement)
        if "FROM steps" in statement:
            database.execute("INSERT INTO step_rows VALUES (1, 21, 2.0, 0.1, 21000, 1.05)")

    def traced(*arguments, connect=sqlite3.connect, **keywords):
        connection = connect(*arguments, **keywords)
        connection.set_trace_callback(write_meanwhile)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    (run,) = load_runs(database.path)
    assert database.connection.execute("SELECT count(*) FROM steps").fetchone() == (21,)
    assert len(run.training.step) == run.steps == 20
    assert not any("_rows" in statement for statement in statements)


def test_a_database_in_a_read_only_folder_needs_no_side_files(database, monkeypatch):
    database.add_run()
    database.connection.close()
    before = database.path.read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permission bits would not stop root.
    assert len(load_runs(database.path)) == 1
    assert list(database.path.parent.iterdir()) == [database.path]
    assert database.path.read_bytes() == before


def test_a_damaged_database_is_refused(database):
    database.add_run()
    database.connection.close()
    os.truncate(database.path, 8192)
    with pytest.raises(InputError, match=r"cannot read database .* damaged"):
        load_runs(database.path)
