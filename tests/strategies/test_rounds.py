"""Methods that work in rounds of local steps, each against its rule in plain PyTorch."""

import pytest
import torch
from replaying import Case, Stream, as_matrix, mean, tiles, top_k_mask

SGD = "optimizer=sgd,optimizer.lr=0.1"


def local_steps(case):
    """Yields the step and all replicas after each step of SGD. The caller may change them."""
    replicas = case.replicas()
    for t, gradients in enumerate(case.gradients):
        for replica, gradient in zip(replicas, gradients, strict=True):
            for name in replica:
                replica[name] = replica[name] - 0.1 * gradient[name]
        yield t, replicas


def outer_loop(case, is_due, lr, momentum=0.0, decay=0.0, compress=lambda x: x, merge=mean):
    """DiLoCo with Nesterov momentum and error feedback."""
    anchor, velocity, errors = case.replicas()[0], case.zeros()[0], case.zeros()
    for t, replicas in local_steps(case):
        for name in anchor if is_due(t) else ():
            sent = []
            for replica, error in zip(replicas, errors, strict=True):
                error[name] = decay * error[name] + anchor[name] - replica[name]
                sent.append(compress(error[name]))
                error[name] = error[name] - sent[-1]
            delta = merge(sent)
            velocity[name] = momentum * velocity[name] + delta
            anchor[name] = anchor[name] - lr * (delta + momentum * velocity[name])
            for replica in replicas:
                replica[name] = anchor[name]
    return replicas


def every(period):
    return lambda t: (t + 1) % period == 0


def two_bit(x, uniform=False):
    centre, step = x.mean(), (1.5 * x.std() if x.numel() > 1 else 1)
    codes = ((x - centre) / step + 2).round().clamp(0, 3)
    if uniform:
        return centre + (codes - 2) * step
    return sum((codes == code) * x[codes == code].mean() for code in codes.unique())


def test_diloco_by_hand(gym):
    # From 1.0 the workers reach 0.8 and 0.6, so Δ = 0.3; then Δ = 0.1; then Δ = -0.2.
    gradients = [[{"x": torch.tensor(float(g))} for g in step] for step in [(2, 4), (0, 2), (-1, -3)]]
    for options, expected in [
        ("outer_optimizer.lr=1,outer_optimizer.momentum=0", (0.7, 0.6, 0.8)),
        # With μ = 0.5 the buffer is 0.3, 0.25 and -0.075, and φ moves by Δ + μb.
        ("outer_optimizer.lr=1,outer_optimizer.momentum=0.5", (0.55, 0.325, 0.5625)),
    ]:
        for rounds, value in enumerate(expected, 1):
            case = Case({"x": torch.tensor(1.0)}, gradients[:rounds])
            case.check(gym, f"diloco:H=1,{SGD},{options}", [{"x": torch.tensor(value)}] * 2, 1e-6)


@pytest.mark.parametrize("nodes", [1, 3])
def test_diloco(gym, nodes):
    case = Case.random(nodes, steps=10)
    case.check(gym, f"diloco:H=3,{SGD}", outer_loop(case, every(3), 0.7, 0.9))


def test_diloco_with_outer_rate_1_and_no_momentum_is_fedavg(gym):
    case = Case.random(nodes=3, steps=10)
    expected, wire_bytes = case.replay(gym, "fedavg:H=3")
    assert (
        case.check(gym, "diloco:H=3,outer_optimizer.lr=1,outer_optimizer.momentum=0", expected, 1e-6)
        == wire_bytes
    )


def test_fedavg_with_sgd_at_every_step_is_allreduce(gym):
    case = Case.random(nodes=3, steps=4)
    case.check(gym, f"fedavg:{SGD}", case.replay(gym, f"allreduce:{SGD}")[0], 1e-6)


def test_fedavg_islands(gym):
    case = Case.random(nodes=5, steps=8)
    for t, replicas in local_steps(case):
        for island in Stream(t).groups(5, 3) if t % 2 else ():
            average = {name: mean(replicas[i][name] for i in island) for name in case.start}
            for i in island:
                replicas[i].update(average)
    size = 4 * sum(value.numel() for value in case.start.values())
    assert case.check(gym, f"fedavg:H=2,island_size=3,{SGD}", replicas) == 4 * (2 * 2 + 2 * 1) * size


