"""A hosted strategy that is stopped and resumed ends as one that never stopped."""

import json
import os
import shutil
import signal

import pytest
from gym import ROOT, SMALL_MODEL, small_run
from hosted import HABITS, STRATEGIES, examples, stepping, with_descendants

# Fails at the fifth step, before the strategy has seen that step: in a process of its own, by ending it.
CRASH_ONCE = """
import os, pathlib
class Crashing:
    def __init__(self, inner):
        self.inner, self.steps = inner, 0
    def _init_node(self, *arguments):
        self.inner._init_node(*arguments)
    def zero_grad(self):
        self.steps += 1
        self.inner.max_steps = self.max_steps
        if self.steps == 5 and pathlib.Path("crash").exists():
            assert pathlib.Path("crash").read_text() == "process"
            os._exit(3)
        self.inner.zero_grad()
    def step(self):
        self.inner.step()
"""

WITH_STATE_DICT = """
import threading
import torch
import torch.distributed as dist
class Saved:
    def _init_node(self, model, rank, num_nodes):
        self.lock = threading.Lock()  # cannot be pickled
        self.model, self.optim = model, torch.optim.AdamW(model.parameters())
    def zero_grad(self):
        pass
    def step(self):
        self.optim.step()
        dist.broadcast(self.model.lm_head.weight.data, int(torch.randint(2, ())), dist.new_group())
STRATEGY = Saved()
"""
SAVING = """
Crashing.state_dict = lambda self: {"optim": self.inner.optim.state_dict(), "steps": self.steps}
def load_state_dict(self, state):
    self.steps = state["steps"]
    self.inner.optim.load_state_dict(state["optim"])
Crashing.load_state_dict = load_state_dict
"""

# Across each step it has a future in flight, a message on a new group, and a call that only node 0 has made.
WITH_FUTURES_AND_GROUPS = """
import torch
import torch.distributed as dist
class Overlapping:
    def _init_node(self, model, rank, num_nodes):
        self.weight, self.rank, self.future = model.lm_head.weight, rank, None
    def zero_grad(self):
        self.weight.grad = None
    def step(self):
        if self.future is not None:
            late, message = torch.ones(()), torch.zeros(())
            (self.early if self.rank == 0 else dist.all_reduce(late, group=self.group, async_op=True)).wait()
            dist.recv(message, 1 - self.rank, group=self.group)
            self.weight.data -= self.future.wait() * message
        self.group = dist.new_group()
        dist.send(self.weight.grad.norm(), 1 - self.rank, group=self.group)
        if self.rank == 0 and self.max_steps > (count := vars(self).get("count", 0) + 1):
            self.count, self.early = count, dist.all_reduce(torch.ones(()), group=self.group, async_op=True)
        work = dist.all_reduce(self.weight.grad.clone(), async_op=True)
        self.future = work.get_future().then(lambda done: done.value()[0] / 2)
STRATEGY = Overlapping()
"""

# Two closures share a variable, and one reads globals: one that changes, and one that cannot be pickled.
WITH_CLOSURES = """
import threading
LOCK, RATE = threading.Lock(), 0.1
class Counting:
    def _init_node(self, model, rank, num_nodes):
        count = 0
        def advance():
            nonlocal count
            count += 1
        def rate():
            with LOCK:
                return RATE / count
        self.weight, self.advance, self.rate = model.lm_head.weight, advance, rate
    def zero_grad(self):
        self.weight.grad = None
    def step(self):
        global RATE
        RATE *= 0.9
        self.advance()
        self.weight.data -= self.rate() * self.weight.grad
STRATEGY = Counting()
"""

# The model that habits.py expects.
HABITS_TASK = f"""
import torch
class Model(torch.nn.Module):
    def forward(self, batch):
        return sum((weight @ batch.T).sin().mean() for weight in self.parameters())
MODEL = Model()
for name in {HABITS}:
    MODEL.register_parameter(name, torch.nn.Parameter(torch.randn(2, 2)))
TRAIN_DATASET = VAL_DATASET = torch.randn(64, 2)
"""


def assert_alike(gym, unbroken, resumed):
    for key in ("status", "weights_hash", "wire_bytes", "val_loss"):
        assert resumed[key] == unbroken[key]
    curve = "SELECT step, train_loss, learning_rate, wire_bytes FROM steps WHERE run_id = ?"
    assert gym.query(curve, resumed["id"]) == gym.query(curve, unbroken["id"])


