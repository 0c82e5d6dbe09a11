"""Methods with a server, each against its rule in plain PyTorch, played out in simulated time.

The paces are chosen so that no two nodes act at one instant, except in the tests that say so.
"""

import heapq
import itertools
import json
import math

import pytest
import torch
from live_replaying import Optimized, assert_same, copied, event, fleet, minus, replay_live, size_in_bytes
from replaying import Case
from torch.optim import SGD, Adam

SHAPES = {"w": (3, 4), "b": (5,)}
PACES = (1, 1.371, 2.293)
# The decay makes a Δ depend on the weights that it started from, and the momentum on the rounds before it.
INNER = "optimizer=sgd,optimizer.lr=0.1,optimizer.momentum=0.5,optimizer.weight_decay=0.3"
SOON = 1e-4


class Simulation:
    """Actions in order of time. A method adds `nodes` and a `server`, and notes its updates and bytes."""

    def __init__(self, case):
        self.case, self.now, self.updates, self.wire_bytes = case, 0, 0, 0
        self.agenda, self.order = [], itertools.count()

    def after(self, delay, action, *arguments):
        heapq.heappush(self.agenda, (self.now + delay, next(self.order), action, arguments))

    def send(self, latency, payload, action, *arguments):
        self.wire_bytes += size_in_bytes(payload)
        self.after(latency, action, copied(payload), *arguments)

    def act(self):
        self.now, _, action, arguments = heapq.heappop(self.agenda)
        action(*arguments)

    def run_until(self, time):
        while self.agenda[0][0] <= time:
            self.act()
        self.now = time

    def stops(self, updates, times):
        """Pauses just after each of the first updates, and then at the times."""
        while self.updates < updates:
            before = self.updates
            self.act()
            if self.updates > before:
                self.run_until(self.now + SOON)
                yield self.now
        for time in times:
            assert time > self.now
            self.run_until(time)
            yield time

    def check(self, gym, strategy, network, updates=0, times=(), extras=None, exact_bytes=True):
        for time in self.stops(updates, times):
            options = f"{',' if ':' in strategy else ':'}{INNER}"
            result = replay_live(gym, self.case, strategy + options, network, time, extras)
            where = f"at {time:.4f} s, after {self.updates} updates"
            assert result["steps_by_node"] == [node.steps for node in self.nodes], where
            assert_same({where: result["scored"]}, {where: self.server.weights})
            assert_same({where: result["parameters"]}, {where: [node.shown for node in self.nodes]})
            assert not exact_bytes or result["wire_bytes"] == self.wire_bytes, where
        return result


class Node:
    def __init__(self, case, rank, pace):
        self.case, self.rank, self.pace, self.steps = case, rank, pace, 0
        self.reset()

    def reset(self):
        self.model = Optimized(self.case.start, SGD, lr=0.1, momentum=0.5, weight_decay=0.3)
        self.shown = copied(self.case.start)

    def local_step(self):
        self.model.step(self.case.gradients[self.steps % len(self.case.gradients)][self.rank])

    def end_step(self):
        self.steps += 1
        self.shown = copied(self.model.weights)


class Rounds(Simulation):
    """Workers that take H steps, send Δ and wait for weights. A method adds arrive() and `server`."""

    def __init__(self, case, paces, H, latency=0):
        super().__init__(case)
        self.H, self.latency = H, latency
        self.nodes = [Node(case, rank, pace) for rank, pace in enumerate(paces)]
        for node in self.nodes:
            self.begin_round(case.start, node, H)

    def begin_round(self, weights, node, length):
        node.model.load(weights)
        node.start, node.length, node.taken = weights, length, 0
        node.finish = self.now + length * node.pace
        self.after(node.pace, self.step, node)

    def step(self, node):
        node.local_step()
        node.taken += 1
        self.on_step(node)
        if node.taken == node.length:
            self.send(self.latency, minus(node.start, node.model.weights), self.arrive, node)
        else:
            node.end_step()
            self.after(node.pace, self.step, node)

    def reply(self, weights, node, length=None):
        def restart(weights):
            self.begin_round(weights, node, length or self.H)
            node.end_step()

        self.send(self.latency, weights, restart)

    def interrupt(self, rank, fail, join):
        """The worker must be computing when it fails."""
        node = self.nodes[rank]

        def lose():
            self.agenda = sorted(entry for entry in self.agenda if entry[3] != (node,))
            node.reset()

        def fetch():
            self.on_fetch(node)
            self.send(self.latency, self.server.weights, self.begin_round, node, self.H)

        self.after(fail, lose)
        self.after(join + self.latency, fetch)
        return [event(fail, rank, "fail"), event(join, rank, "join")]

    def on_step(self, node):
        pass

    def on_fetch(self, node):
        pass


