"""The engine and every strategy off the CPU.

`make test` uses the two pretend GPUs of mock/ledger.hpp. `make test-gpu` names real ones in
LOCOGYM_TEST_DEVICES.
"""

import os

import pytest
from gym import BUILD, EVERY_STRATEGY, SMALL_MODEL, mpirun, probe, small_run
from stopping import record_of
from suites import study

REAL = os.environ.get("LOCOGYM_TEST_DEVICES")
DEVICES = REAL or "mock:0,mock:1"
MODEL = f"{SMALL_MODEL},documents=4"
needs_mock = pytest.mark.skipif(bool(REAL), reason="it needs the mock's exact arithmetic or its memory limit")


@pytest.fixture
def gym(gym):
    if not REAL:
        gym.environment["LD_PRELOAD"] = str(BUILD / "tests/mock_device.so")
    return gym


@pytest.mark.parametrize(
    "strategy", [*EVERY_STRATEGY, probe("gossips")], ids=lambda spec: spec.split("/")[-1]
)
def test_a_strategy_trains_as_on_the_cpu(gym, strategy):
    settings = {"strategy": strategy, "model": MODEL, "nodes": 3, "steps": 10, "eval_every": 5}
    expected, got = gym.run(devices="cpu", **settings), gym.run(devices=DEVICES, **settings)
    assert got["environment"]["devices"][0] != "cpu"
    assert got["val_loss"] == pytest.approx(expected["val_loss"], abs=5e-3)
    # The votes' sizes depend on which are exactly zero.
    assert got["wire_bytes"] == pytest.approx(expected["wire_bytes"], rel=0.2 if strategy == "signsgd" else 0)
    assert (got["merge_bytes"] == 0) == (expected["merge_bytes"] == 0)


@pytest.mark.parametrize("optimizer", ["adam", "sgd", "rmsprop", "adagrad"])
def test_optimizers_with_clipping_and_accumulation(gym, optimizer):
    settings = {"strategy": f"allreduce:optimizer={optimizer},max_norm=0.5", "micro_batch": 1}
    expected = gym.run(devices="cpu", **settings)["val_loss"]
    assert gym.run(devices=DEVICES, **settings)["val_loss"] == pytest.approx(expected, abs=5e-3)


def test_compute_time_comes_from_the_devices_events(gym):
    run = gym.run(devices=DEVICES, strategy="local", model=f"{MODEL},dropout=0.1", network="datacenter")
    assert 0 < run["sim_seconds"] < run["wall_seconds"]


def test_a_checkpoint_moves_between_devices_and_ranks(gym):
    settings = {"nodes": 4, "steps": 8, "model": MODEL, "devices": DEVICES}
    unbroken = gym.run(strategy=probe("gossips"), **settings)
    gym.run(strategy=probe("gossips", interrupt=2), status=1, **settings)
    preload = ["-x", f"LD_PRELOAD={gym.environment.pop('LD_PRELOAD', '')}"]
    resumed = gym.json(
        "resume", 2, "--devices", DEVICES, "--save", "m.safetensors", launcher=[*mpirun(2), *preload]
    )
    assert resumed["val_loss"] == pytest.approx(unbroken["val_loss"], abs=1e-4)
    assert REAL or record_of(gym, 2) == record_of(gym, 1)


def test_bf16(gym):
    usual, narrow = gym.run(devices=DEVICES), gym.run(devices=DEVICES, precision="bf16")
    assert narrow["val_loss"] != usual["val_loss"] and narrow["val_loss"] == pytest.approx(
        usual["val_loss"], abs=1e-2
    )


@needs_mock
def test_running_out_of_memory_names_the_setting_and_auto_finds_what_fits(gym):
    gym.environment["MOCK_DEVICE_BYTES"] = "4000000"
    settings = {"devices": "mock:0", "batch": 64, "steps": 2}
    assert "out of memory. Lower --micro-batch" in gym.run(status=1, **settings)["message"]
    assert 1 < gym.run(micro_batch="auto", **settings)["config"]["micro_batch"] < 64
    assert gym.run(micro_batch="auto", batch=64, steps=1, devices="cpu")["config"]["micro_batch"] == 64
    assert "not even one sample fits" in gym.refusal(*small_run(micro_batch="auto", nodes=64, **settings))


@needs_mock
def test_a_device_that_is_not_there(gym):
    assert gym.run(devices="mock")["environment"]["devices"] == ["mock:0", "mock:1"]
    assert "'mock:2' is not there: LibTorch sees 2" in gym.refusal(*small_run(devices="mock:0,mock:2"))


def test_a_result_on_one_kind_of_device_does_not_answer_for_another(gym):
    def ids(devices):
        return [
            trial["id"] for trial in gym.json(*study("sweep", "--vary", "seed=1", devices=devices))["trials"]
        ]

    assert (ids("cpu"), ids(DEVICES), ids(DEVICES.partition(",")[0]), ids("cpu")) == ([1], [2], [2], [1])