def test_fedavg_with_a_share_of_the_nodes(gym):
    case = Case.random(nodes=5, steps=8)
    for t, replicas in local_steps(case):
        if t % 2:
            drawn = Stream(t).groups(5, 2)[0]
            average = {name: mean(replicas[i][name] for i in drawn) for name in case.start}
            for replica in replicas:
                replica.update(average)
    size = 4 * sum(value.numel() for value in case.start.values())
    assert case.check(gym, f"fedavg:H=2,participation=0.4,{SGD}", replicas) == 4 * (1 + 4) * size


@pytest.mark.parametrize("codec", ["2bit", "2bit-uniform"])
def test_diloco_in_two_bits(gym, codec):
    case = Case.random(nodes=3, steps=8)
    expected = outer_loop(case, every(2), 0.7, 0.9, 1, lambda x: two_bit(x, codec != "2bit"))
    case.check(gym, f"diloco:H=2,codec={codec},{SGD}", expected)


def test_muloco_is_diloco_with_the_authors_settings_around_muon(gym):
    case = Case.random(nodes=2, steps=8)
    case.check(gym, f"muloco:H=2,codec=2bit,{SGD}", outer_loop(case, every(2), 0.8, 0.9, 0.9, two_bit))
    case = Case.random(nodes=2, steps=31)
    for strategy, optimizer in [("muloco", "muon-spectral"), ("muloco:optimizer=muon", "muon")]:
        expected, _ = case.replay(gym, f"diloco:H=30,optimizer={optimizer},outer_optimizer.lr=0.8")
        case.check(gym, strategy, expected, 0)


def test_mulocos_muon_and_the_adamw_that_shares_its_rate(gym):
    iterations = [(4.0848, -6.8946, 2.9270), (3.9505, -6.3029, 2.6377), (3.7418, -5.5913, 2.3037)]
    iterations += [(2.8769, -3.1427, 1.2046), (2.8366, -3.0525, 1.2012)]
    case = Case.random(nodes=1, steps=4)
    weights, momenta = case.replicas()[0], case.zeros()[0]
    adamw = torch.optim.AdamW([weights["b"]], lr=0.05, betas=(0.9, 0.99), weight_decay=0.2)
    for (gradient,) in case.gradients:
        weights["b"].grad = gradient["b"]
        adamw.step()
        for name in ("w", "conv", "tall"):
            x = as_matrix(momenta[name].mul_(0.9).add_(gradient[name])).double()
            x = x / x.norm()
            for a, b, c in iterations:
                x = a * x + (b * x @ x.T + c * x @ x.T @ x @ x.T) @ x
            as_matrix(weights[name]).mul_(1 - 0.05 * 0.2).sub_(0.05 * (x.shape[0] / x.shape[1]) ** 0.5 * x)
    case.check(gym, "muloco:optimizer.lr=0.05,optimizer.weight_decay=0.2", [weights])


def test_diloco_topk_with_staged_periods(gym):
    case = Case.random(nodes=3, steps=13)

    def compress(x):
        return x * top_k_mask(x, max(1, int(0.05 * x.numel())))

    expected = outer_loop(case, lambda t: t in (1, 3, 7, 11), 1, 0, 1, compress)
    case.check(gym, f"diloco-topk:k_ratio=0.05,H=2@0/4@5,{SGD}", expected)


@pytest.mark.parametrize("divisor", ["nodes", "senders"])
def test_sparseloco(gym, divisor):
    case = Case.random(nodes=3, steps=8, shapes={"w": (128, 70), "conv": (6, 2, 3, 3), "b": (67,)})

    def compress(x):
        kept = torch.zeros_like(x, dtype=torch.bool)
        for tile, marks in zip(tiles(x, 64), tiles(kept, 64), strict=True):
            marks.copy_(top_k_mask(tile, max(1, round(tile.numel() * 256 / 4096))))
        return torch.zeros_like(x).masked_scatter(kept, two_bit(x[kept]))

    def by_senders(sent):
        return sum(sent) / sum(q != 0 for q in sent).clamp(min=1)

    expected = outer_loop(case, every(2), 1, 0, 0.95, compress, mean if divisor == "nodes" else by_senders)
    case.check(gym, f"sparseloco:H=2,topk=256,divisor={divisor},{SGD}", expected)


def e3m0(x):
    levels = torch.tensor([0] + [2.0**-i for i in range(7)])
    parts = []
    for bucket in x.split(256):
        scaled = levels * bucket.abs().max()
        parts.append(bucket.sign() * scaled[(bucket.abs()[:, None] - scaled).abs().argmin(1)])
    return torch.cat(parts)


