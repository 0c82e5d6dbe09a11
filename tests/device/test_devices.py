"""The engine and every strategy off the CPU.

`make test` uses the two pretend GPUs of mock/ledger.hpp. `make test-gpu` names real ones in
LOCOGYM_TEST_DEVICES.
"""

import json
import random

import numpy as np
import pytest
import torch
from data_files import idx_files, npy, pictures, write
from gym import EVERY_STRATEGY, SMALL_MODEL, mpirun, probe, small_run
from pretend_device import DEVICES, REAL, use_pretend_device
from safetensors.torch import load_file
from stopping import record_of
from suites import study

MODEL = "gpt-tiny:layers=1,heads=2,width=16,context=24,documents=4"  # heads that suit fused attention
needs_mock = pytest.mark.skipif(bool(REAL), reason="it needs the mock's exact arithmetic or its memory limit")


@pytest.fixture
def gym(gym):
    if not REAL:
        use_pretend_device(gym)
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


@pytest.mark.parametrize("kernels", ["fused", "aten"])
def test_a_checkpoint_moves_between_devices_and_ranks(gym, kernels):
    settings = {"nodes": 4, "steps": 8, "model": f"{MODEL},kernels={kernels}", "devices": DEVICES}
    unbroken = gym.run(strategy=probe("gossips"), **settings)
    gym.run(strategy=probe("gossips", interrupt=2), status=1, **settings)
    preload = ["-x", f"LD_PRELOAD={gym.environment.pop('LD_PRELOAD', '')}"]
    resumed = gym.json(
        "resume", 2, "--devices", DEVICES, "--save", "m.safetensors", launcher=[*mpirun(2), *preload]
    )
    assert resumed["val_loss"] == pytest.approx(unbroken["val_loss"], abs=1e-4)
    # Stacks of another size round otherwise.
    assert REAL or kernels == "fused" or record_of(gym, 2) == record_of(gym, 1)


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
    for mixed in ("cpu,mock:0", "mock:0,cpu"):
        assert 1 < gym.run(micro_batch="auto", **settings | {"devices": mixed})["config"]["micro_batch"] < 64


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


def trained(gym, **settings):
    run = gym.run(save="model.safetensors", **settings)
    return run, load_file(gym.folder / "model.safetensors")


@pytest.mark.parametrize("seed", range(6))
def test_stacked_passes_agree_with_node_by_node_and_with_the_cpu(gym, seed):
    draw = random.Random(seed)
    heads, batch = draw.randint(1, 3), draw.randint(1, 5)
    model = f"gpt-tiny:layers={draw.randint(1, 2)},heads={heads},width={heads * draw.choice([5, 8, 32])}"
    model += f",context={draw.randint(1, 20)},gelu={draw.choice(['exact', 'tanh'])},documents={seed % 2 * 4}"
    # A vocabulary that must be padded, and plain descent, under which a weight moves as its gradients say.
    (gym.folder / "tokens.npy").write_bytes(npy(np.random.default_rng(seed).integers(0, 70, 3000, np.uint16)))
    settings = {"strategy": "fedavg:H=2,optimizer=sgd,optimizer.lr=0.3", "data": "tokens.npy", "steps": 3}
    settings |= {"nodes": draw.randint(2, 7), "batch": batch, "micro_batch": draw.randint(1, batch)}
    _, stacked = trained(gym, model=model, devices=DEVICES, **settings)
    for devices in (DEVICES, "cpu"):
        run, plain = trained(gym, model=f"{model},kernels=aten", devices=devices, **settings)
        torch.testing.assert_close(stacked, plain, atol=2e-5, rtol=0)
        losses = "SELECT train_loss FROM steps WHERE run_id = ? AND step > 0 ORDER BY step"
        assert np.array(gym.query(losses, 1)) == pytest.approx(
            np.array(gym.query(losses, run["id"])), abs=1e-4
        )


