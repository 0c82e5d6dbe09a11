"""Optimizers, clipping and the schedule, against torch.optim."""

import math

import pytest
import torch
from replaying import Case, as_matrix


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("AdamW", {}),
        ("AdamW", {"lr": 0.1, "betas": (0.8, 0.5), "eps": 0.01, "weight_decay": 0.3, "amsgrad": True}),
        ("Adam", {}),
        ("Adam", {"lr": 0.1, "weight_decay": 0.3, "maximize": True}),
        ("SGD", {}),
        ("SGD", {"lr": 0.1, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1}),
        ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "maximize": True}),
        ("RMSprop", {}),
        ("RMSprop", {"alpha": 0.8, "eps": 0.1, "momentum": 0.5, "centered": True, "weight_decay": 0.2}),
        ("Adagrad", {}),
        (
            "Adagrad",
            {"lr_decay": 0.2, "initial_accumulator_value": 0.5, "weight_decay": 0.2, "maximize": True},
        ),
    ],
)
def test_optimizer_matches_pytorch_under_clipping_and_a_schedule(gym, name, settings):
    case = Case.random(nodes=1, steps=7)
    (weights,) = case.replicas()
    optimizer = getattr(torch.optim, name)(weights.values(), **settings)
    rate = optimizer.param_groups[0]["lr"]
    for t, (gradients,) in enumerate(case.gradients):
        for key, value in weights.items():
            value.grad = gradients[key].clone()
        torch.nn.utils.clip_grad_norm_(weights.values(), 25)
        factor = t / 2 if t < 2 else 0.1 + 0.9 * (1 + math.cos(math.pi * (t - 2) / 5)) / 2
        optimizer.param_groups[0]["lr"] = rate * factor
        optimizer.step()
    options = "".join(f",optimizer.{key}={value}" for key, value in settings.items())
    schedule = "schedule=cosine,schedule.warmup_steps=2,schedule.min_factor=0.1"
    case.check(gym, f"local:max_norm=25,{schedule},optimizer={name.lower()}{options}", [weights], 2e-6)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("linear", [1, 0.875, 0.75, 0.625, 0.5, 0.375, 0.25, 0.125]),
        ("linear,schedule.warmup_steps=4,schedule.min_factor=0.2", [0, 0.25, 0.5, 0.75, 1, 0.8, 0.6, 0.4]),
        ("wsd,schedule.warmup_steps=2,schedule.decay_share=0.5", [0, 0.5, 1, 1, 1, 0.75, 0.5, 0.25]),
        ("wsd,schedule.warmup_steps=6,schedule.decay_share=1", [0, 1 / 6, 1 / 3, 0.5, 2 / 3, 5 / 6, 1, 0.5]),
        ("table,schedule.points=0.5@1/2@4/0@6", [0.5, 0.5, 1, 1.5, 2, 1, 0, 0]),
        ("table,schedule.points=0@0/1@25%/1@50%/0.2@100%", [0, 0.5, 1, 1, 1, 0.8, 0.6, 0.4]),
    ],
)
def test_a_schedule_scales_each_step(gym, schedule, factors):
    """Step t moves only weight t."""
    case = Case({"w": torch.zeros(8)}, [[{"w": -row}] for row in torch.eye(8)])
    case.check(
        gym, f"local:optimizer=sgd,optimizer.lr=1,schedule={schedule}", [{"w": torch.tensor(factors)}], 1e-6
    )


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("schedule.points=1@0", "add schedule=table"),
        ("schedule=cosine,schedule.decay_share=0.1", "add schedule=wsd"),
        ("schedule=table,schedule.points=1@0,schedule.warmup_steps=2", "has no effect"),
        ("schedule=table", "FACTOR@STEP"),
        ("schedule=table,schedule.points=1@5/0@5", "fails at '0@5'"),
        ("schedule=table,schedule.points=1@5/0@100%", "fails at '1@5'"),
        ("schedule=table,schedule.points=0@0/1@0.1/0@1", "fails at '1@0.1'"),
        ("schedule=table,schedule.points=-1@5", "fails at '-1@5'"),
    ],
)
def test_a_schedule_refuses_what_it_cannot_use(gym, options, phrase):
    assert phrase in gym.refusal("run", "--strategy", f"local:{options}")


@pytest.mark.parametrize("nesterov", [False, True])
def test_muon_takes_hidden_matrices_and_adamw_the_rest(gym, nesterov):
    case = Case.random(nodes=1, steps=4)
    (weights,), (momenta,) = case.replicas(), case.zeros()
    adamw = torch.optim.AdamW([weights["conv"], weights["b"]], lr=0.01)
    for (gradients,) in case.gradients:
        for name in ("w", "tall"):
            m = momenta[name] = 0.9 * momenta[name] + 0.1 * gradients[name]
            x = as_matrix(0.1 * gradients[name] + 0.9 * m if nesterov else m)
            out, inputs = x.shape
            x = (x.T if out > inputs else x) / (x.norm() + 1e-7)
            for _ in range(5):
                a = x @ x.T
                x = 3.4445 * x + (-4.7750 * a + 2.0315 * a @ a) @ x
            update = math.sqrt(max(1, out / inputs)) * (x.T if out > inputs else x)
            weights[name] = (1 - 0.022 * 0.1) * weights[name] - 0.022 * update
        weights["conv"].grad, weights["b"].grad = gradients["conv"], gradients["b"]
        adamw.step()
    options = f"optimizer.nesterov={nesterov},optimizer.weight_decay=0.1,optimizer.auxiliary.lr=0.01"
    case.check(gym, f"local:optimizer=muon,{options}", [weights], extras={"conv": {"role": "embedding"}})


def test_muon_on_large_matrices_steps_by_the_polynomial_of_the_singular_values(gym):
    case = Case.random(nodes=1, steps=1, shapes={"tall": (130, 96), "wide": (100, 3, 6, 6)})
    (expected,) = case.replicas()
    for name, scale in (("tall", (130 / 96) ** 0.5), ("wide", 1)):
        u, s, vt = torch.linalg.svd(case.gradients[0][0][name].flatten(1).double(), full_matrices=False)
        s /= s.norm()
        for _ in range(5):
            s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
        expected[name].mul_(1 - 0.5 * 0.1).sub_(0.5 * scale * (u * s @ vt).view_as(expected[name]).float())
    case.check(
        gym, "local:optimizer=muon,optimizer.lr=0.5,optimizer.weight_decay=0.1", [expected], tolerance=5e-5
    )