@pytest.mark.parametrize(
    ("source", "ending", "model"),
    [
        ((STRATEGIES / "habits.py").read_text(), "", "task.py"),
        (examples("writing-a-strategy.md")["delayed.py"] + "STRATEGY = Delayed()\n", "", SMALL_MODEL),
        (WITH_STATE_DICT, SAVING, SMALL_MODEL),
        (WITH_FUTURES_AND_GROUPS, "", SMALL_MODEL),
        (WITH_CLOSURES, "", SMALL_MODEL),
    ],
    ids=["habits", "call in flight", "state_dict", "futures and groups", "closures"],
)
def test_python_strategies_resume(gym, source, ending, model):
    (gym.folder / "task.py").write_text(HABITS_TASK)
    (gym.folder / "entry.py").write_text(f"{source}{CRASH_ONCE}{ending}STRATEGY = Crashing(STRATEGY)\n")
    settings = {"strategy": "entry.py", "model": model, "steps": 9}
    unbroken = gym.run(**settings)
    for before, after in (("process", "auto"), ("auto", "process")):
        (gym.folder / "crash").write_text(before)
        stopped = gym.run(checkpoint_every=4, hosting=before, status=1, **settings)
        assert stopped["steps"] == 4
        (gym.folder / "crash").unlink()
        resumed = gym("resume", stopped["id"], "--hosting", after, "--json")
        assert "starts again" not in resumed.stderr
        assert_alike(gym, unbroken, json.loads(resumed.stdout))


@pytest.mark.parametrize(
    ("sent", "where"),
    [
        (signal.SIGINT, {}),
        (signal.SIGINT, {"hosting": "process"}),
        (signal.SIGUSR1, {"hosting": "process"}),
        (signal.SIGUSR1, {"sandbox": True}),
    ],
)
def test_a_signal_to_every_process_spares_the_children_for_the_checkpoint(gym, sent, where):
    body = """
    for weight in self.model.parameters():
        weight.data -= weight.grad * torch.rand(())
    if (self.rank, self.steps) == (0, 2):
        print("waiting")
        time.sleep(2)
    """
    strategy = stepping(gym, body)
    with gym.start(*small_run(strategy=strategy, steps=200, **where), "--json") as process:
        next(line for line in process.stderr if "waiting" in line)
        for member in with_descendants(process.pid):
            os.kill(member, sent)
        stopped = json.loads(process.communicate()[0])
    assert stopped["status"] == "interrupted"
    assert_alike(gym, gym.run(strategy=strategy, steps=200), gym.json("resume", stopped["id"]))


def test_a_sandboxed_cpp_strategy_resumes_with_a_call_in_flight(gym):
    checks = gym.json("check", "streaming-diloco:H=6,delay=2", "--sandbox")["checks"]
    assert {check["name"]: check["status"] for check in checks}["resumes"] == "passed"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("self.steps_to_come = (step for step in range(9))", "Give it state_dict()"),
        ("Probe.work = dist.all_reduce(torch.ones(1), async_op=True)", "a checkpoint cannot see it"),
    ],
)
def test_state_that_cannot_be_saved_is_named(gym, body, words):
    assert words in gym.run(strategy=stepping(gym, body), checkpoint_every=2, status=1)["message"]


def test_an_edit_to_an_imported_neighbour_is_noticed(gym):
    (gym.folder / "parts").mkdir()
    (gym.folder / "parts/rates.py").write_text("RATE = 0.1\n")
    (gym.folder / "helper.py").write_text("from parts.rates import RATE\n")
    (gym.folder / "unrelated.py").write_text("")
    (gym.folder / "mine.py").write_text(
        "import os, helper\n"
        "class Stops:\n"
        "    def _init_node(self, model, rank, num_nodes): self.limit = self.max_steps\n"
        "    def zero_grad(self): pass\n"
        "    def step(self): raise ValueError(f'stopped with {self.limit} planned')\n"
        "STRATEGY = Stops()\n"
    )
    assert "with 6 planned" in gym.run(strategy="mine.py", checkpoint_every=2, status=1)["message"]
    (gym.folder / "unrelated.py").write_text("# edited\n")
    assert "with 6 planned" in gym("resume", 1, status=1).stderr
    (gym.folder / "parts/rates.py").write_text("RATE = 0.2\n")
    assert "has changed since its checkpoint" in gym.refusal("resume", 1)


@pytest.fixture
def first_release(gym):
    """Two runs of delayed.py by locogym 1.0: one unbroken, and its twin killed after a checkpoint."""
    shutil.copytree(ROOT / "tests/fixtures/format-1-hosted", gym.folder, dirs_exist_ok=True)
    return gym


def test_a_checkpoint_of_the_first_release_resumes(first_release):
    unbroken, resumed = first_release.json("show", 1), first_release.json("resume", 2)
    assert (resumed["status"], resumed["wire_bytes"]) == ("finished", unbroken["wire_bytes"])
    assert resumed["val_loss"] == pytest.approx(unbroken["val_loss"], abs=1e-4)  # the CPU may differ


def test_a_checkpoint_of_the_first_release_notices_an_edited_neighbour(first_release):
    neighbour = first_release.folder / "helper.py"
    neighbour.write_text(neighbour.read_text().replace("1.0", "0.5"))
    assert "has changed since its checkpoint" in first_release.refusal("resume", 2)
