"""Node.all_gather_fold in Python."""

import pytest
from gym import LIVE, mpirun, small_run
from hosted import stepping

# Its result shows the order of the rows, and its log who folded.
DIGITS = """
import locogym
node, result = locogym.node(), torch.zeros(2, 1, dtype=torch.int64)
def fold(messages, digits):
    print("folded", self.steps)
    digits.copy_(sum(row * 10**place for place, row in enumerate(reversed(messages))))
node.all_gather_fold(torch.tensor([[self.rank + 1], [1]]), result, fold)
node.log("digits", result[0, 0])
node.log("up", sum(node.is_up(each) for each in range(node.num_nodes())))
result.zero_()
"""


def logged(gym, run, name):
    return [
        value
        for (value,) in gym.query("SELECT value FROM curves WHERE run_id = ? AND name = ?", run["id"], name)
    ]


@pytest.mark.parametrize(
    ("settings", "ranks", "folds"),
    [({}, 0, 1), ({}, 2, 2), ({"hosting": "process"}, 0, 4), ({"sandbox": True}, 0, 4)],
)
def test_nodes_that_share_an_interpreter_fold_once_and_others_each_for_itself(gym, settings, ranks, folds):
    arguments = small_run(strategy=stepping(gym, DIGITS), nodes=4, steps=3, **settings)
    run = gym.json(*arguments, launcher=mpirun(ranks) if ranks else ())
    assert logged(gym, run, "digits") == [1234] * 12
    assert run["wire_bytes"] == 3 * 4 * 3 * 16
    # The first two are made more often, as a check.
    assert gym.query("SELECT count(*) FROM logs WHERE text = 'folded 2'") == [(folds,)]


def test_a_fold_has_the_rows_of_those_who_are_up(gym):
    (gym.folder / "fleet.json").write_text(
        '{"bandwidth": "1Gbit", "step": "1s", "events": [{"at": "1.5s", "node": 1, "do": "fail"}]}'
    )
    run = gym.run(strategy=stepping(gym, DIGITS), nodes=4, steps=2, **LIVE | {"network": "fleet.json"})
    assert sorted(logged(gym, run, "digits")) == [134] * 3 + [1234] * 4
    assert sorted(logged(gym, run, "up")) == [3] * 3 + [4] * 4


@pytest.mark.parametrize(
    ("fold", "words"),
    [
        ("result.fill_(self.rank)", "another result on another member"),
        ("result.fill_(self.rank * (self.steps >= 3))", "another result on another member"),
        ("messages.sum(0)", "the fold returned a new tensor"),
        ("dist.all_reduce(result)", "must not communicate"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_wrong_fold_fails_the_run(gym, fold, words):
    body = f"""
    import locogym
    locogym.node().all_gather_fold(torch.ones(2), torch.zeros(2), lambda messages, result: {fold})
    """
    assert words in gym.run(strategy=stepping(gym, body), nodes=3, status=1)["message"]