def test_dropout_follows_the_seed_and_differs_between_nodes(gym):
    (gym.folder / "same.txt").write_text("a" * 3000)
    settings = {"strategy": "local", "data": "same.txt", "devices": DEVICES.partition(",")[0]}
    assert gym.run(**settings)["merge_bytes"] == 0 or REAL
    first, again = (gym.run(model=f"{SMALL_MODEL},dropout=0.5", **settings) for _ in range(2))
    assert first["merge_bytes"] > 0
    assert first["val_loss"] == pytest.approx(again["val_loss"], abs=1e-5)


def test_a_node_that_waits_before_its_pass_holds_up_no_other(gym):
    settings = {"strategy": probe("relays"), "nodes": 4}
    expected = gym.run(devices="cpu", **settings)["val_loss"]
    assert gym.run(devices=DEVICES.partition(",")[0], **settings)["val_loss"] == pytest.approx(
        expected, abs=1e-4
    )


def test_cpus_and_devices_mix(gym):
    expected = gym.run(devices="cpu", nodes=5)["val_loss"]
    for devices in (f"cpu,{DEVICES}", f"{DEVICES},cpu"):
        assert gym.run(devices=devices, nodes=5)["val_loss"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("model", ["cnn:width=4,shift=1,flip=true", "resnet18:width=4"])
def test_convolutions_and_their_statistics(gym, model):
    write(gym.folder / "images", idx_files(pictures(40), pictures(8)))
    settings = {"model": model, "data": "images", "strategy": "local:optimizer=sgd", "batch": 8, "steps": 2}
    torch.testing.assert_close(
        trained(gym, devices=DEVICES, **settings)[1],
        trained(gym, devices="cpu", **settings)[1],
        atol=1e-4,
        rtol=0,
    )


@pytest.mark.parametrize(
    "strategy", [probe("poisons"), "local:optimizer=sgd,optimizer.lr=1e30", probe("throws")]
)
def test_a_failure_is_told_as_on_the_cpu(gym, strategy):
    expected, got = (gym.run(strategy=strategy, devices=devices, status=1) for devices in ("cpu", DEVICES))
    assert (got["status"], got["message"]) == (expected["status"], expected["message"])


def test_a_logged_tensor_is_read_after_the_step(gym):
    for devices in ("cpu", DEVICES):
        gym.run(strategy="powersgd", devices=devices)
    curve = "SELECT value FROM curves WHERE run_id = ? AND name = 'compression_error' ORDER BY step, node"
    expected, got = ([value for (value,) in gym.query(curve, run)] for run in (1, 2))
    assert min(expected) > 0.1 and got == pytest.approx(expected, abs=1e-3)


@needs_mock
def test_muon_iterates_in_bf16_only_if_the_passes_do(gym):
    def weight_after(lr, precision):
        settings = {"strategy": f"local:optimizer=muon,optimizer.lr={lr}", "nodes": 1, "steps": 1}
        return trained(gym, devices=DEVICES, precision=precision, **settings)[1][
            "transformer.h.0.attn.c_proj.weight"
        ]

    for precision, is_bf16 in (("fp32", False), ("bf16", True)):
        step = weight_after(1, precision) - weight_after(0, precision)
        assert torch.allclose(step, step.bfloat16().float(), atol=1e-6, rtol=0) == is_bf16


@needs_mock
def test_replicas_that_cannot_fit_are_refused(gym):
    gym.environment["MOCK_DEVICE_BYTES"] = "1000000"
    message = gym.refusal(*small_run(devices="mock:0", nodes=64))
    assert "64 nodes of 5268 parameters need at least 2.7 MB, and mock:0 has 1.0 MB" in message


@needs_mock
def test_the_nightly_check_stays_on_the_cpu_where_a_run_would_not(gym):
    settings = {"model": SMALL_MODEL, "nodes": 2, "steps": 2, "batch": 2, "eval_every": 0, "eval_samples": 2}
    baseline = {"settings": settings, "seeds": [1, 2, 3], "speed_margin": 100, "strategies": {"a": "local"}}
    (gym.folder / "base.json").write_text(json.dumps(baseline))
    report = gym.environment["MOCK_DEVICE_REPORT"] = gym.folder / "report"
    gym("regress", "--baseline", "base.json", "--accept")
    assert not report.exists()
    gym.run()
    assert report.exists()