@pytest.mark.parametrize("codec", ["e3m0", "none"])
def test_streaming_diloco(gym, codec):
    case = Case.random(nodes=3, steps=23)
    blocks = {"w": {"block": 0}, "conv": {"block": 1}, "tall": {"block": 2}, "b": {"block": 3}}
    fragments = [["w", "tall"], ["conv", "b"]]

    def flat(replica, p):
        return torch.cat([replica[name].flatten() for name in fragments[p]])

    anchors, velocities, in_flight = [flat(case.start, p) for p in (0, 1)], [0, 0], {}
    for t, replicas in local_steps(case):
        for p, names in enumerate(fragments):
            if t + 1 in range(6 + 3 * p, 99, 6):
                deltas = [anchors[p] - flat(replica, p) for replica in replicas]
                in_flight[t + 2, p] = mean(map(e3m0, deltas) if codec == "e3m0" else deltas)
            if (t, p) in in_flight:
                velocities[p] = 0.9 * velocities[p] + in_flight[t, p]
                anchors[p] = anchors[p] - 0.4 * (in_flight[t, p] + 0.9 * velocities[p])
                for name, part in zip(
                    names, anchors[p].split([case.start[n].numel() for n in names]), strict=True
                ):
                    for replica in replicas:
                        replica[name] = 0.25 * replica[name] + 0.75 * part.view_as(replica[name])
    case.check(gym, f"streaming-diloco:H=6,delay=2,alpha=0.25,codec={codec},{SGD}", replicas, extras=blocks)


def test_streaming_in_one_fragment_without_delay_is_diloco(gym):
    case = Case.random(nodes=2, steps=10)
    options = "H=3,fragments=1,delay=0,alpha=0,codec=none,outer_optimizer.lr=0.7"
    case.check(gym, f"streaming-diloco:{options}", case.replay(gym, "diloco:H=3")[0], 0)


@pytest.mark.parametrize(("gamma", "copies"), [(0.7, 1), (0.3, 2)])
def test_noloco(gym, gamma, copies):
    case = Case.random(nodes=4, steps=8)
    anchors, momenta = case.replicas(), case.zeros()
    for t, replicas in local_steps(case):
        for pair in Stream(t).groups(4, 2) if t % 2 else ():
            for name in case.start:
                progress = mean(replicas[j][name] - anchors[j][name] for j in pair)
                centre = mean(anchors[j][name] for j in pair)
                for i in pair:
                    momenta[i][name] = (
                        0.5 * momenta[i][name] + 0.7 * progress + gamma * (centre - anchors[i][name])
                    )
                    replicas[i][name] = anchors[i][name] = anchors[i][name] + momenta[i][name]
    size = 4 * sum(value.numel() for value in case.start.values())
    assert case.check(gym, f"noloco:H=2,gamma={gamma},{SGD}", replicas) == 4 * 4 * copies * size


def selections(gym, options, steps, size):
    """Which weights SPARTA averages at each step, read from a run cut short after it."""
    found = []
    for t in range(steps):
        # Only the last step has gradients, so only the weights selected then agree at the end.
        quiet = [[{"x": torch.zeros(size)}] * 2] * t
        case = Case({"x": torch.zeros(size)}, [*quiet, [{"x": torch.zeros(size)}, {"x": torch.ones(size)}]])
        (first, second), _ = case.replay(gym, f"sparta:{options},{SGD}")
        found.append(frozenset((first["x"] == second["x"]).nonzero().flatten().tolist()))
    return found


@pytest.mark.parametrize("selector", ["sequential", "partitioned"])
def test_sparta_cycles_cover_every_weight_once(gym, selector):
    steps = selections(gym, f"p=0.4,selector={selector}", 6, 50)
    assert [len(chosen) for chosen in steps] == [17, 17, 16] * 2
    assert frozenset.union(*steps[:3]) == frozenset.union(*steps[3:]) == frozenset(range(50))
    assert (steps[:3] == steps[3:]) == (selector == "sequential")


def test_sparta_picks_each_weight_independently(gym):
    first, second = selections(gym, "p=0.2", 2, 20_000)
    # Each count is within four deviations of its binomial mean.
    assert abs(len(first) - 4000) < 230
    assert abs(len(first & second) - 800) < 115
    assert abs(sum(i + 1 in first for i in first) - 800) < 130
    assert selections(gym, "p=1", 1, 9) == [frozenset(range(9))]
    assert selections(gym, "p=1e-9", 1, 10) == [frozenset()]
