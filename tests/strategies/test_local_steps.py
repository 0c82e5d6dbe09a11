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