class DelayedNesterov:
    def __init__(self, weights, lr, momentum, buffer, c=0):
        self.weights, self.settings, self.arrivals = copied(weights), (lr, momentum, buffer, c), []
        self.m = dict.fromkeys(weights, 0)

    def step(self, delta):
        lr, beta, buffer, c = self.settings
        self.arrivals.append(delta)
        is_full = len(self.arrivals) % buffer == 0
        for name, value in self.weights.items():
            if is_full:
                self.m[name] = beta * self.m[name] + sum(d[name] for d in self.arrivals[-buffer:]) / buffer
            share = 1 - c * buffer + c if is_full else c
            value -= lr * (share * beta * self.m[name] + delta[name] / buffer)


def nesterov_options(key, *values):
    names = ("lr", "momentum", "buffer", "c")
    return ",".join(f"{key}.{name}={value}" for name, value in zip(names, values, strict=True))


def random_case(nodes, shapes=SHAPES):
    # A prime number of steps, so that the gradients' cycle is in phase with no round.
    return Case.random(nodes, steps=23, shapes=shapes)


class AsyncDiloco(Rounds):
    """As in the paper, the server knows every worker's pace and when it will finish."""

    def __init__(self, case, paces, H, server, latency=0, grace=0, dynamic=False):
        super().__init__(case, paces, H, latency)
        self.server, self.grace, self.dynamic = server, grace, dynamic
        self.report_bytes = 8 if grace or dynamic else 0
        self.group, self.groups = [], []

    def on_step(self, node):
        self.wire_bytes += self.report_bytes * (node.taken == 1)

    def arrive(self, delta, node):
        self.server.step(delta)
        self.updates += 1
        if not self.group:
            self.group = [n for n in self.nodes if self.grace and n.finish <= node.finish + self.grace] or [
                node
            ]
        if node is max(self.group, key=lambda n: n.finish):
            fastest = min(n.pace for n in self.nodes)
            for n in self.group:
                self.wire_bytes += self.report_bytes
                self.reply(
                    self.server.weights, n, math.ceil(self.H * fastest / n.pace) if self.dynamic else None
                )
            self.groups.append(len(self.group))
            self.group = []


OUTER = (0.7, 0.6, 3, 0.1)
ASYNC = f"async-diloco:{nesterov_options('outer', *OUTER)}"


@pytest.mark.parametrize(("c", "updates"), [(0, 0), (0.2, 4)])
def test_async_diloco_arrival_by_arrival(gym, c, updates):
    case, outer = random_case(3), (0.7, 0.6, 3, c)
    reference = AsyncDiloco(case, PACES, 2, DelayedNesterov(case.start, *outer), latency=0.11)
    strategy = f"async-diloco:H=2,{nesterov_options('outer', *outer)}"
    reference.check(gym, strategy, fleet(PACES, 0.11), updates, times=[30])


def test_async_dilocos_defaults(gym):
    case = random_case(3)
    reference = AsyncDiloco(case, PACES, 32, DelayedNesterov(case.start, 1.6, 0.9, 32))
    reference.check(gym, "async-diloco", fleet(PACES), times=[1000.5])
    assert reference.updates > 2 * 32


def test_async_diloco_with_a_buffer_of_one_is_pytorchs_nesterov(gym):
    case = random_case(3)
    reference = AsyncDiloco(case, PACES, 2, Optimized(case.start, SGD, lr=0.7, momentum=0.6, nesterov=True))
    strategy = f"async-diloco:H=2,{nesterov_options('outer', 0.7, 0.6, 1, 0)}"
    reference.check(gym, strategy, fleet(PACES), times=[20.5])


