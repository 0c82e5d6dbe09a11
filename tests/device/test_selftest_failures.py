"""The self-test fails where it should, and only there."""

import json
import signal
import sys

import pytest
from gym import BUILD, CASES
from pretend_device import use_pretend_device
from selftesting import PATIENT, rows_of, tamper
from stopping import wait_until

sys.path.append(str(BUILD / "share/locogym/python"))


def failing(gym, *checks, devices="cpu", limit=PATIENT):
    report = gym.json("selftest", "--devices", devices, "--only", ",".join(checks), *limit, status=1)
    assert not report["passed"] and report == json.loads((gym.folder / "locogym-selftest.json").read_text())
    return rows_of(report)


def verdicts(rows):
    return {name: (row["status"], row["figure"]) for name, row in rows.items()}


def test_each_wrong_result_fails_its_own_row(gym):
    before = """
if is_tested:
    swap("strategy=signsgd", "strategy=signsgd:lr=0.0007")
    swap("strategy=diloco:H=3", "strategy=diloco:H=3,outer_optimizer.lr=0.65")
    swap("strategy=sparta:p=0.2", "strategy=sparta:p=0.1")
    swap("dropout=0.2", "dropout=0")
    swap("precision=bf16", "precision=fp32")
    swap("lr=1e30", "lr=0.01")
    swap("flip=true", "flip=false")
"""
    after = """
if words[0] == "list":
    result.append({"kind": "optimizer", "name": "lion"})
elif is_tested and result["strategy"] == "powersgd":
    result["wire_bytes"] += 4
elif is_tested and result["strategy"] == "local":
    result["drift"] /= 2
"""
    tamper(gym, before, after)
    expected = {
        "strategies/signsgd": ("failed", "weights"),
        "strategies/diloco": ("failed", "weights"),
        "strategies/sparta": ("failed", "weights"),
        "strategies/powersgd": ("failed", "wire_bytes"),
        "strategies/local": ("failed", "drift"),
        "strategies/all-listed": ("failed", "left out"),
        "models/cnn": ("failed", "worst tensor"),
        "models/dropout": ("failed", "effect of dropout"),
        "models/bf16": ("failed", "effect of bf16"),
        "engine/divergence": ("failed", None),
        "models/gpt-tiny": ("passed", "worst tensor"),
        "models/all-listed": ("passed", "left out"),
    }
    rows = failing(gym, *expected)
    assert verdicts(rows) == expected
    assert rows["strategies/all-listed"]["detail"] == "no check for optimizer lion"
    assert "is finished, not diverged" in rows["engine/divergence"]["detail"]


def test_work_that_fell_back_to_the_cpu_fails(gym):
    use_pretend_device(gym)
    tamper(gym, before='swap("mock:1", "cpu")')
    rows = failing(gym, "strategies/allreduce", "replay/diloco", devices="mock:1")
    assert "it ran on cpu, not on mock:1" in rows["strategies/allreduce"]["detail"]
    assert "it ran on cpu,cpu,cpu, not on mock:1" in rows["replay/diloco"]["detail"]


def test_a_wrong_case_and_a_crash_are_shown_in_the_table(gym):
    case = json.loads((CASES / "diloco.json").read_text())
    cases = gym.folder / "cases"
    cases.mkdir()
    for name in ("right", "crash"):
        (cases / f"{name}.json").write_text(json.dumps(case))
    (cases / "bytes.json").write_text(json.dumps(case | {"expected": case["expected"] | {"wire_bytes": 1}}))
    case["expected"]["parameters"][2]["conv"][5] += 0.25
    (cases / "weights.json").write_text(json.dumps(case))
    tamper(gym, before='if words[1].endswith("crash.json"): sys.exit("no kernel image")', cases=str(cases))
    table = gym("selftest", "--devices", "cpu", "--only", "replay", "--out", "r.json", *PATIENT, status=1)
    lines = {line.split()[0]: " ".join(line.split()[1:]) for line in table.stdout.splitlines() if line}
    assert lines["replay/weights"].startswith("failed largest error 0.25 ≤ 0.0001 mismatch: tensor 'conv'")
    assert "wire_bytes is 6144, but 1 was expected" in lines["replay/bytes"]
    assert lines["replay/crash"] == "failed - - - `locogym replay` ended with status 1. no kernel image"
    assert lines["replay/right"].startswith("passed") and "3 failed, 1 passed" in table.stdout
    assert not json.loads((gym.folder / "r.json").read_text())["passed"]


