"""A change of code is planted as a change to a strategy's file, which the baseline only names."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from gym import ROOT, SMALL_MODEL, Gym, probe

REGRESS = ["regress", "--baseline", "base.json"]
BASELINE = {
    "settings": {
        "model": SMALL_MODEL,
        "nodes": 2,
        "steps": 12,
        "batch": 2,
        "eval_every": 0,
        "eval_samples": 8,
    },
    "seeds": [1, 2, 3],
    "speed_margin": 100,  # wide, so that a busy machine cannot fail a test
    "strategies": {"<mine>": "mine.json"},
}


def write_strategy(gym, lr=0.01, period=3):
    stack = {"optimizer": {"lr": lr}, "modules": [{"name": "fedavg", "H": period}]}
    (gym.folder / "mine.json").write_text(json.dumps(stack))


def edit_baseline(gym, edit):
    baseline = json.loads((gym.folder / "base.json").read_text())
    edit(baseline)
    (gym.folder / "base.json").write_text(json.dumps(baseline))


def failures(gym):
    cases = ElementTree.parse(gym.folder / "locogym-regress/junit.xml").iter("testcase")
    return [(case.get("classname"), case.get("name")) for case in cases if case.find("failure") is not None]


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    gym = Gym(tmp_path_factory.mktemp("regress"))
    (gym.folder / "base.json").write_text(json.dumps(BASELINE))
    write_strategy(gym)
    assert "record one with --accept" in gym(*REGRESS, status=1).stderr
    gym(*REGRESS, "--accept")
    return gym.folder


@pytest.fixture
def night(accepted, tmp_path):
    return Gym(shutil.copytree(accepted, tmp_path / "night"))


def test_unchanged_code_passes_and_adds_to_the_history(night):
    result = night.json(*REGRESS)
    assert result["passed"] and [each["check"] for each in result["checks"]] == ["bytes", "loss", "speed"]
    assert failures(night) == []
    assert night.query("SELECT night, verdict FROM regressions") == [(1, "accepted"), (2, "passed")]
    assert (night.folder / "locogym-regress/history-loss.png").exists()


@pytest.mark.parametrize(
    ("planted", "checks"), [({"lr": 0.005}, ["loss"]), ({"period": 4}, ["bytes", "loss"])]
)
def test_a_planted_regression_is_named(night, planted, checks):
    write_strategy(night, **planted)
    assert f"<mine> {checks[0]}: " in night(*REGRESS, status=1).stderr
    assert failures(night) == [("<mine>", check) for check in checks]


def test_one_seeds_loss_moving_by_a_hundredth_is_named(night):
    def plant(baseline):
        baseline["accepted"]["<mine>"]["val_loss"][1] *= 1.01

    edit_baseline(night, plant)
    assert "<mine> loss: seed 2: " in night(*REGRESS, status=1).stderr
    night.environment["LOCOGYM_CPU"] = "portable"
    night(*REGRESS, status=1)
    assert failures(night) == [("<mine>", "loss")]


def test_other_kernels_pass_though_a_method_magnifies_their_rounding(gym):
    settings = BASELINE["settings"] | {"steps": 150, "nodes": 3}
    baseline = BASELINE | {"settings": settings, "strategies": {"votes": "signsgd:lr=0.03"}}
    (gym.folder / "base.json").write_text(json.dumps(baseline))
    gym.environment["LOCOGYM_CPU"] = "portable"
    gym(*REGRESS, "--accept")
    gym.environment["LOCOGYM_CPU"] = ""
    assert gym.json(*REGRESS)["passed"]


def test_a_slowdown_is_timed_twice_and_then_named(night):
    assert night(*REGRESS).stderr.count("<mine>, seed ") == 3
    edit_baseline(night, lambda baseline: baseline["accepted"]["<mine>"].update(cost=1e-3))
    assert night(*REGRESS, status=1).stderr.count("<mine>, seed ") == 6
    assert failures(night) == [("<mine>", "speed")]


def test_a_crash_fails_and_is_never_accepted(night):
    edit_baseline(night, lambda baseline: baseline["strategies"].update({"<mine>": probe("crashes")}))
    before = (night.folder / "base.json").read_text()
    assert "signal 11" in night(*REGRESS, "--accept", status=1).stdout
    assert (night.folder / "base.json").read_text() == before


def test_the_shipped_baseline_has_accepted_figures_for_every_strategy():
    baseline = json.loads((ROOT / "results/baselines/nightly.json").read_text())
    assert baseline["accepted"].keys() == baseline["strategies"].keys()
