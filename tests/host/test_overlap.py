"""When a Python strategy's calls complete, and what the clock charges for them."""

import pytest
from gym import mpirun, small_run
from hosted import TEMPLATE, printed, stepping

MICRO = {"model": "gpt-tiny:layers=1,width=16,heads=1,context=8", "steps": 10}
SIZE = 30_144
START = "works = [dist.all_reduce(p.grad, async_op=True) for p in self.model.parameters()]\n"


@pytest.mark.parametrize(
    "ending",
    [
        "for work in works: work.wait()",
        "for future in [work.get_future() for work in works]: future.wait()",
        "torch.futures.wait_all([work.get_future().then(lambda done: done.value()[0]) for work in works])",
        "while works: works.pop().get_future().add_done_callback(lambda done: None)",
    ],
)
def test_calls_overlap_however_they_are_awaited(gym, ending):
    run = gym.run(strategy=stepping(gym, START + ending), network="wan:step=50ms", **MICRO)
    assert run["sim_seconds"] == pytest.approx(10 * (0.05 + 2 * 0.05 + SIZE / 12.5e6))


@pytest.mark.parametrize(("starts_in", "seconds"), [("step", 0.95), ("zero_grad", 0.5)])
def test_a_call_overlaps_the_pass_only_if_the_pass_does_not_wait_for_it(gym, starts_in, seconds):
    start = "self.future = dist.all_reduce(torch.ones(12_500), async_op=True).get_future()"
    wait = "hasattr(self, 'future') and self.future.wait()"
    first, second = (wait, start) if starts_in == "step" else (start, wait)
    (gym.folder / "probe.py").write_text(
        TEMPLATE.format(" " * 8 + second).replace("self.model.zero_grad()", first)
    )
    run = gym.run(strategy="probe.py", network="link:bandwidth=1MB/s,step=50ms", **MICRO)
    assert run["sim_seconds"] == pytest.approx(seconds)


def test_futures_and_their_callbacks_complete_as_in_pytorch(gym):
    body = """
    import json
    def started(value):
        tensor = torch.tensor([value + self.rank])
        return tensor, dist.all_reduce(tensor, async_op=True)
    if self.steps == 1:
        return print(json.dumps({"abandoned": self.abandoned.item()}))
    seen = {}
    _, work = started(1.0)
    def reduce_again(done):
        return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()
    again = work.get_future().then(reduce_again)
    seen["chained"] = again.then(lambda done: done.wait()[0].item() + 0.5).wait()

    tensor, work = started(2.0)
    work.get_future().then(lambda done: tensor.mul_(10))
    work.wait()
    seen["by the work"] = tensor.item()

    own = torch.futures.Future()
    started(3.0)[1].get_future().then(lambda done: own.set_result(done.value()[0].item()))
    both = torch.futures.collect_all([own, started(4.0)[1].get_future()]).wait()
    seen["collected"] = [both[0].wait(), both[1].value()[0].item()]

    tensor, work = started(5.0)
    future = work.get_future().then(lambda done: tensor.neg_())
    dist.barrier()
    seen["by a barrier"] = tensor.item()

    future = dist.broadcast(torch.tensor([7.0 + self.rank]), 0, async_op=True).get_future()
    while not future.done():
        pass
    seen["polled"] = [isinstance(future, torch.futures.Future), torch.jit.wait(future)[0].item()]

    self.abandoned, work = started(6.0)
    work.get_future().then(lambda done: self.abandoned.div_(2))
    print(json.dumps(seen))
    """
    run = gym.run(strategy=stepping(gym, body), steps=2)
    expected = {"chained": 6.5, "by the work": 50, "collected": [7, 9], "by a barrier": -11}
    assert printed(gym, run, 0) == printed(gym, run, 1) == expected | {"polled": [True, 7], "abandoned": 6.5}


@pytest.mark.parametrize("launcher", [(), mpirun(2)], ids=["threads", "ranks"])
def test_groups_of_the_same_members_keep_their_own_order(gym, launcher):
    body = """
    import json
    groups = [dist.group.WORLD, dist.new_group([0, 1]), dist.new_group([0, 1])]
    sums = [torch.full((1 + 250 * (i == 2),), 10.0**i * (self.rank + 1)) for i in range(3)]
    order = [0, 1, 2] if self.rank == 0 else [2, 0, 1]
    for work in [dist.all_reduce(sums[i], group=groups[i], async_op=True) for i in order]:
        work.wait()
    messages = torch.zeros(3, 1)
    for i in order:
        dist.send(torch.tensor([float(i)]), 1 - self.rank, group=groups[i])
    for i in order:
        dist.recv(messages[i], 1 - self.rank, group=groups[i])
    print(json.dumps({"sums": [tensor[0].item() for tensor in sums], "messages": messages.tolist()}))
    """
    settings = {"strategy": stepping(gym, body), "steps": 2, "network": "link:bandwidth=1kB/s,step=0"}
    run = gym.json(*small_run(**settings), launcher=launcher)
    assert printed(gym, run, 0) == printed(gym, run, 1) == {"sums": [3, 30, 300], "messages": [[0], [1], [2]]}
    assert run["sim_seconds"] == pytest.approx(2 * (4 + 4 + 1004 + 12) / 1000)


def test_a_broadcast_is_relayed(gym):
    strategy = stepping(gym, "dist.broadcast(torch.zeros(3750), 2)")
    run = gym.run(strategy=strategy, nodes=4, steps=1, network="link:bandwidth=15kB/s,latency=1s,step=0")
    assert run["sim_seconds"] == pytest.approx(2 + 1)
    assert gym.query("SELECT bytes FROM traffic ORDER BY node") == [
        (10_000,),
        (10_000,),
        (15_000,),
        (10_000,),
    ]


def test_distributed_data_parallel_is_told_what_to_write(gym):
    strategy = stepping(gym, "torch.nn.parallel.DistributedDataParallel(self.model)")
    assert "all_reduce(parameter.grad" in gym.run(strategy=strategy, status=1)["message"]