def test_arrivals_at_one_instant_are_taken_in_order_of_rank(gym):
    case = random_case(3)
    reference = AsyncDiloco(case, [1] * 3, 2, DelayedNesterov(case.start, *OUTER))
    reference.check(gym, f"{ASYNC},H=2", fleet([1] * 3), times=[6.5])


def test_workers_that_finish_within_the_grace_restart_together(gym):
    # The first rounds end at 3, 3.39 and 3.81 s. The third is within the grace of the second, not the first.
    case, paces = random_case(3), (1, 1.131, 1.271)
    reference = AsyncDiloco(case, paces, 3, DelayedNesterov(case.start, *OUTER), grace=0.5)
    reference.check(gym, f"{ASYNC},H=3,grace=0.5", fleet(paces), updates=2, times=[50])
    assert reference.groups[:2] == [2, 1]


@pytest.mark.parametrize("grace", [0, 0.6])
def test_dynamic_rounds_are_in_proportion_to_speed(gym, grace):
    # The fastest is not node 0, and 5/1.371 and 5/2.293 fall on either side of a half.
    case, paces = random_case(3), (1.371, 1, 2.293)
    reference = AsyncDiloco(case, paces, 5, DelayedNesterov(case.start, *OUTER), grace=grace, dynamic=True)
    reference.check(gym, f"{ASYNC},H=5,dynamic=true,grace={grace}", fleet(paces), times=[50.5])
    assert [node.length for node in reference.nodes] == [4, 5, 3]


def test_a_returning_worker_starts_a_round_from_the_servers_weights(gym):
    # It fails one step into its second round, and the server moves on while it is away.
    case = random_case(3)
    reference = AsyncDiloco(case, PACES, 3, DelayedNesterov(case.start, *OUTER), latency=0.11)
    network = fleet(PACES, 0.11, events=reference.interrupt(1, fail=6.2, join=10.3))
    reference.check(gym, f"{ASYNC},H=3", network, times=[12, 30])


