"""Reading the database back."""

import csv
import io
import json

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
