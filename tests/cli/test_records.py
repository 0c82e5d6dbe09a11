"""Reading the database back, and keeping it safe."""

import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest
from gym import small_run

HOSTILE = '=cmd("x"), \'; DROP TABLE run_rows; --\n\033[2J'


def test_export_keeps_text_as_text_and_numbers_exact(gym):
    first, _ = gym.run(label=HOSTILE), gym.run(steps=2)
    rows = list(csv.DictReader(io.StringIO(gym("export").stdout)))
    assert rows[0]["label"] == "'" + HOSTILE and float(rows[0]["val_loss"]) == first["val_loss"]
    assert json.loads(gym("export", 1, "--format", "json").stdout) == [first]
    assert [(row["run_id"], row["step"]) for row in gym.json("export", 2, "--view", "steps")] == [
        (2, 1),
        (2, 2),
    ]
    assert gym("export", "--view", "curves").stdout.splitlines() == ["run_id,name,node,step,value"]
    assert "\033" not in gym("runs").stdout and len(gym("runs").stdout.splitlines()) == 3
    assert "has no run 9" in gym.refusal("export", 9)


def test_the_database_is_the_flag_then_the_variable_then_the_default(gym):
    assert gym.json("runs") == []
    gym.environment["LOCOGYM_DB"] = "from variable.db"
    gym.run()
    gym.run(db=":memory:")
    assert {path.name for path in gym.folder.iterdir()} == {"from variable.db", ":memory:"}


def test_list_gives_options_and_defaults(gym):
    strategy = gym.json("list", "diloco")[0]
    defaults = {option["name"]: option["default"] for option in strategy["options"]}
    assert (defaults["H"], defaults["outer_optimizer.lr"], defaults["max_norm"]) == (100, 0.7, None)
    assert "H=100" in gym("list").stdout and "local steps a round" in gym("list", "diloco").stdout


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("CREATE TABLE theirs (x)", "another program's database"),
        (
            "PRAGMA application_id = 0x4C4F434F; PRAGMA user_version = 99; CREATE TABLE t (x)",
            "format version 99",
        ),
        (None, "not a database"),
    ],
)
def test_a_database_that_is_not_ours_is_left_alone(gym, setup, message):
    if setup:
        with closing(sqlite3.connect(gym.database)) as connection:
            connection.executescript(setup)
    else:
        gym.database.write_text("my notes\n" * 100)
    before = gym.database.read_bytes()
    assert message in gym.refusal(*small_run()) and message in gym.refusal("runs")
    assert gym.database.read_bytes() == before


def test_eight_runs_can_create_and_write_one_database_at_once(gym):
    processes = [gym.start(*small_run(seed=seed, steps=40, eval_every=1)) for seed in range(8)]
    for process in processes:
        assert process.wait() == 0, process.communicate()[1]
    assert gym.query("SELECT count(*), count(DISTINCT seed) FROM runs WHERE status = 'finished'") == [(8, 8)]
    assert gym.query("SELECT count(*) FROM steps") == [(320,)]


def test_a_closed_standard_output_loses_nothing(gym):
    result = gym(*small_run(), launcher=["sh", "-c", '"$@" >&-', "sh"], status=1)
    assert "standard output cannot be written" in result.stderr
    assert gym.json("show", 1)["status"] == "finished"