def test_checks_that_hang_are_stopped_and_the_rest_are_not_run(gym):
    machine = {"devices": ["cpu"], "cores": 1, "memory_bytes": 1}
    tamper(gym, before="time.sleep(600)", machine=machine)
    rows = list(failing(gym, "replay", limit=("--timeout", 5)).values())
    assert len(rows) == len(list(CASES.glob("*.json")))
    assert rows[0]["status"] == "failed" and "was stopped after" in rows[0]["detail"]
    assert rows[-1]["status"] == "not run"


def test_a_signal_ends_it_and_leaves_nothing(gym):
    scratch, lock = gym.folder / "scratch", gym.folder / "pid"
    scratch.mkdir()
    gym.environment["TMPDIR"] = str(scratch)
    tamper(gym, before=f"import os; os.symlink(f'/proc/{{os.getpid()}}/cwd', {str(lock)!r}); time.sleep(600)")
    with gym.start("selftest", "--only", "replay/diloco", *PATIENT) as process:
        has_started = wait_until(lock.is_symlink)
        process.send_signal(signal.SIGINT)
        assert "stopped by a signal" in process.communicate()[1]
    assert has_started and process.returncode == 1
    assert wait_until(lambda: not lock.exists())
    assert not list(scratch.iterdir()) and not list(gym.folder.glob("*.json*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--devices", "cuda:99"), "'cuda:99' is not there"),
        (("--devices", "gpu"), "'gpu' is not a device"),
        (("--out", "absent/r.json"), "--out 'absent/r.json' cannot be written"),
        (("--out", "."), "--out '.' cannot be written"),
        (("--only", "sped"), "there is no 'sped'; choose among speed, python"),
        (("--only", "replay,engine/resumes"), "choose among engine/resume, engine/return, engine/divergence"),
        (("--timeout", "0"), "--timeout"),
    ],
)
def test_bad_input_is_refused_before_any_work(gym, arguments, message):
    assert message in gym.refusal("selftest", *arguments)
    assert not list(gym.folder.iterdir())


def test_replay_refuses_a_device_that_is_not_there(gym):
    assert "'cuda:99' is not there" in gym.refusal("replay", CASES / "diloco.json", "--devices", "cuda:99")


def test_a_missed_target_is_no_failure_but_a_figure_that_is_not_finite_is():
    from locogym.selftest.findings import FAILURES, Figure

    statuses = [Figure("x", measured, 20, "at least", is_target=True).status for measured in (19, 20)]
    assert statuses == ["missed", "met"] and not {*statuses} & {*FAILURES}
    assert Figure("x", float("nan"), 1).as_json().items() >= {"status": "failed", "measured": None}.items()


def test_a_gpu_with_room_gets_the_full_sizes_and_their_targets(tmp_path):
    from locogym.selftest.checks import speed
    from locogym.selftest.processes import Ended
    from locogym.selftest.runs import Runs

    class Recording:
        def new_folder(self):
            return tmp_path

        def locogym(self, *words):
            given = dict(word.removeprefix("--").split("=", 1) for word in words[1:])
            shape = dict.fromkeys(("layers", "heads", "width", "context"))
            record = {"status": "finished", "step_ms": 10, "parameters": 1}
            record["config"] = given | {"model": {"options": shape}, "micro_batch": 8}
            return Ended(record | {"environment": {"devices": [given["devices"]]}}, 0, "")

        def pytorch(self, action, **settings):
            return {"step_ms": 150, "parameters": 1, "loss": 1}

    def outcomes(gibibytes):
        runs = Runs(Recording(), {"devices": ["cuda:0", "cuda:1"], "free_device_bytes": gibibytes << 30})
        findings = [check.measure(runs) for check in speed.CHECKS]
        return [(found.figures[0].status, "stand-in" in found.detail) for found in findings]

    assert outcomes(78) == [("met", False), ("missed", False), ("measured", False)]
    assert outcomes(23) == [("measured", True), ("missed", False), ("measured", False)]
    assert outcomes(7) == [("measured", True)] * 3


def test_the_stacked_rival_has_each_nodes_own_gradients():
    import torch
    from locogym.selftest.pytorch.gpt import Gpt
    from locogym.selftest.pytorch.stacked import StackedGpt

    torch.manual_seed(0)
    models, windows = [Gpt(2, 2, 16, 8) for _ in range(3)], torch.randint(256, (3, 2, 9))
    for weight in (weight for model in models for weight in model.parameters()):
        weight.data += 0.1 * torch.randn_like(weight)
    stacked = StackedGpt(models, heads=2)
    stacked(windows).backward()
    assert len(list(stacked.parameters())) == len(list(models[0].parameters()))
    for node, model in enumerate(models):
        model(windows[node]).backward()
        for name, weight in model.named_parameters():
            torch.testing.assert_close(stacked.named[name].grad[node], weight.grad)
