"""Ordinary PyTorch habits, each on a parameter of its own. It also runs with no harness at all."""

from __future__ import annotations

import copy
import dataclasses
import random

import einops
import numpy as np
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

STEPS_TAKEN = 0


@dataclasses.dataclass
class Settings:
    lr: float = 0.1


class Lagging(torch.optim.SGD):
    """Keeps state in an attribute, where Optimizer's own pickling loses it."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, lr=lr, momentum=0.9)
        self.calls = 0

    def step(self):
        self.calls += 1
        if self.calls % 3:
            super().step()


@torch.compile
def flipped(matrix):
    return einops.rearrange(matrix, "a b -> b a")


class Habits:
    def __init__(self, settings):
        self.settings = settings

    def _init_node(self, model, rank, num_nodes):
        self.model = model
        self.optim = Lagging([model.scheduled], self.settings.lr)
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(
            self.optim, lambda step: self.settings.lr * (1 + step)
        )
        self.twin = copy.deepcopy(model)
        self.flat = parameters_to_vector([model.flat_a, model.flat_b]).detach()
        vector_to_parameters(self.flat, [model.flat_a, model.flat_b])
        self.kept_gradient = torch.zeros_like(model.keeps)
        model.frozen_here.requires_grad_(False)
        model.hooked.register_hook(lambda gradient: gradient.clamp(-0.5, 0.5))
        model.hooked.register_post_accumulate_grad_hook(lambda p: p.data.sub_(p.grad) is None or None)

    def zero_grad(self):
        for name, parameter in self.model.named_parameters():
            if name != "accumulates":
                parameter.grad = None

    @torch.no_grad()
    def step(self):
        global STEPS_TAKEN
        STEPS_TAKEN += 1
        model = self.model
        self.optim.step()
        self.scheduler.step()

        before = model.rebound.data
        model.rebound.data = before - flipped(model.rebound.grad)
        model.rebound.add_(before, alpha=0.5)

        self.flat.sub_(torch.cat([model.flat_a.grad.flatten(), model.flat_b.grad.flatten()]))

        model.keeps.sub_(model.keeps.grad - 0.5 * self.kept_gradient)
        self.kept_gradient = model.keeps.grad

        if STEPS_TAKEN % 3 == 0:
            model.accumulates.sub_(model.accumulates.grad)
            model.accumulates.grad = None

        model.replaced = torch.nn.Parameter(model.replaced - model.replaced.grad)
        self.twin.loaded.lerp_(model.loaded - model.loaded.grad, 0.5)
        model.load_state_dict({"loaded": self.twin.state_dict()["loaded"]}, strict=False)
        model.noisy.add_(torch.randn(2, 2) + np.random.rand() + random.random())
        if model.frozen_here.grad is not None:
            model.frozen_here.zero_()


STRATEGY = Habits(Settings())
