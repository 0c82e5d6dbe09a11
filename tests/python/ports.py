"""Built-in methods around plain SGD, written again on locogym.node() and locogym.codecs."""

import os

import locogym
import torch
import torch.distributed as dist
from locogym import codecs

LR = 0.1


def gathered(message):
    messages = [torch.empty_like(message) for _ in range(dist.get_world_size())]
    dist.all_gather(messages, message)
    return messages


def as_matrix(tensor):
    return tensor.view(len(tensor), -1) if tensor.dim() > 1 else tensor.view(1, -1)


class Ports:
    def __init__(self, method="all"):
        self.methods = ["qsgd", "topk", "powersgd", "two_bits", "demo"] if method == "all" else [method]
        self.node = locogym.node()

    def _init_node(self, model, rank, num_nodes):
        node, self.model = self.node, model
        self.weights, self.gradients = node.flat_parameters(), node.flat_gradients()
        self.top_k = codecs.TopK.per_tensor(codecs.sizes_of(node.parameters()), 0.01)
        self.feedback = codecs.ErrorFeedback(self.gradients)
        self.nested = codecs.TopK([codecs.TopK.Chunks(0, 1, len(self.weights), 100, 16)], codecs.TwoBit)
        self.tiling = codecs.Tiling(node.parameters(), 8)
        tiles = [
            (g.offset, g.tile_count(), g.tile_size(), 3, 16 * (g.tile_size() > 3))
            for g in self.tiling.grids()
        ]
        self.of_tiles = codecs.TopK(
            codecs.TopK.Chunks(o, n, size, min(k, size), b) for o, n, size, k, b in tiles
        )
        self.momentum = torch.zeros_like(self.weights)
        self.factors, self.whole = {}, []
        for parameter in node.parameters():
            matrix = as_matrix(parameter.in_(self.gradients))
            if codecs.LowRank.saves_bytes(*matrix.shape, 2):
                query = node.shared_random().normal([2, matrix.shape[1]]).to(matrix.device)
                self.factors[parameter] = codecs.LowRank(torch.zeros_like(matrix), query)
            else:
                self.whole.append(matrix)

    def zero_grad(self):
        assert os.environ.get("FAIL_AT") != str(self.node.local_step())
        self.model.zero_grad()

    def step(self):
        for method in self.methods:
            getattr(self, method)()
        self.weights.sub_(self.gradients, alpha=LR)

    def qsgd(self):
        codec = codecs.Qsgd(7, 128)
        codecs.decode_mean(codec, gathered(codec.encode(self.gradients)), self.gradients)

    def topk(self):
        message = self.feedback.encode(self.top_k, self.gradients)
        self.node.all_gather_fold(message, self.gradients, codecs.mean_of_decoded(self.top_k))

    def two_bits(self):
        codecs.decode_mean(self.nested, gathered(self.nested.encode(self.gradients)), self.gradients)

    def powersgd(self):
        for parameter, entry in self.factors.items():
            entry.matrix += as_matrix(parameter.grad)
        codecs.power_iteration(list(self.factors.values()), self.whole)
        for parameter, entry in self.factors.items():
            entry.matrix -= as_matrix(parameter.grad).copy_(entry.pt.T @ entry.qt)
            entry.qt = torch.nn.functional.normalize(entry.qt)

    def demo(self):
        self.tiling.add_dct(self.gradients, LR, self.momentum, 0.999)
        message = self.of_tiles.encode(self.momentum)
        self.of_tiles.add_decoded(message, self.momentum, -1)
        merged = torch.empty_like(self.momentum)
        self.of_tiles.decode_mean_of_senders(gathered(message), merged)
        self.tiling.inverse_dct(merged, self.gradients)
        self.gradients.sign_()


STRATEGY = Ports
