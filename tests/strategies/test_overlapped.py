"""Gradient push, and DiLoCo a round late, each against its rule in plain PyTorch."""

import math

import pytest
import torch
from live_replaying import Optimized, assert_same, copied, event, fleet, minus, replay_live, size_in_bytes
from replaying import Case, mean
from torch.optim import SGD, Adam

SHAPES = {"w": (3, 4), "b": (5,)}
MOMENTUM = "optimizer=sgd,optimizer.lr=0.1,optimizer.momentum=0.5"


def first_steps(case, steps):
    return Case(case.start, case.gradients[:steps])


def push_sum(case, is_up=lambda t, rank: True, seems_up=None):
    """Yields, after each step, each node's x/w, each w as mixing left it, and the messages so far."""
    seems_up = seems_up or is_up
    nodes = [Optimized(case.start, SGD, lr=0.1, momentum=0.5) for _ in range(case.nodes)]
    w, messages = torch.ones(case.nodes), 0
    for t, gradients in enumerate(case.gradients):
        hop = 2 ** (t % math.ceil(math.log2(case.nodes)))
        mixing = torch.eye(case.nodes)
        for rank, node in enumerate(nodes):
            if is_up(t, rank):
                node.step(gradients[rank])
                target = (rank + hop) % case.nodes
                if seems_up(t, target):
                    messages += 1
                    mixing[rank, rank] = mixing[target, rank] = 0.5
        w = mixing @ w
        for name in case.start:
            mixed = torch.tensordot(mixing, torch.stack([node.weights[name] for node in nodes]), 1)
            for node, x in zip(nodes, mixed, strict=True):
                node.load({name: x})
        weights = [{name: x / w[rank] for name, x in node.weights.items()} for rank, node in enumerate(nodes)]
        yield weights, w, messages
        w = w + (1 - w) / 4
        for rank, node in enumerate(nodes):
            node.load({name: z * w[rank] for name, z in weights[rank].items()})


def test_sgp_on_five_nodes_step_by_step(gym):
    # The hops are 1, 2, 4, and 1 again.
    case = Case.random(nodes=5, steps=4, shapes=SHAPES)
    for steps, (expected, _, _) in enumerate(push_sum(case), 1):
        wire_bytes = first_steps(case, steps).check(gym, f"sgp:{MOMENTUM}", expected)
        assert wire_bytes == steps * 5 * (size_in_bytes(case.start) + 4)


@pytest.mark.parametrize("paces", [(1.7, 1, 2.9), (1, 1.3, 0.7, 2.9, 1.1, 1.9)])
def test_sgp_on_the_live_clock_is_the_same_at_any_speeds(gym, paces):
    case = Case.random(len(paces), steps=8, shapes=SHAPES)
    *_, (expected, _, messages) = push_sum(case)
    result = replay_live(gym, case, f"sgp:{MOMENTUM}", fleet(paces, latency=0.15))
    assert_same(result["parameters"], expected)
    assert result["wire_bytes"] == messages * (size_in_bytes(case.start) + 4)


def test_sgp_divides_by_w_after_a_failure(gym):
    case = Case.random(nodes=3, steps=6, shapes=SHAPES)
    network = fleet([1] * 3, events=[event(2.5, 2, "fail")], failure_timeout="0.1s")
    history = list(push_sum(case, lambda t, rank: rank != 2 or t < 2))
    assert [w[:2].tolist() for _, w, _ in history[2:4]] == [[0.5, 1.5], [1.3125, 0.6875]]
    for steps in (3, 6):
        expected, _, messages = history[steps - 1]
        result = replay_live(gym, first_steps(case, steps), f"sgp:{MOMENTUM}", network)
        assert_same(result["parameters"][:2], expected[:2])
        assert result["wire_bytes"] == messages * (size_in_bytes(case.start) + 4)


