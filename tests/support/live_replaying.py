"""Replays cases on the live clock, and steps PyTorch's optimizers on recorded gradients."""

import json

import torch

# A transfer of a few kilobytes takes picoseconds, so only latencies and steps move the clock.
FREE_LINKS = {"bandwidth": "1000Tbit", "latency": "0s", "step": "1s"}


def fleet(paces, latency=0, **more):
    """A topology in which node i takes paces[i] seconds a step."""
    nodes = {str(rank): {"slowdown": pace} for rank, pace in enumerate(paces)}
    return FREE_LINKS | {"latency": f"{latency}s", "nodes": nodes} | more


def event(time, node, do, **more):
    return {"at": f"{time}s", "node": node, "do": do, **more}


def replay_live(gym, case, strategy, network, duration=None, extras=None):
    """The program's result, with weights as tensors. With a duration the gradients repeat until it ends."""

    def listed(tensors):
        return {name: value.flatten().tolist() for name, value in tensors.items()}

    def shaped(values):
        return {name: torch.tensor(values[name]).view(value.shape) for name, value in case.start.items()}

    description = {
        "strategy": strategy,
        "nodes": case.nodes,
        "steps": 10**6 if duration else len(case.gradients),
        "parameters": [
            {"name": name, "shape": list(case.start[name].shape), "values": values}
            | (extras or {}).get(name, {})
            for name, values in listed(case.start).items()
        ],
        "gradients": [[listed(node) for node in step] for step in case.gradients],
    }
    (gym.folder / "case.json").write_text(json.dumps(description))
    (gym.folder / "network.json").write_text(json.dumps(network))
    length = ["--duration", f"{duration:.6f}s"] if duration else []
    result = gym.json("replay", "case.json", "--clock", "live", "--network", "network.json", *length)
    result["parameters"] = [shaped(node) for node in result["parameters"]]
    if "scored" in result:
        result["scored"] = shaped(result["scored"])
    return result


class Optimized:
    """A copy of some weights, under one of PyTorch's optimizers."""

    def __init__(self, weights, optimizer, **settings):
        self.weights = copied(weights)
        self.optimizer = optimizer(self.weights.values(), **settings)

    def step(self, gradients):
        """A tensor with no gradient keeps its value and its optimizer's state."""
        for name, value in self.weights.items():
            value.grad = gradients[name].clone() if name in gradients else None
        self.optimizer.step()

    def load(self, weights):
        for name, value in weights.items():
            self.weights[name].copy_(value)


def copied(weights):
    return {name: value.clone() for name, value in weights.items()}


def minus(left, right):
    return {name: left[name] - right[name] for name in right}


def size_in_bytes(weights):
    return 4 * sum(value.numel() for value in weights.values())


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=1e-5)
