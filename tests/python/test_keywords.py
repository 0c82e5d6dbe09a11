"""A Python file's keyword arguments are options."""

import random
from typing import Annotated

import pytest
from gym import small_run
from locogym import Range
from locogym.keywords import arguments_from, keywords_of
from suites import count_runs, study

SOURCE = """
from __future__ import annotations
from typing import Annotated, Literal
import torch
from locogym import Range, SearchRange

class Mine:
    def __init__(
        self,
        H: Annotated[int, Range.at_least(1), SearchRange.logarithmic(2, 100), "steps a round"] = 10,
        lr: Annotated[float, Range.above(0), SearchRange.among([0.1, 0.2])] = 1,
        betas=(0.9, 0.99),
        nesterov=False,
        max_norm: float | None = None,
        rank: int | None = 4,
        optimizer: Literal["sgd", "adamw"] = "sgd",
        bits: Literal[2, 4] = 2,
        note: str = "none",
        kind=torch.optim.SGD,
    ):
        if H == 13:
            raise ValueError("an unlucky H")
        self.given = [H, lr, betas, nesterov, max_norm, rank, optimizer, bits, note]
    def _init_node(self, model, rank, num_nodes):
        print(self.given)
        self.optim = torch.optim.SGD(model.parameters(), lr=self.given[1])
    def zero_grad(self):
        self.optim.zero_grad()
    def step(self):
        self.optim.step()

STRATEGY = Mine
"""


@pytest.fixture
def gym(gym):
    (gym.folder / "mine.py").write_text(SOURCE)
    return gym


def test_they_are_listed(gym):
    (listing,) = gym.json("list", "mine.py")
    options = {each["name"]: each for each in listing["options"]}
    assert {name: (each["type"], each["default"], each["search"]) for name, each in options.items()} == {
        "H": ("integer", 10, "log:2..100"),
        "lr": ("number", 1, "0.1,0.2"),
        "betas": ("numbers", [0.9, 0.99], None),
        "nesterov": ("flag", False, None),
        "max_norm": ("number", None, None),
        "rank": ("number", 4, None),
        "optimizer": ("choice", "sgd", None),
        "bits": ("choice", "2", None),
        "note": ("text", "none", None),
    }
    assert (options["H"]["help"], options["H"]["allowed"]) == ("steps a round", "a whole number of 1 or more")


@pytest.mark.parametrize("sandbox", [None, True])
def test_they_arrive_in_their_own_types_and_are_recorded(gym, sandbox):
    typed = "H=6,lr=2,betas=[0,0.5],nesterov=true,max_norm=1,rank=null,bits=4,note=7"
    run = gym.run(strategy=f"mine.py:{typed}", steps=1, nodes=1, sandbox=sandbox)
    assert gym.query("SELECT text FROM logs") == [("[6, 2.0, (0.0, 0.5), True, 1.0, None, 'sgd', 4, '7']",)]
    recorded = run["config"]["strategy"]["options"]
    assert (recorded["H"], recorded["optimizer"], recorded["rank"]) == (6, "sgd", None)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("h=6", "has no option 'h'. Did you mean 'H'?"),
        ("H=0", "H=0 must be a whole number of 1 or more"),
        ("rank=1.5", "rank=1.5 must be a whole number"),
        ("H=13", 'raise ValueError("an unlucky H")'),
    ],
)
def test_they_are_checked_before_anything_is_recorded(gym, typed, words):
    assert words in gym.refusal(*small_run(strategy=f"mine.py:{typed}"))
    assert not gym.database.exists()


def test_they_are_tuned_and_a_default_is_the_same_run_as_its_value(gym):
    sweep = gym.json(*study("sweep", "--tune", 2, strategy="mine.py:H=10"))
    assert sweep["search"] == {"strategy.lr": "0.1,0.2"}
    (run,) = gym.json(*study("compare", "mine.py:lr=0.2"))
    assert count_runs(gym) == 2
    assert run["val_loss"] == pytest.approx(
        gym.run(strategy="local:optimizer=sgd,optimizer.lr=0.2")["val_loss"], abs=1e-5
    )


def test_a_class_that_a_call_returns_is_not_taken_for_an_object(gym):
    (gym.folder / "mine.py").write_text(SOURCE + "STRATEGY = (lambda: Mine)()\n")
    assert gym.json("list", "mine.py")[0]["options"]
    (gym.folder / "mine.py").write_text(SOURCE.replace("STRATEGY = Mine", "STRATEGY = (lambda: Mine)()"))
    assert "functools.partial" in gym.refusal(*small_run(strategy="mine.py"))


def test_a_whole_number_stays_whole_unless_a_float_is_asked_for():
    def maker(rank=None, k: int | float = 0.1, lr: float = 1): ...

    arguments = arguments_from(keywords_of(maker), {"rank": 4, "k": 1, "lr": 2})
    assert repr(arguments) == "{'rank': 4, 'k': 1, 'lr': 2.0}"


def searches(maker):
    return {each.name: each.search for each in keywords_of(maker)}


def test_with_no_range_declared_they_lie_around_the_defaults():
    found = searches(lambda H=16, lr=1e-3, momentum=0.9, decay=0.0, seed=3, flag=True: None)
    assert (found["H"].low, found["H"].high, found["lr"].low, found["lr"].high) == (2, 128, 1e-4, 1e-2)
    assert found["momentum"].values == (0.6, 0.8, 0.9, 0.95, 0.975)
    assert found["decay"] is found["seed"] is found["flag"] is None


def test_such_a_range_holds_the_default_and_only_what_is_allowed():
    draws = random.Random(0)
    for _ in range(500):
        default = draws.choice([draws.randint(1, 50), float(f"{10 ** draws.uniform(-6, 2):.2g}")])
        low, high = default * draws.choice([0, 0.3, 0.9]), default * draws.choice([1.1, 3, 100])
        allowed = Range(low, high, excludes_low=draws.random() < 0.5, excludes_high=draws.random() < 0.5)

        def maker(x: Annotated[type(default), allowed] = default): ...

        if (search := searches(maker)["x"]) is not None:
            values = search.values or (search.low, search.high)
            assert low <= min(values) <= default <= max(values) <= high
            assert not (allowed.excludes_low and low in values)
            assert not (allowed.excludes_high and high in values)
