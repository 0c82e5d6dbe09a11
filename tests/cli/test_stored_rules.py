"""What locogym 1.0 stored keeps the rules that it was made with.

The fixture holds pairs of runs of that release: one unbroken, and its twin killed after a checkpoint. After
them come the trials of suite.json.
"""

import json
import shutil

import pytest
from gym import ROOT

PAIRS = ["des-loc", "dgc", "dion", "muloco", "sparseloco", "stack", "a PyTorch file", "merged splits"]


@pytest.fixture
def stored(gym):
    shutil.copytree(ROOT / "tests/fixtures/format-1-rules", gym.folder, dirs_exist_ok=True)
    return gym


def assert_alike(run, unbroken):
    assert run["wire_bytes"] == unbroken["wire_bytes"]
    assert run["val_loss"] == pytest.approx(unbroken["val_loss"], abs=1e-4)  # the CPU may be of another kind


@pytest.mark.parametrize("pair", range(len(PAIRS)), ids=PAIRS)
def test_a_checkpoint_resumes_by_its_own_rule(stored, pair):
    assert_alike(stored.json("resume", 2 * pair + 2), stored.json("show", 2 * pair + 1))


@pytest.mark.parametrize("pair", range(5), ids=PAIRS[:5])
def test_a_runs_config_repeats_it_and_its_strategy_as_typed_does_not(stored, pair):
    unbroken = stored.json("show", 2 * pair + 1)
    (stored.folder / "config.json").write_text(json.dumps(unbroken["config"]))
    assert_alike(stored.json("run", "--config", "config.json"), unbroken)
    corrected = stored.json("run", "--config", "config.json", "--strategy", unbroken["label"])
    assert corrected["val_loss"] != pytest.approx(unbroken["val_loss"], abs=1e-3)


def test_a_board_says_which_entries_have_a_former_rule_and_evaluate_runs_only_those_again(stored):
    said = stored("leaderboard").stderr
    assert "'dgc' was run with former defaults" in said and "'local'" not in said
    runs = len(stored.json("runs"))
    stored("evaluate", "--suite", "suite.json")
    assert [run["strategy"] for run in stored.json("runs")[runs:]] == ["dgc"] * 3
    assert stored("leaderboard").stderr == ""
