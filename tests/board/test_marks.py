"""A board's marks, speed-ups and divisions. The runs are real, but their losses are made up."""

import csv
import hashlib
import io
import shutil

import pytest
from gym import Gym, need_sandbox
from suites import by_name, change, count_runs, set_losses, write_suite

BASELINES = {
    "alone": "local",
    "alone-muon": "local:optimizer=muon",
    "dense": "allreduce",
    "dense-muon": "allreduce:optimizer=muon-spectral",
    "rounds": "muloco:H=6",
    "low-rank": "dion",
}
WORKLOADS = [{"target_loss": 2}]


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    gym = Gym(tmp_path_factory.mktemp("marks"))
    gym("evaluate", *write_suite(gym, BASELINES, WORKLOADS))
    set_losses(gym, "alone", [5, 4, 3, 2])  # at step 6, so 6 s
    set_losses(gym, "alone-muon", [5, 4, 3, 1])  # 5 s
    set_losses(gym, "dense", [5, 4, 2, 1])  # at step 4: 8 s, or 4 s on a free network
    set_losses(gym, "dense-muon", [5, 1, 1, 1])  # at step 1.5: 3 s, or 1.5 s
    set_losses(gym, "rounds", [5, 2, 1, 1])  # 2 s
    return gym.folder


@pytest.fixture
def board(evaluated, tmp_path):
    return Gym(shutil.copytree(evaluated, tmp_path / "board"))


def mean_of(estimate):
    return estimate and pytest.approx(estimate["mean"])


def marks_of(result):
    return [mark and (mark["name"], mean_of(mark["seconds_to_target"])) for mark in result["marks"].values()]


def speedups_of(result):
    return [(each["name"], mean_of(each["speedup"])) for each in result["entries"]]


def test_the_marks_frame_the_board_and_start_no_runs(board):
    result = board.json("leaderboard")
    assert marks_of(result) == [("alone-muon", 5), ("dense-muon", 1.5)]
    assert mean_of(result["marks"]["free_allreduce"]["speedup"]) == 5 / 1.5
    assert speedups_of(result) == [
        ("rounds", 2.5),
        ("dense-muon", 5 / 3),
        ("alone-muon", 1),
        ("alone", 5 / 6),
        ("dense", 5 / 8),
        ("low-rank", None),
    ]
    assert count_runs(board) == 18
    assert marks_of(board.json("leaderboard", "rounds", "--network", "wan")) == marks_of(result)
    text = board("leaderboard").stdout
    assert "Best silent entry: alone-muon, 5.00 s" in text and "2.50×" in text
    rows = list(csv.DictReader(io.StringIO(board("leaderboard", "--format", "csv").stdout)))
    assert (rows[0]["optimizer"], float(rows[0]["speedup"])) == ("muon", pytest.approx(2.5))


def test_a_division_is_a_board_of_its_own(board):
    optimizers = {name: each["optimizer"] for name, each in by_name(board.json("leaderboard")).items()}
    assert optimizers == dict(zip(BASELINES, ["adamw", "muon", "adamw", "muon", "muon", "dion"], strict=True))
    result = board.json("leaderboard", "--division", "adamw")
    assert marks_of(result) == [("alone", 6), ("dense", 4)]
    assert speedups_of(result) == [("alone", 1), ("dense", 0.75)]
    assert [each["rank"] for each in result["entries"]] == [1, 2]
    assert marks_of(board.json("leaderboard", "--division", "dion")) == [None, None]
    assert "Did you mean 'muon'?" in board.refusal("leaderboard", "--division", "muno")
    assert "no results in the division" in board.refusal("leaderboard", "rounds", "--division", "adamw")

    board("report", "--suite", "tiny", "--division", "adamw")
    page = (board.folder / "locogym-report/index.html").read_text()
    assert "The best silent entry: alone, 6" in page and "dense-muon" not in page


def test_a_silent_mark_that_missed_gives_no_speedup(board):
    for name in ("alone", "alone-muon"):
        set_losses(board, name, [5, 4, 3, 3])
    result = board.json("leaderboard")
    assert result["marks"]["silent"]["status"] == "missed"
    assert not any(each["speedup"] for each in result["entries"])


def test_a_submission_moves_no_mark(board):
    need_sandbox()
    source = b'{"optimizer": {"name": "sgd"}, "modules": [{"name": "fedavg", "H": 100}]}'
    change(
        board,
        "INSERT INTO submission_rows (name, version, language, source, sha256) "
        "VALUES ('mine', 1, 'json', ?, ?)",
        *(source, hashlib.sha256(source).hexdigest()),
    )
    board("evaluate", "mine", "--suite", "tiny")
    set_losses(board, "mine", [5, 1, 1, 1])
    result = board.json("leaderboard")
    assert marks_of(result)[0] == ("alone-muon", 5)
    assert speedups_of(result)[0] == ("mine", 5 / 1.5) and result["entries"][0]["optimizer"] == "sgd"


def test_evaluating_one_entry_shows_its_place_among_those_evaluated(gym):
    suite = write_suite(gym, BASELINES, WORKLOADS)
    gym("evaluate", "dense", *suite)
    set_losses(gym, "dense", [5, 4, 2, 1])
    text = gym("evaluate", "rounds", *suite).stdout
    assert "rounds takes place 2 of the 2 evaluated" in text
    assert "not evaluated" not in text and "low-rank" not in text
    assert "Best silent entry: no such baseline has results" in text
