"""Builds replay cases from tensors, and runs them through the program."""

import json
from dataclasses import dataclass

import torch

torch.set_num_threads(1)

SHAPES = {"w": (12, 20), "conv": (6, 2, 3, 3), "tall": (70, 4), "b": (11,)}


@dataclass
class Case:
    """Start weights {name: tensor}, and gradients [step][node]{name: tensor}."""

    start: dict
    gradients: list

    @classmethod
    def random(cls, nodes, steps, shapes=SHAPES, seed=0):
        generator = torch.Generator().manual_seed(seed)

        def draw():
            return {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}

        return cls(draw(), [[draw() for _ in range(nodes)] for _ in range(steps)])

    @property
    def nodes(self):
        return len(self.gradients[0])

    def replicas(self):
        return [{name: value.clone() for name, value in self.start.items()} for _ in range(self.nodes)]

    def zeros(self):
        return [
            {name: torch.zeros_like(value) for name, value in self.start.items()} for _ in range(self.nodes)
        ]

    def replay(self, gym, strategy, extras=None):
        """Returns each node's weights, and the bytes. `extras` adds keys to parameters, by name."""

        def listed(value):
            return value if isinstance(value, dict) else value.flatten().tolist()

        case = {
            "strategy": strategy,
            "nodes": self.nodes,
            "steps": len(self.gradients),
            "parameters": [
                {"name": name, "shape": list(value.shape), "values": listed(value)}
                | (extras or {}).get(name, {})
                for name, value in self.start.items()
            ],
            "gradients": [
                [{k: listed(v) for k, v in node.items()} for node in step] for step in self.gradients
            ],
        }
        (gym.folder / "case.json").write_text(json.dumps(case))
        result = gym.json("replay", "case.json")
        weights = [
            {name: torch.tensor(node[name]).view(value.shape) for name, value in self.start.items()}
            for node in result["parameters"]
        ]
        return weights, result["wire_bytes"]

    def check(self, gym, strategy, expected, tolerance=2e-5, extras=None):
        weights, wire_bytes = self.replay(gym, strategy, extras)
        torch.testing.assert_close(weights, expected, atol=tolerance, rtol=0)
        return wire_bytes


class Stream:
    """locogym::Random's shared stream, at a step or (without one) in init_node, for the seed 0."""

    MASK = 2**64 - 1
    INCREMENT = 0x9E3779B97F4A7C15

    def __init__(self, *step):
        self.state = 0
        for part in (0, 5, *step):
            self.state = self.mix(self.state + self.INCREMENT) ^ part
        self.state = self.mix(self.state)
        self.generator = None

    def mix(self, x):
        x &= self.MASK
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & self.MASK
        x = (x ^ x >> 27) * 0x94D049BB133111EB & self.MASK
        return x ^ x >> 31

    def bits(self):
        self.state += self.INCREMENT
        return self.mix(self.state)

    def groups(self, nodes, size):
        order = list(range(nodes))
        for i in range(nodes - 1, 0, -1):
            j = self.bits() * (i + 1) >> 64
            order[i], order[j] = order[j], order[i]
        return [order[first : first + size] for first in range(0, nodes, size)]

    def normal(self, *shape):
        self.generator = self.generator or torch.Generator().manual_seed(self.bits())
        return torch.randn(shape, generator=self.generator)


def mean(tensors):
    return torch.stack(list(tensors)).mean(0)


def top_k_mask(x, k):
    mask = torch.zeros(x.numel(), dtype=torch.bool)
    mask[x.flatten().abs().argsort(descending=True, stable=True)[:k]] = True
    return mask.view(x.shape)


def as_matrix(x):
    return x.flatten(1) if x.ndim > 1 else x.view(1, -1)


def tile_shape(matrix, chunk):
    return [max(d for d in range(1, chunk + 1) if size % d == 0) for size in matrix.shape]


def tiles(x, chunk):
    """Views of a tensor's tiles."""
    height, width = tile_shape(as_matrix(x), chunk)
    return [tile for band in as_matrix(x).split(height) for tile in band.split(width, 1)]
