"""Python submissions, unmodified."""

import hashlib
import json
import random
import runpy

import numpy as np
import pytest
import torch
from gym import small_run
from hosted import FIRST_LINE_OF_STEP, HABITS, STRATEGIES, printed, stepping


def test_habits_give_what_they_give_in_plain_pytorch(gym, monkeypatch):
    draws = torch.Generator().manual_seed(1)
    start = {name: torch.randn(2, 2, generator=draws) for name in HABITS}
    gradients = [{name: torch.randn(2, 2, generator=draws) for name in HABITS} for _ in range(7)]

    model = torch.nn.Module()
    for name, values in start.items():
        model.register_parameter(name, torch.nn.Parameter(values.clone()))
    monkeypatch.setattr(torch, "compile", lambda function: function)
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(0)
    strategy = runpy.run_path(STRATEGIES / "habits.py", run_name=__name__)["STRATEGY"]
    strategy._init_node(model, 0, 1)
    for step in gradients:
        strategy.zero_grad()
        sum((parameter * step[name]).sum() for name, parameter in model.named_parameters()).backward()
        strategy.step()

    def flat(tensors):
        return {name: tensor.flatten().tolist() for name, tensor in tensors.items()}

    case = {
        "nodes": 2,
        "steps": len(gradients),
        "parameters": [
            {"name": name, "shape": [2, 2], "values": values} for name, values in flat(start).items()
        ],
        "gradients": [[flat(step)] * 2 for step in gradients],
        "expected": {"tolerance": 0, "wire_bytes": 0, "parameters": [flat(model.state_dict())] * 2},
    }
    (gym.folder / "case.json").write_text(json.dumps(case))
    assert "as expected" in gym("replay", "case.json", "--strategy", STRATEGIES / "habits.py").stdout


def test_exo_gyms_classes_agree_with_the_built_in_and_with_the_sandbox(gym):
    file = STRATEGIES / "fedavg.py"
    schedule = "schedule=cosine,schedule.warmup_steps=2,schedule.min_factor=0.1"
    native = gym.run(strategy=f"fedavg:H=2,optimizer.lr=0.01,max_norm=1,{schedule}")
    python, sandboxed = gym.run(strategy=file), gym.run(strategy=file, sandbox=True)
    assert python["wire_bytes"] == native["wire_bytes"] == 3 * 2 * 4 * native["parameters"]
    assert python["val_loss"] == pytest.approx(native["val_loss"], abs=1e-4)
    assert python["weights_hash"] == sandboxed["weights_hash"]
    assert python["plugin_hash"] == hashlib.sha256(file.read_bytes()).hexdigest()
    rates = [
        [rate for (rate,) in gym.query("SELECT learning_rate FROM steps WHERE run_id = ?", run)]
        for run in (1, 2)
    ]
    assert rates[1] == pytest.approx(rates[0])


def test_what_a_strategy_sees_and_prints(gym):
    (gym.folder / "neighbour.py").write_text("VALUE = 7\n")
    body = """
    import json, random, neighbour, numpy
    model = self.model
    try:
        model(torch.zeros(1, 4))
    except RuntimeError as error:
        forward = str(error)
    print(json.dumps({
        "names": [name for name, _ in model.named_parameters()],
        "shape": list(model.transformer.h[0].attn.c_attn.weight.shape),
        "tied": model.lm_head.weight is model.transformer.wte.weight,
        "layers": [type(m).__name__ for m in (model.transformer.wte, model.transformer.ln_f, model.lm_head)],
        "has gradients": all(bool(p.grad.any()) for p in model.parameters()),
        "forward": forward,
        "max_steps": self.max_steps,
        "neighbour": neighbour.VALUE,
        "draws": [torch.rand(()).item(), numpy.random.rand(), random.random(), hash("text")],
    }))
    os.write(1, b"\\x1b[31m and no newline")
    dist.all_reduce(torch.ones(1), async_op=True)
    """
    result = gym(*small_run(strategy=stepping(gym, body), steps=1, seed=5), "--json")
    run = json.loads(result.stdout)
    seen = printed(gym, run)
    assert seen == printed(gym, run, 1)
    assert seen["names"][:3] == [
        "transformer.wte.weight",
        "transformer.wpe.weight",
        "transformer.h.0.ln_1.weight",
    ]
    assert len(seen["names"]) == 16
    assert (seen["shape"], seen["tied"], seen["has gradients"]) == ([36, 12], True, True)
    assert seen["layers"] == ["Embedding", "LayerNorm", "Linear"]
    assert "cannot run the model's forward pass" in seen["forward"]
    assert (seen["max_steps"], seen["neighbour"]) == (1, 7)
    assert seen["draws"][1:3] == [np.random.RandomState(5).rand(), random.Random(5).random()]
    assert "and no newline" in result.stderr
    assert "\x1b" not in result.stderr
    assert "nothing waited for the call at" in result.stderr
    assert not (gym.folder / "__pycache__").exists()


def test_time_in_the_child_and_its_threads_is_charged(gym):
    body = """
    import threading
    def burn():
        while time.thread_time() < 0.3:
            pass
    worker = threading.Thread(target=burn)
    worker.start()
    worker.join()
    """
    run = gym.run(strategy=stepping(gym, body), nodes=1, steps=2, network="link:bandwidth=1Gbit,latency=1ms")
    assert run["sim_seconds"] >= 0.6


CRASHES = {"auto": "crashed with signal 11", "process": "was killed by signal 11"}


@pytest.mark.parametrize("hosting", CRASHES)
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("1 / ((self.rank, self.steps) != (1, 2))", ["node 1 at step 2: ZeroDivisionError"]),
        ("dist.group.WORLD.send([torch.ones(1)], 5, 0)", ["send: rank 5 is outside 0 to 1"]),
        ("import ctypes; ctypes.string_at(0)", None),
    ],
)
def test_a_failure_names_the_authors_line(gym, body, words, hosting):
    result = gym(*small_run(strategy=stepping(gym, body), hosting=hosting), status=1)
    for word in [*(words or [CRASHES[hosting]]), "probe.py", f"line {FIRST_LINE_OF_STEP}"]:
        assert word in result.stderr
    assert gym.query("SELECT status FROM runs") == [("failed",)]


def test_an_endless_loop_ends_at_the_timeout(gym):
    run = gym.run(strategy=stepping(gym, "while True: time.sleep(1)"), timeout=1, status=1)
    assert "timed out" in run["message"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1\nSTRATEGY = (", ['bad.py", line 2', "SyntaxError"]),
        ("x = 1", ["never defines STRATEGY"]),
        ("\nimport no_such_package\nSTRATEGY = 1", ['bad.py", line 2', "no_such_package"]),
        ("STRATEGY = object()", ["no method _init_node"]),
    ],
)
def test_a_file_that_cannot_load_records_nothing(gym, source, words):
    (gym.folder / "bad.py").write_text(source)
    message = gym.refusal(*small_run(strategy="bad.py"))
    assert all(word in message for word in words)
    assert not gym.database.exists() or gym.query("SELECT id FROM runs") == []


def test_options_are_refused(gym):
    assert "takes no options; set 'H'" in gym.refusal(*small_run(strategy=stepping(gym, "pass") + ":H=3"))


def test_a_file_saved_on_windows_runs(gym):
    source = (gym.folder / stepping(gym, 'print(\'{"word": "café"}\')')).read_text()
    (gym.folder / "my café.PY").write_bytes(source.replace("\n", "\r\n").encode("utf-16"))
    assert printed(gym, gym.run(strategy="my café.PY", steps=1)) == {"word": "café"}
