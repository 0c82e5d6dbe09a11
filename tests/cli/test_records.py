"""Reading the database back."""

import csv
import io
import json

import pytest

HOSTILE = '=cmd("x"), \'; DROP TABLE run_rows; --\n\033[2J'


def test_export_keeps_text_as_text_and_numbers_exact(gym):
    first, _ = gym.run(label=HOSTILE), gym.run(steps=2)
    rows = list(csv.DictReader(io.StringIO(gym("export").stdout)))
    assert (
        rows[0]["label"] == "'" + HOSTILE.replace("\033", "\\x1b")
        and float(rows[0]["val_loss"]) == first["val_loss"]
    )
    assert json.loads(gym("export", 1, "--format", "json").stdout) == [first]
    assert [(row["run_id"], row["step"]) for row in gym.json("export", 2, "--view", "steps")] == [
        (2, 1),
        (2, 2),
    ]
    assert gym("export", "--view", "curves").stdout.splitlines() == ["run_id,name,node,step,value"]
    assert "\033" not in gym("runs").stdout and len(gym("runs").stdout.splitlines()) == 3
    assert "has no run 9" in gym.refusal("export", 9)


def test_odd_labels_stay_text_and_readable(gym):
    labels = ["模型", "a" * 400 + "b" * 400, "bad \udcff\udced\udca0\udc80 \u202e", "plain"]
    for label in labels:
        gym.run(label=label)
    exported = list(csv.DictReader(io.StringIO(gym("export").stdout)))  # which decodes strictly
    assert [row["label"] for row in exported[:2]] == labels[:2]
    assert exported[2]["label"].startswith("bad ") and "\u202e" not in exported[2]["label"]
    heading, wide, long, _, plain = gym("runs").stdout.splitlines()
    assert len(heading) < 200 and "aaa…bbb" in long
    assert (
        wide.index("finished") + 2 == long.index("finished") == plain.index("finished")
    )  # two columns a character


def test_export_prices_evaluations(gym):
    gym.run(eval_every=2)
    gym.run(eval_every=3, strategy="fedavg:H=3")
    network = ["--view", "evaluations", "--network", "link:bandwidth=21072B/s,step=2s"]  # 1 s an all-reduce
    rows = list(csv.DictReader(io.StringIO(gym("export", *network).stdout)))
    assert [float(row["sim_seconds"]) for row in rows] == pytest.approx([0, 6, 12, 18, 0, 7, 14])
    plain = gym.json("export", 2, "--view", "evaluations")
    assert gym.json("export", 2, *network) == [
        row | {"sim_seconds": pytest.approx(seconds)} for row, seconds in zip(plain, (0, 7, 14), strict=True)
    ]
    assert "add --view evaluations" in gym.refusal("export", "--network", "wan")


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