def test_the_published_timetable_of_asynchronous_local_sgd(gym):
    # From the notebook of google-deepmind/asyncdiloco: the arrivals that complete each 800 steps.
    published = [209.0, 406.4, 603.8, 801.4, 999.0, 1207.8, 1404.2, 1600.6, 1800.2, 1998.6]
    paces, strategy = (0.58, 0.75, 1.51, 3.33), "async-diloco:H=20,grace=0.5,optimizer=sgd"
    (gym.folder / "network.json").write_text(json.dumps(fleet(paces)))
    model = "gpt-tiny:layers=1,heads=1,width=2,context=2"
    live = {"clock": "live", "network": "network.json", "duration": "2000s", "steps": None}
    gym.run(strategy=strategy, model=model, nodes=4, batch=1, **live)

    # Rounds with no wait between them are one span, and a Δ arrives as its round ends.
    arrivals = []
    spans = "SELECT node, start_seconds, end_seconds FROM spans WHERE state = 'computing'"
    for node, start, end in gym.query(spans):
        rounds = (end - start) / (20 * paces[node])
        assert end > 1999 - paces[node] or rounds == pytest.approx(round(rounds), abs=1e-6)
        arrivals += [start + k * 20 * paces[node] for k in range(1, int(rounds + 1e-6) + 1)]
    assert sorted(arrivals)[800 // 20 - 1 :: 800 // 20] == pytest.approx(published, abs=1e-6, rel=0)

    # The server has taken in every one of them: here its weight counts their steps.
    case = Case({"x": torch.zeros(1)}, [[{"x": -torch.ones(1)}] * 4])
    counter = f"{strategy},optimizer.lr=1,{nesterov_options('outer', 1, 0, 1, 0)}"
    assert replay_live(gym, case, counter, fleet(paces), published[-1] + SOON)["scored"]["x"] == 8000


class FedBuff(Rounds):
    def __init__(self, case, paces, H, K, exponent, server, latency=0):
        super().__init__(case, paces, H, latency)
        self.K, self.exponent, self.server = K, exponent, server
        self.buffer, self.versions, self.stalenesses = [], dict.fromkeys(self.nodes, 0), set()

    def on_fetch(self, node):
        self.versions[node] = self.updates

    def arrive(self, delta, node):
        staleness = self.updates - self.versions[node]
        self.stalenesses.add(staleness)
        self.buffer.append(((1 + staleness) ** -self.exponent, delta))
        if len(self.buffer) == self.K:
            self.server.step({name: sum(w * d[name] for w, d in self.buffer) for name in delta})
            self.buffer = []
            self.updates += 1
        self.versions[node] = self.updates
        self.reply(self.server.weights, node)


def test_fedbuff_by_default_steps_by_the_mean_of_its_buffer(gym):
    case = random_case(3)
    reference = FedBuff(case, PACES, 2, 4, 0, Optimized(case.start, SGD, lr=1 / 4))
    reference.check(gym, "fedbuff:H=2,K=4", fleet(PACES), times=[20.5])


def test_fedbuff_weighs_by_staleness_update_by_update(gym):
    case = random_case(3)
    reference = FedBuff(
        case, PACES, 2, 2, 0.5, Optimized(case.start, SGD, lr=0.4, momentum=0.6), latency=0.11
    )
    strategy = "fedbuff:H=2,K=2,staleness_exponent=0.5,outer_optimizer.lr=0.4,outer_optimizer.momentum=0.6"
    reference.check(gym, strategy, fleet(PACES, 0.11), updates=2, times=[30])
    assert reference.stalenesses >= {0, 1, 2}


def test_fedbuff_with_adam_counts_a_returning_workers_staleness_from_its_fetch(gym):
    case = random_case(3)
    reference = FedBuff(case, PACES, 2, 2, 2, Optimized(case.start, Adam, lr=0.05))
    network = fleet(PACES, events=reference.interrupt(1, fail=4.5, join=14.3))
    strategy = "fedbuff:H=2,K=2,staleness_exponent=2,outer_optimizer=adam,outer_optimizer.lr=0.05"
    reference.check(gym, strategy, network, times=[30.5])


class Region:
    def __init__(self, weights, settings):
        self.server, self.merged, self.arrivals = DelayedNesterov(weights, *settings), copied(weights), 0


class Halos(Rounds):
    """Nodes 0 and 2 are one region, and 1 and 3 the other."""

    def __init__(self, case, paces, H, K, alpha, regional, main, near, far):
        super().__init__(case, paces, H, near)
        self.K, self.alpha, self.far = K, alpha, far
        self.server = DelayedNesterov(case.start, *main)
        self.regions = [Region(case.start, regional) for _ in range(2)]
        self.arrivals_while_waiting = []
        members = {"east": [0, 2], "west": [1, 3]}
        regions = {name: {"nodes": nodes, "latency": f"{near}s"} for name, nodes in members.items()}
        self.network = fleet(paces, far, regions=regions)

    def arrive(self, delta, node):
        region = self.regions[node.rank % 2]
        region.server.step(delta)
        self.reply(region.server.weights, node)
        region.arrivals += 1
        if region.arrivals == self.K:
            self.send(self.far, minus(region.merged, region.server.weights), self.arrive_globally, region)

    def arrive_globally(self, delta, region):
        self.server.step(delta)
        self.updates += 1
        self.send(self.far, self.server.weights, self.merge, region)

    def merge(self, weights, region):
        for name, value in region.server.weights.items():
            value.copy_((1 - self.alpha) * value + self.alpha * weights[name])
        self.arrivals_while_waiting.append(region.arrivals - self.K)
        region.merged, region.arrivals = copied(region.server.weights), 0


HALOS_PACES = (1, 1.171, 1.433, 1.877)


@pytest.mark.parametrize(("far", "updates"), [(0.017, 0), (1.93, 3)])
def test_halos_regions_carry_on_while_they_wait_to_merge(gym, far, updates):
    regional, main = (0.9, 0.6, 2, 0.1), (0.8, 0.5, 3, 0.2)
    reference = Halos(random_case(4), HALOS_PACES, 2, 3, 0.4, regional, main, near=0.013, far=far)
    options = f"{nesterov_options('regional', *regional)},{nesterov_options('global', *main)}"
    reference.check(gym, f"halos:H=2,K=3,alpha=0.4,{options}", reference.network, updates, times=[45])
    assert len(reference.arrivals_while_waiting) > 6
    assert (max(reference.arrivals_while_waiting) >= 3) == (far > 1)


def test_halos_defaults(gym):
    reference = Halos(random_case(4), HALOS_PACES, 8, 32, 0.25, (3.2, 0.9, 16), (0.3, 0.5, 2), 0.013, 3.1)
    reference.check(gym, "halos", reference.network, times=[420])
    assert reference.updates >= 4


TENSORS = {"small": (4,), "table": (5, 2), "large": (4, 4), "bias": (7,), "square": (3, 3)}
ROLES = {"table": {"role": "embedding"}}
# Sizes 16, 10, 9, 7 and 4, each into the lightest fragment so far.
FRAGMENTS = {
    2: [["large", "bias"], ["table", "square", "small"]],
    3: [["large"], ["table", "small"], ["square", "bias"]],
    7: [["large"], ["table"], ["square"], ["bias"], ["small"], [], []],
}


def merged(name, deltas, weights):
    deltas, weights = torch.stack(deltas), torch.tensor(weights) / sum(weights)
    if name == "table":
        return torch.tensordot(weights, deltas, 1)
    lengths = deltas.flatten(1).norm(dim=1)
    direction = torch.tensordot(weights / lengths, deltas, 1)
    return weights @ lengths * direction / direction.norm()


class Decoupled(Simulation):
    """A learner acts between steps: it takes in the updates that have come, then answers the newest call.

    Only fragments count in `wire_bytes`. A fragment travels with its report, so synchronising takes no time.
    """

    def __init__(self, case, paces, H, quorum, gamma=0, tau=2, latency=0, server=None):
        super().__init__(case)
        self.fragments, self.quorum, self.gamma, self.tau = FRAGMENTS[H], quorum, gamma, tau
        self.latency, self.step_time = latency, min(paces)
        self.server = server or Optimized(case.start, SGD, lr=0.7, momentum=0.9, nesterov=True)
        self.nodes = [Node(case, rank, pace) for rank, pace in enumerate(paces)]
        self.merges = []
        for node in self.nodes:
            node.inbox, node.calls, node.received_at = [], [], dict.fromkeys(case.start, 0)
            self.after(node.pace, self.step, node)
        self.call(0)

    def call(self, turn):
        self.turn, self.called_at, self.answers = turn, self.now, []
        for node in self.nodes:
            self.after(self.latency, node.calls.append, turn)

    def step(self, node):
        node.local_step()
        for values in node.inbox:
            node.model.load(values)
            node.received_at |= dict.fromkeys(values, node.steps + 1)
        node.end_step()
        for turn in node.calls[-1:]:
            names = self.fragments[turn % len(self.fragments)]
            steps = node.steps - node.received_at[names[0]] if names else 0
            self.send(self.latency, {name: node.shown[name] for name in names}, self.arrive, turn, steps)
        node.inbox.clear()
        node.calls.clear()
        self.after(node.pace, self.step, node)

    def arrive(self, values, turn, steps):
        if turn != self.turn:
            return
        self.answers.append((values, steps))
        if len(self.answers) == len(self.nodes):
            self.update(turn)
        elif len(self.answers) == self.quorum:
            slack = self.tau * self.step_time - (self.now - self.called_at)
            self.after(max(0, self.gamma * slack), self.update, turn)

    def update(self, turn):
        if turn != self.turn:
            return
        # With as many tokens in every step, tokens²/steps is in proportion to the steps.
        weights = [steps for _, steps in self.answers if steps]
        if weights:
            deltas = [minus(self.server.weights, values) for values, steps in self.answers if steps]
            self.server.step({name: merged(name, [d[name] for d in deltas], weights) for name in deltas[0]})
            for node in self.nodes:
                self.send(self.latency, {n: self.server.weights[n] for n in deltas[0]}, node.inbox.append)
            self.merges.append(weights)
            self.updates += 1
        self.call(turn + 1)

    def check(self, gym, strategy, network, updates=0, times=()):
        return super().check(gym, strategy, network, updates, times, ROLES, exact_bytes=False)


def test_decoupled_diloco_fragment_by_fragment(gym):
    reference = Decoupled(random_case(3, TENSORS), PACES, H=3, quorum=3)
    reference.check(gym, "decoupled-diloco:H=3,quorum=3", fleet(PACES), updates=3, times=[30.5])
    # The steps behind each Δ, in order of arrival.
    assert reference.merges[:3] == [[1, 1, 1], [2, 3, 2], [5, 4, 3]]


def test_decoupled_diloco_spends_a_turn_on_an_empty_fragment(gym):
    # Adam's bias correction shows that a fragment counts only its own updates.
    case = random_case(3, TENSORS)
    reference = Decoupled(case, PACES, H=7, quorum=3, server=Optimized(case.start, Adam, lr=0.1))
    strategy = "decoupled-diloco:H=7,quorum=3,outer_optimizer=adam,outer_optimizer.lr=0.1"
    reference.check(gym, strategy, fleet(PACES), times=[40.5])
    assert reference.turn > 2 * 7


@pytest.mark.parametrize("quorum", [1, 2])
def test_decoupled_diloco_goes_on_at_the_quorum_and_drops_late_fragments(gym, quorum):
    reference = Decoupled(random_case(3, TENSORS), PACES, H=3, quorum=quorum, latency=0.11)
    reference.check(gym, f"decoupled-diloco:H=3,quorum={quorum},gamma=0", fleet(PACES, 0.11), times=[30.5])
    assert max(map(len, reference.merges)) == quorum


@pytest.mark.parametrize(("gamma", "tau", "times"), [(0.5, 2, [1.49, 1.51, 3.71]), (0.25, 3, [1.51, 3.61])])
def test_decoupled_diloco_waits_for_more_for_a_share_of_the_slack(gym, gamma, tau, times):
    # Node 0 makes the first quorum at 1 s, and the wait ends at 1.5 s. It makes the third at 3 s, 0.6 s after
    # the call, and that wait ends at 3.7 s or at 3.6 s. The second ends early, when all have answered.
    paces = (1, 1.19, 1.9)
    reference = Decoupled(random_case(3, TENSORS), paces, H=3, quorum=1, gamma=gamma, tau=tau)
    reference.check(gym, f"decoupled-diloco:H=3,gamma={gamma},tau={tau}", fleet(paces), times=times)
    assert [len(weights) for weights in reference.merges] == [2, 3, 2]


def test_decoupled_dilocos_learners_never_wait_and_move_one_fragment_an_update(gym):
    strategy, network = "decoupled-diloco:H=2,quorum=3", fleet(PACES, 1.73)
    reference = Decoupled(random_case(3, TENSORS), PACES, H=2, quorum=3, latency=1.73)
    result = reference.check(gym, strategy, network, times=[40.5])
    assert result["steps_by_node"] == [int(40.5 / pace) for pace in PACES]
    # Reports and calls do not grow with the model.
    doubled = random_case(3, {name: (2, *shape) for name, shape in TENSORS.items()})
    more = replay_live(gym, doubled, strategy, network, 40.5)["wire_bytes"] - result["wire_bytes"]
    assert more == reference.wire_bytes


@pytest.mark.parametrize("stragglers", [(10.37,), (10.37, 1000)], ids=["one", "two"])
def test_stragglers_do_not_slow_decoupled_dilocos_server(gym, stragglers):
    # With two, one may make the quorum while the other is far from answering.
    # RMSprop with no memory steps by the sign of Δ, so each weight counts its fragment's updates.
    counter = "outer_optimizer=rmsprop,outer_optimizer.lr=1,outer_optimizer.alpha=0"
    paces, names = (1, *stragglers), "abcd"
    case = Case(dict.fromkeys(names, torch.zeros(1)), [[dict.fromkeys(names, -torch.ones(1))] * len(paces)])
    strategy = f"decoupled-diloco:H=4,quorum=1,optimizer=sgd,optimizer.lr=1,{counter}"
    updates = round(sum(replay_live(gym, case, strategy, fleet(paces), 200.9)["scored"].values()).item())
    # Alone, node 0 brings one update a step. A straggler's step may take up one of the server's turns.
    assert 200 - sum(200 // pace for pace in stragglers) <= updates <= sum(200 // pace for pace in paces)
