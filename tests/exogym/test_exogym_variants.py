"""Options and subclasses of EXO Gym's classes, against their rules in NumPy. See side_by_side.py."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from gym import Gym

NODES, STEPS, SIZE = 4, 7, 1003
# [step, node, weight]. Weights start at 0, and the local optimizer is SGD at a rate of 1.
GRADIENTS = np.random.default_rng(0).normal(size=(STEPS, NODES, SIZE)).astype(np.float32)
FIRST_STEP_ONLY = GRADIENTS * (np.arange(STEPS) == 0)[:, None, None]
SEED_BYTES = 8 * (NODES - 1)
FILE = Path(__file__).with_name("side_by_side.py")


def replay(gym, gradients, strategy=FILE):
    """From {name: [step, node, *shape]}, the final {name: [node, weight]} and the bytes sent."""
    steps = len(next(iter(gradients.values())))
    case = {
        "strategy": "local",
        "nodes": NODES,
        "steps": steps,
        "parameters": [
            {"name": name, "shape": values.shape[2:], "values": [0] * math.prod(values.shape[2:])}
            for name, values in gradients.items()
        ],
        "gradients": [
            [{name: g[step, node].ravel().tolist() for name, g in gradients.items()} for node in range(NODES)]
            for step in range(steps)
        ],
    }
    (gym.folder / "case.json").write_text(json.dumps(case))
    result = gym.json("replay", "case.json", "--strategy", strategy)
    weights = {name: np.array([node[name] for node in result["parameters"]]) for name in gradients}
    return weights, result["wire_bytes"]


@pytest.fixture(scope="module")
def final(tmp_path_factory):
    names = ("clamped", "own_timing", "ring", "largest_few", "largest_many", "muted", "interval")
    gradients = {f"{name}.w": GRADIENTS for name in names} | {"random.w": FIRST_STEP_ONLY}
    weights, _ = replay(Gym(tmp_path_factory.mktemp("variants")), gradients)
    return {name.removesuffix(".w"): values for name, values in weights.items()}


def local_sgd(*exchanges):
    weights = np.zeros((NODES, SIZE))
    for step, gradients in enumerate(GRADIENTS, 1):
        weights -= gradients
        for exchange in exchanges:
            exchange(weights, step)
    return weights


def outer_nesterov(after_steps, limit=math.inf):
    outer, momentum = np.zeros(SIZE), np.zeros(SIZE)

    def exchange(weights, step):
        if step in after_steps:
            gradient = (outer - weights.mean(0)).clip(-limit, limit)
            momentum[:] = 0.9 * momentum + gradient
            outer[:] -= 0.7 * (gradient + 0.9 * momentum)
            weights[:] = outer

    return exchange


def assert_close(found, expected):
    np.testing.assert_allclose(found, np.broadcast_to(expected, found.shape), atol=1e-5)


def test_diloco_s_hooks_run_on_node_0_and_cannot_alias_the_outer_weights(final):
    assert_close(final["clamped"], local_sgd(outer_nesterov({2, 4, 6}, limit=0.5)))


def test_a_subclass_that_times_the_rounds_itself_still_gets_them(final):
    assert_close(final["own_timing"], local_sgd(outer_nesterov({3, 5, 7})))


def test_partners_need_not_choose_each_other(final):
    def with_the_next(weights, step):
        weights[:] = (weights + np.roll(weights, -1, 0)) / 2

    assert_close(final["ring"], local_sgd(with_the_next))


@pytest.mark.parametrize(("name", "count"), [("largest_few", 10), ("largest_many", 301)])
def test_node_0_s_selection_holds_where_selectors_disagree(final, name, count):
    def largest_of_node_0(weights, step):
        chosen = weights[0].argsort()[-count:]
        weights[:, chosen] = weights[:, chosen].mean(0)

    assert_close(final[name], local_sgd(largest_of_node_0))


def test_demo_s_gather_can_be_overridden(final):
    assert_close(final["muted"], -0.5 * np.sign(GRADIENTS[:, 0]).sum(0))


def test_sparta_keeps_its_interval_between_diloco_s_rounds(final):
    def every_other_step(weights, step):
        if step % 2 == 0:
            weights[:] = weights.mean(0)

    assert_close(final["interval"], local_sgd(every_other_step, outer_nesterov({3, 6})))


def test_sparta_averages_the_same_random_share_on_all_nodes(final):
    start, weights = -GRADIENTS[0], final["random"]
    averaged = weights[0] != start[0]
    assert_close(weights, np.where(averaged, start.mean(0), start))
    for half in np.array_split(averaged, 2):
        assert half.mean() == pytest.approx(1 - 0.9**STEPS, abs=0.09)  # four standard deviations


def test_cycles_and_islands_average_each_weight_once_at_the_built_ins_cost(gym):
    names = ("sequential.w", "partitioned.w", "islands.w")
    weights, sent = replay(gym, dict.fromkeys(names, FIRST_STEP_ONLY))
    start = -GRADIENTS[0]
    assert_close(weights["sequential.w"], start.mean(0))
    assert_close(weights["partitioned.w"], start.mean(0))
    (alone,) = np.flatnonzero((weights["islands.w"] == start).all(1))
    assert_close(np.delete(weights["islands.w"], alone, 0), np.delete(start, alone, 0).mean(0))
    assert sent == sum(2 * (members - 1) * 4 * SIZE + SEED_BYTES for members in (NODES, NODES, 3))


def test_demo_equals_the_built_in_on_any_shape(gym):
    shapes = {"scalar": (), "whole": (5,), "kernel": (4, 3, 2, 2), "short": (200, 200), "long": (257, 257)}
    random = np.random.default_rng(1)
    gradients = {f"demo.{name}": random.normal(size=(2, NODES, *shape)) for name, shape in shapes.items()}
    gradients["demo.whole"][1] = 0
    weights, sent = replay(gym, gradients)
    expected, expected_sent = replay(gym, gradients, "demo:decay=0.9,topk=6,chunk=300,lr=0.5")
    assert sent == expected_sent
    for name, values in weights.items():
        assert (values != expected[name]).mean() < 1e-4, name  # rounding decides the sign of a value near 0