def test_sgp_loses_what_it_sends_before_it_learns_of_a_failure(gym):
    case = Case.random(nodes=3, steps=6, shapes=SHAPES)
    network = fleet([1] * 3, events=[event(2.5, 2, "fail")], failure_timeout="0.8s")
    history = list(
        push_sum(case, lambda t, rank: rank != 2 or t < 2, seems_up=lambda t, rank: rank != 2 or t < 3)
    )
    assert history[2][1][:2].sum() == 1.5
    expected = history[-1][0]
    assert_same(replay_live(gym, case, f"sgp:{MOMENTUM}", network)["parameters"][:2], expected[:2])


def test_sgp_keeps_w_from_vanishing_on_a_node_that_hears_little(gym):
    # Node 0 sends to 1 and 2, and would hear from 5 and 4.
    case = Case.random(nodes=6, steps=10, shapes=SHAPES)
    network = fleet([1] * 6, events=[event(0.5, 4, "fail"), event(0.5, 5, "fail")], failure_timeout="0.1s")
    history = list(push_sum(case, lambda t, rank: rank < 4))
    assert 0.25 < min(w[0] for _, w, _ in history) < 0.5
    assert_same(replay_live(gym, case, f"sgp:{MOMENTUM}", network)["parameters"][:4], history[-1][0][:4])


# The decay makes a round's Δ depend on the weights that it started from.
DELAYED = f"diloco:H=2,delay=1,{MOMENTUM},optimizer.weight_decay=0.3"


def one_round_late(case, eager=False, outer=SGD, **settings):
    """Yields all nodes' weights after each step, in rounds of two."""
    settings = settings or {"lr": 0.7, "momentum": 0.9, "nesterov": True}
    nodes = [Optimized(case.start, SGD, lr=0.1, momentum=0.5, weight_decay=0.3) for _ in range(case.nodes)]
    anchors = [Optimized(case.start, outer, **settings) for _ in nodes]
    before = case.zeros()
    for t, gradients in enumerate(case.gradients):
        for node, gradient in zip(nodes, gradients, strict=True):
            node.step(gradient)
        if t % 2:
            now = [minus(anchor.weights, node.weights) for anchor, node in zip(anchors, nodes, strict=True)]
            for rank, anchor in enumerate(anchors):
                # An eager node's own term in the mean is of this round, and the others' are of the last.
                terms = [now[i] if eager and i == rank else before[i] for i in range(case.nodes)]
                anchor.step({name: mean(term[name] for term in terms) for name in case.start})
                nodes[rank].load(anchor.weights)
            before = now
        yield [copied(node.weights) for node in nodes]


@pytest.mark.parametrize("eager", [False, True])
def test_delayed_diloco_round_by_round(gym, eager):
    case = Case.random(nodes=3, steps=11, shapes=SHAPES)
    history = list(one_round_late(case, eager))
    for steps in (2, 4, 11):
        strategy = f"{DELAYED},eager={str(eager).lower()}"
        wire_bytes = first_steps(case, steps).check(gym, strategy, history[steps - 1])
        assert wire_bytes == steps // 2 * 2 * (3 - 1) * size_in_bytes(case.start)


def test_delayed_diloco_takes_its_first_outer_step_on_zero(gym):
    # Adam's bias correction counts that step.
    case = Case.random(nodes=2, steps=6, shapes=SHAPES)
    *_, expected = one_round_late(case, outer=Adam, lr=0.2)
    case.check(gym, f"{DELAYED},outer_optimizer=adam,outer_optimizer.lr=0.2", expected)


@pytest.mark.parametrize("eager", [False, True])
def test_delayed_diloco_hides_an_all_reduce_that_is_shorter_than_a_round(gym, eager):
    case = Case.random(nodes=2, steps=9, shapes=SHAPES)
    *_, expected = one_round_late(case, eager)
    result = replay_live(gym, case, f"{DELAYED},eager={str(eager).lower()}", fleet([1, 1], latency=0.4))
    assert_same(result["parameters"], expected)
    assert result["sim_seconds"] == pytest.approx(9)
