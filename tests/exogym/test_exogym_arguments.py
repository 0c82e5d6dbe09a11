"""What EXO Gym's classes make of their arguments, before any run."""

import importlib.util

import pytest
import torch
from locogym.exogym.placement import settings_for
from locogym.exogym.strategy import (
    DiLoCoStrategy,
    FedAvgStrategy,
    OptimSpec,
    SPARTADiLoCoStrategy,
    SPARTAStrategy,
    sparta,
)
from locogym.exogym.strategy.demo import DeMo, DeMoStrategy

SGD = OptimSpec("sgd", lr=0.5)


def test_the_package_leaves_the_name_exogym_free():
    found = importlib.util.find_spec("exogym")
    assert found is None or "locogym" not in (found.origin or "")


@pytest.mark.parametrize("cls", [DiLoCoStrategy, FedAvgStrategy, SPARTAStrategy, SPARTADiLoCoStrategy])
@pytest.mark.parametrize("name", ["optim_spec", "inner_optim", "inner_optim_spec"])
def test_the_local_optimizer_goes_by_any_of_its_names(cls, name, capsys):
    strategy = cls(**{name: SGD})
    strategy._init_node(torch.nn.Linear(2, 2), 0, 1)
    strategy._warn_of_unread_keywords(is_final=True)
    assert (type(strategy.optim), strategy.optim.defaults["lr"]) == (torch.optim.SGD, 0.5)
    assert capsys.readouterr().err == ""


def test_the_second_of_two_optimizers_draws_a_warning(capsys):
    assert FedAvgStrategy("adam", optim_spec=SGD).optim_spec is SGD
    assert "'inner_optim' has no effect" in capsys.readouterr().err


def test_demo_names_what_it_leaves_of_an_optim_spec(capsys):
    strategy = DeMoStrategy(optim_spec=OptimSpec("adamw", lr=0.25, weight_decay=0.0, eps=0.5))
    strategy._init_node(torch.nn.Linear(2, 2), 0, 1)
    assert strategy.optim.param_groups[0]["lr"] == 0.25
    assert capsys.readouterr().err.endswith("have no effect: AdamW, eps=0.5\n")


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: DiLoCoStrategy(H=0), "H is 0"),
        (lambda: FedAvgStrategy(H=2.5), "H is 2.5"),
        (lambda: FedAvgStrategy(island_size=0), "island_size is 0"),
        (lambda: SPARTAStrategy(p_sparta=1.5), "p is 1.5"),
        (lambda: SPARTADiLoCoStrategy(sparta_interval=-1), "interval is -1"),
        (lambda: sparta.PartitionedIndexSelector(0), "p is 0"),
        (lambda: DeMo([torch.ones(1)], compression_topk=0), "compression_topk is 0"),
        (lambda: DeMo([torch.ones(1)], compression_decay=2), "compression_decay is 2"),
    ],
)
def test_a_bad_value_is_named(build, words):
    with pytest.raises(ValueError, match=words):
        build()


def test_a_selector_that_returns_positions_is_refused():
    class Positions(sparta.IndexSelector):
        def get_indices(self, param, iteration):
            return torch.tensor([0])

    with pytest.raises(ValueError, match=r"Positions.get_indices returned torch.int64 \[1\]"):
        sparta.SparseCommunicator(Positions(0.5)).communicate(torch.nn.Linear(2, 2), 0, 2, 0)


@pytest.mark.parametrize(
    ("cls", "repeats"),
    [(sparta.ShuffledSequentialIndexSelector, True), (sparta.PartitionedIndexSelector, False)],
)
def test_only_the_partitioned_selector_shuffles_for_each_cycle(cls, repeats):
    selector, parameter = cls(0.25), torch.zeros(11, 13)
    masks = torch.stack([selector.get_indices(parameter, turn) for turn in range(8)])
    assert (masks[4:].sum(0) == 1).all()
    assert torch.equal(masks[:4], masks[4:]) == repeats


@pytest.mark.parametrize("name", [name for name in sparta.__all__ if name.endswith("Selector")])
def test_a_mask_is_on_its_parameter_s_device(name):
    assert getattr(sparta, name)(0.5).get_indices(torch.empty(3, 4, device="meta"), 0).is_meta


@pytest.mark.parametrize(
    ("device", "devices", "expected"),
    [
        (None, None, "auto"),
        ("cuda", None, "auto"),
        ("cuda", [0, 2], "cuda:0,cuda:2"),
        (torch.device("cuda:1"), None, "cuda:1"),
    ],
)
def test_trainers_device_and_autocast_reach_the_run_if_there_is_a_gpu(device, devices, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert settings_for(device, devices, autocast=True) == {"devices": expected, "precision": "bf16"}
    assert settings_for("cpu", None, autocast=False) == {"devices": "cpu"}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert settings_for(device, devices, autocast=True) == {"devices": "cpu"}
