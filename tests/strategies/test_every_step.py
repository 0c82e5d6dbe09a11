"""Methods that send something at every step, each against its rule in plain PyTorch."""

import itertools
import math

import pytest
import torch
from replaying import Case, Stream, as_matrix, mean, tiles, top_k_mask

SGD = "optimizer=sgd,optimizer.lr=0.1"


def each_tensor(case):
    """Yields the step, a name, and every node's gradient for it."""
    for t, gradients in enumerate(case.gradients):
        for name in case.start:
            yield t, name, [gradient[name] for gradient in gradients]


def test_topk(gym):
    case = Case.random(nodes=3, steps=5)
    weights, errors = case.replicas()[0], case.zeros()
    for _, name, gradients in each_tensor(case):
        sent = []
        for error, g in zip(errors, gradients, strict=True):
            error[name] += g
            sent.append(error[name] * top_k_mask(error[name], max(1, int(0.05 * g.numel()))))
            error[name] -= sent[-1]
        weights[name] -= 0.1 * mean(sent)
    case.check(gym, f"topk:k_ratio=0.05,{SGD}", [weights] * 3)


def test_dgc(gym):
    case = Case.random(nodes=4, steps=12)
    weights, us, vs = case.replicas()[0], case.zeros(), case.zeros()
    for t, name, gradients in each_tensor(case):
        density = 0.003 ** ((t // 2 + 1) / 6)
        norms = [torch.cat([part.flatten() for part in node.values()]).norm() for node in case.gradients[t]]
        gradients = [g * min(1, 5 / (norm + 1e-6)) for g, norm in zip(gradients, norms, strict=True)]
        if name == "b":
            us[0][name] = 0.9 * us[0][name] + mean(gradients)
            weights[name] -= 0.1 * us[0][name]
            continue
        sent = []
        for u, v, g in zip(us, vs, gradients, strict=True):
            u[name] = 0.9 * u[name] + g
            v[name] += u[name]
            mask = top_k_mask(v[name], math.ceil(density * g.numel()))
            sent.append(v[name] * mask)
            u[name][mask] = v[name][mask] = 0
        weights[name] -= 0.1 * mean(sent)
    case.check(gym, "dgc:k_ratio=0.003,warmup_steps=10,max_norm=10", [weights] * 4)


@pytest.mark.parametrize(
    ("shapes", "wire_bytes"),
    [
        ({"w": (5, 6)}, 6 * 4 * 8),
        ({"b": (7,), "s": ()}, 4 * 32),
        ({"b": (7,), "w": (5, 6)}, 4 * 28 + 6 * 4 * 8),
    ],
)
def test_dgc_rounds_its_count_up_and_sends_vectors_whole(gym, shapes, wire_bytes):
    case = Case.random(nodes=3, steps=1, shapes=shapes)
    assert case.replay(gym, "dgc:k_ratio=0.125,warmup_steps=0")[1] == wire_bytes


def test_dgc_by_its_former_rule(gym):
    case = Case.random(nodes=4, steps=7)
    weights, us, vs = case.replicas()[0], case.zeros(), case.zeros()
    for t, name, gradients in each_tensor(case):
        density = [0.25, 0.063, 0.015, 0.004, 0.001, 0.001, 0.001][t]
        sent = []
        for node, (u, v, g) in enumerate(zip(us, vs, gradients, strict=True)):
            norm = torch.cat([part.flatten() for part in case.gradients[t][node].values()]).norm()
            u[name] = 0.9 * u[name] + g * min(1, 10 / math.sqrt(4) / (norm + 1e-6))
            v[name] += u[name]
            mask = top_k_mask(v[name], max(1, int(density * g.numel())))
            sent.append(v[name] * mask)
            u[name][mask] = v[name][mask] = 0
        weights[name] -= 0.1 * mean(sent)
    case.check(gym, "dgc:rule=locogym-1.0,warmup_steps=4,max_norm=10", [weights] * 4)


def test_qsgd_is_exact_on_its_grid_and_rounds_to_a_neighbour_off_it(gym):
    # Buckets of norm 7 and 14 whose values are all whole levels, and one of zeros.
    on_grid = torch.tensor([2.0, -3, 6, 0, 0, 0, 0, 0, -12, 4, 6])
    case = Case({"x": torch.zeros(11)}, [[{"x": on_grid * (t + 1)}, {"x": -2 * on_grid}] for t in range(3)])
    case.check(gym, f"qsgd:bucket=4,{SGD}", [{"x": 0 * on_grid}] * 2, 1e-6)
    case = Case(case.start, [[{"x": on_grid}, {"x": on_grid * t}] for t in range(3)])
    case.check(gym, f"qsgd:bucket=4,{SGD}", [{"x": -0.3 * on_grid}] * 2, 1e-6)

    g = torch.randn(128, generator=torch.Generator().manual_seed(1))
    weights, _ = Case({"x": torch.zeros(128)}, [[{"x": g}] * 2]).replay(gym, f"qsgd:{SGD}")
    levels, exact = -10 * weights[0]["x"] * 7 / g.norm(), g * 7 / g.norm()
    assert ((levels > exact.floor() - 1e-4) & (levels < exact.ceil() + 1e-4)).all()
    halves = (2 * levels).round()
    torch.testing.assert_close(2 * levels, halves, atol=1e-4, rtol=0)
    assert (halves % 2 == 1).any(), "the two nodes drew alike"


@pytest.mark.parametrize("nodes", [3, 4])
def test_signsgd(gym, nodes):
    case = Case.random(nodes, steps=4)
    for step in case.gradients:
        step[0]["w"][:3] = 0
    weights, momenta = case.replicas()[0], case.zeros()
    for _, name, gradients in each_tensor(case):
        for m, g in zip(momenta, gradients, strict=True):
            m[name] = 0.9 * m[name] + 0.1 * g
        weights[name] -= 0.01 * (sum(m[name].sign() for m in momenta).sign() + 0.1 * weights[name])
    case.check(gym, "signsgd:lr=0.01,weight_decay=0.1", [weights] * nodes)


@pytest.mark.parametrize(("signs", "bits_down"), [((1, 1, -1), 1), ((1, 1, -1, -1), 2)])
def test_signsgd_spends_a_second_bit_only_on_ties(gym, signs, bits_down):
    nodes, ones = len(signs), torch.ones(960)
    _, wire_bytes = Case({"x": ones}, [[{"x": sign * ones} for sign in signs]]).replay(gym, "signsgd")
    assert wire_bytes == (nodes - 1) * (120 + bits_down * 120 + 4 * nodes)


def test_a_missing_gradient_is_zero_so_decay_and_momentum_go_on(gym):
    one = torch.ones(1)
    case = Case({"once": one, "never": one}, [[{"once": 2 * one}, {}], [{}, {}]])
    strategy = "allreduce:optimizer=sgd,optimizer.lr=0.5,optimizer.momentum=0.5,optimizer.weight_decay=0.25"
    case.check(gym, strategy, [{"once": 0.015625 * one, "never": 0.703125 * one}] * 2)


def test_signsgd_coins_settle_ties_without_bias_in_one_bit(gym):
    ones = torch.ones(8000)
    case = Case({"x": 0 * ones}, [[{"x": ones}, {"x": -ones}]])
    (first, second), wire_bytes = case.replay(gym, "signsgd:lr=1,ties=coin")
    assert first["x"].equal(second["x"]) and first["x"].abs().equal(ones) and first["x"].mean().abs() < 0.05
    assert wire_bytes == 2 * 1000 + 2 * 4


def test_signsgd_can_round_zeros_and_ties_up_in_one_bit(gym):
    votes = torch.tensor([[0.0, 0, 1, -1, 0, -1, 1, -1], [0, -1, -1, -1, 1, 0, 1, -2]])
    case = Case({"x": torch.zeros(8)}, [[{"x": vote} for vote in votes]])
    verdicts = torch.tensor([1.0, 1, 1, -1, 1, 1, 1, -1])
    assert case.check(gym, "signsgd:lr=1,ties=plus", [{"x": -verdicts}] * 2, 0) == 1 + 1 + 2 * 4


def test_des_loc_is_clipped_adam_with_three_averages(gym):
    case = Case.random(nodes=3, steps=14)
    replicas = case.replicas()
    adams = [torch.optim.Adam(replica.values(), lr=0.01, betas=(0.9, 0.95), eps=0.01) for replica in replicas]
    for t, gradients in enumerate(case.gradients, 1):
        for replica, adam, gradient in zip(replicas, adams, gradients, strict=True):
            for name, weight in replica.items():
                weight.grad = gradient[name].clone()
            torch.nn.utils.clip_grad_norm_(replica.values(), 1)
            adam.step()
        for name, (period, key) in itertools.product(
            case.start, [(2, None), (6, "exp_avg"), (12, "exp_avg_sq")]
        ):
            weights = [replica[name] for replica in replicas]
            tensors = [adam.state[w][key] if key else w for adam, w in zip(adams, weights, strict=True)]
            average = mean(tensors)
            for tensor in tensors if t % period == 0 else ():
                tensor.copy_(average)
    size = 4 * sum(value.numel() for value in case.start.values())
    assert case.check(gym, "des-loc:Kx=2,lr=0.01,eps=0.01", replicas) == (7 + 2 + 1) * 4 * size


def test_des_loc_by_its_former_rule(gym):
    case = Case.random(nodes=3, steps=14)
    replicas, us, vs = case.replicas(), case.zeros(), case.zeros()
    for t, name, gradients in each_tensor(case):
        for period, tensors in ((6, us), (12, vs), (2, replicas)):
            average = mean(node[name] for node in tensors)
            for node in tensors if t % period == 0 else ():
                node[name] = average
        for replica, u, v, g in zip(replicas, us, vs, gradients, strict=True):
            u[name] = 0.9 * u[name] + 0.1 * g.clamp(-1, 1)
            v[name] = 0.99 * v[name] + 0.01 * g.clamp(-1, 1) ** 2
            replica[name] = replica[name] - 0.01 * u[name] / (v[name] + 0.05**2).sqrt()
    case.check(gym, "des-loc:rule=locogym-1.0,Kx=2,lr=0.01,betas=[0.9,0.99],eps=0.05", replicas)


@pytest.mark.parametrize("fraction", [0.25, 1])
@pytest.mark.parametrize("rule", ["authors", "locogym-1.0"])
def test_dion_equals_one_worker_fed_the_mean_gradient(gym, fraction, rule):
    case = Case.random(nodes=3, steps=4)
    weights, momenta, stream = case.replicas()[0], case.zeros()[0], Stream()
    matrices = {name: as_matrix(value) for name, value in weights.items() if value.ndim > 1}

    def turned(matrix):
        return matrix.T if rule == "authors" and matrix.shape[0] < matrix.shape[1] else matrix

    queries = {
        k: stream.normal(math.ceil(fraction * min(w.shape)), turned(w).shape[1]).T
        for k, w in matrices.items()
    }
    adamw = torch.optim.AdamW([weights["b"]])
    for _, name, gradients in each_tensor(case):
        if name == "b":
            weights["b"].grad = mean(gradients)
            adamw.step()
            continue
        w, m = matrices[name], turned(as_matrix(momenta[name].add_(mean(gradients))))
        p = torch.linalg.qr(m @ queries[name]).Q
        r = m.T @ p
        m -= 0.05 * p @ r.T
        queries[name] = r / (r.norm(dim=0) + 1e-8)
        turned(w).mul_(1 - 0.01 * 0.01).sub_(0.01 * math.sqrt(w.shape[0] / w.shape[1]) * p @ queries[name].T)
    case.check(gym, f"dion:rank_fraction={fraction},rule={rule}", [weights] * 3)


def dct_matrix(n):
    index = torch.arange(n, dtype=torch.float64)
    basis = (math.pi / n * index[:, None] * (index + 0.5)).cos()
    return basis / basis.norm(dim=1, keepdim=True)


def test_demo_on_tensors_of_any_rank(gym):
    case = Case.random(nodes=4, steps=4, shapes={"w": (12, 20), "conv": (6, 2, 3, 3), "b": (11,), "s": ()})
    weights = case.replicas()[0]
    deltas = [{name: value.double() for name, value in node.items()} for node in case.zeros()]
    for _, name, gradients in each_tensor(case):
        for delta, g in zip(deltas, gradients, strict=True):
            delta[name].mul_(0.9).add_(0.01 * g)
        weights[name] *= 1 - 0.01 * 0.2
        for w, *own in zip(
            tiles(weights[name], 6), *(tiles(delta[name], 6) for delta in deltas), strict=True
        ):
            left, right = dct_matrix(w.shape[0]), dct_matrix(w.shape[1])
            sums, senders = 0, 0
            for tile in own:
                coefficients = left @ tile @ right.T
                mask = top_k_mask(coefficients, 5)
                tile -= left.T @ (coefficients * mask) @ right
                sums, senders = sums + coefficients * mask, senders + mask.int()
            w -= 0.01 * (left.T @ (sums / senders.clamp(min=1)) @ right).sign()
    case.check(gym, "demo:lr=0.01,decay=0.9,topk=5,chunk=6,weight_decay=0.2", [weights] * 4)


@pytest.mark.parametrize("warm_start", [True, False])
def test_powersgd_after_a_plain_start(gym, warm_start):
    case = Case.random(nodes=2, steps=6)
    weights, errors, queries = case.replicas()[0], case.zeros(), {}
    for t, name, gradients in each_tensor(case):
        if t < 2 or name == "b":
            weights[name] -= 0.1 * mean(gradients)
            continue
        ms = [as_matrix(error[name].add_(g)) for error, g in zip(errors, gradients, strict=True)]
        q = queries[name] if warm_start and name in queries else torch.eye(ms[0].shape[1], 3)
        p = torch.linalg.qr(mean(m @ q for m in ms)).Q
        queries[name] = mean(m.T @ p for m in ms)
        for target, factor in [(as_matrix(weights[name]), 0.1), *((m, 1) for m in ms)]:
            target -= factor * p @ queries[name].T
    case.check(
        gym, f"powersgd:rank=3,start_step=2,query_init=eye,warm_start={warm_start},{SGD}", [weights] * 2
    )


@pytest.mark.parametrize("scale", [1, 1e-10, 1e-25, 1e15])
def test_powersgd_recovers_from_zeros_and_ignores_scale(gym, scale):
    generator = torch.Generator().manual_seed(2)
    rank_one = torch.randn(8, 1, generator=generator) * torch.randn(1, 8, generator=generator)
    rank_two = rank_one + torch.randn(8, 1, generator=generator) * torch.randn(1, 8, generator=generator)
    case = Case({"x": torch.zeros(8, 8)}, [[{"x": g * scale}] for g in (0 * rank_one, rank_one, rank_two)])
    (weights,), _ = case.replay(gym, "powersgd:rank=2,error_feedback=false,optimizer=sgd,optimizer.lr=1")
    torch.testing.assert_close(weights["x"] / scale, -rank_one - rank_two, atol=1e-3, rtol=0)


def test_powersgd_sends_whole_what_it_cannot_shrink(gym):
    case = Case.random(nodes=2, steps=2, shapes={"wide": (2, 100), "square": (4, 4), "bias": (9,)})
    expected, wire_bytes = case.replay(gym, "allreduce")
    assert case.check(gym, "powersgd:rank=4", expected, 0) == wire_bytes


def test_sparse_signsgd_costs_the_same_for_any_table_size(gym):
    def run(rows):
        return gym.run(strategy="sparse-signsgd", model=f"gpt-tiny:documents=16,document_rows={rows}")

    assert run(16)["wire_bytes"] == run(100_000)["wire_bytes"]
    assert "no row-sparse table" in gym.refusal("run", "--strategy", "sparse-signsgd:table_lr=0.1")
