"""Runs that go wrong, and input that is refused before one starts."""

import subprocess
import sys
from pathlib import Path

import pytest
from gym import BUILD, probe, small_run


@pytest.mark.parametrize(
    ("name", "status", "steps", "message"),
    [
        ("throws", "failed", 3, "node 1 at step 3: the probe threw"),
        ("refuses", "failed", 3, "node 1 at step 3: the probe refuses"),
        ("crashes", "failed", 3, "node 1 at step 3: crashed with signal 11 (Segmentation fault)"),
        ("overflows", "failed", 3, "node 1 at step 3: crashed with signal 11"),
        ("aborts", "failed", 3, "node 1 at step 3: crashed with signal 6"),
        ("oversize", "failed", 3, "34359738368 values are more than the limit of 64 GiB"),
        ("poisons", "diverged", 4, "node 1 at step 3: the weights are NaN"),
        (
            "extra-call",
            "failed",
            3,
            "nodes 0, 2: done with the step, waiting for the others; node 1: waiting for all_reduce",
        ),
        ("other-size", "failed", 3, "node 1: waiting for all_reduce(sum) of 5 Float"),
    ],
)
def test_a_run_that_goes_wrong_says_why_and_keeps_its_rows(gym, name, status, steps, message):
    result = gym(*small_run(strategy=probe(name), nodes=3, eval_every=2), status=1)
    assert message in result.stderr and "\033" not in result.stderr + gym("show", 1).stdout
    run = gym.json("show", 1)
    assert (run["status"], run["steps"], run["val_loss"], run["wire_bytes"]) == (
        status,
        steps,
        None,
        steps * 64,
    )
    assert gym.query("SELECT count(*) FROM steps") == [(steps,)]
    assert gym.query("SELECT step FROM evaluations") == [(0,), (2,)]


def test_a_learning_rate_too_high_diverges(gym):
    run = gym.run(strategy="allreduce:optimizer=sgd,optimizer.lr=1e20", status=1)
    assert run["status"] == "diverged" and "lower learning rate" in run["message"]


def test_init_node_may_fail_the_run_or_refuse_it(gym):
    assert "node 1 in init_node" in gym.run(strategy=probe("throws", step=-1), status=1)["message"]
    assert "the probe refuses" in gym.refusal(*small_run(strategy=probe("refuses", step=-1)))
    assert len(gym.json("runs")) == 1


def test_a_plugin_that_never_returns_ends_at_the_timeout(gym):
    run = gym.run(strategy=probe("hangs", step=0), timeout=2, status=1)
    assert "timed out after 2 s" in run["message"] and "node 1: computing" in run["message"]


def test_a_crash_before_training_has_a_message_too(gym):
    assert "crashed (Aborted)" in gym(*small_run(strategy=probe("crashes-at-once")), status=1).stderr


def test_a_strategy_whose_state_would_not_fit_is_refused(gym):
    # Room for five copies of the weights on each node, where DiLoCo keeps six.
    memory = gym.run()["environment"]["memory_bytes"]
    width = 8 * round((memory / (256 * 5 * 4) / 12) ** 0.5 / 8)
    model = f"gpt-tiny:layers=1,context=8,width={width}"
    message = gym.refusal(*small_run(strategy="diloco", model=model, nodes=256))
    assert "256 nodes need at least" in message and len(gym.json("runs")) == 1


def test_a_killed_run_shows_as_interrupted(gym):
    gym(*small_run(strategy=probe("vanishes"), eval_every=2), status=-9)
    assert [(run["status"], run["steps"]) for run in gym.json("runs")] == [("interrupted", 2)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("rnu", ["'rnu'", "Did you mean 'run'"]),
        ("run --step 3", ["'--step'", "Did you mean '--steps'"]),
        ("run diloco", ["does not take 'diloco'"]),
        ("run --strategy dilocco", ["'dilocco'", "Did you mean 'diloco'"]),
        ("run --strategy diloco:h=5", ["'h'", "Did you mean 'H'"]),
        ("run --strategy fedavg:lr=0.1", ["Did you mean 'optimizer.lr'"]),
        ("run --strategy local:optimizer.momentum=0.9", ["no option 'optimizer.momentum'"]),
        ("run --strategy local:schedule.warmup_steps=9", ["add schedule=cosine"]),
        ("run --strategy sparta:p=1.5", ["p=1.5", "(0, 1]"]),
        ("run --strategy demo:decay=1", ["decay=1", "[0, 1)"]),
        ("run --strategy diloco-topk:H=4@2", ["H=4@2", "rise from 0"]),
        ("run --strategy streaming-diloco:H=7", ["H=7", "multiple of fragments=2"]),
        ("run --model gpt-tinny", ["Did you mean 'gpt-tiny'"]),
        ("run --model gpt-tiny:heads=5", ["heads=5", "divide"]),
        ("run --model gpt-large --nodes 3000", ["need about", "Lower --nodes"]),
        ("run --model gpt-small:kernels=aten --batch 1e7", ["10000000 samples need about", "--micro-batch"]),
        ("run --strategy long.py", ["'long.py' has 16000001 bytes", "16000000"]),
        ("run --strategy long.cpp", ["'long.cpp' has 16000001 bytes", "16000000"]),
        ("run --config long.json", ["'long.json' has 256000001 bytes", "256000000"]),
        ("run --config deep.json", ["'deep.json'", "limit of 64"]),
        ("run --nodes 0", ["nodes=0", "[1, 16384]"]),
        ("run --steps 1.5", ["steps=1.5", "whole number"]),
        ("run --micro-batch 9", ["micro_batch=9", "[1, 8]"]),
        ("run --threads 3 --cores 2", ["threads=3", "2 cores"]),
        ("run --devices cuda:99", ["'cuda:99' is not there", "--devices cpu"]),
        ("run --devices gpu", ["'gpu' is not a device"]),
        ("run --save nowhere/model.safetensors", ["'nowhere/model.safetensors' cannot be written"]),
        ("run --data shrot.txt", ["'shrot.txt'", "Did you mean 'short.txt'"]),
        ("run --data empty.txt", ["'empty.txt'", "empty"]),
        ("run --data short.txt", ["'short.txt'", "too short", "641"]),
        ("run --config typo.json", ["'typo.json'", "Did you mean 'nodes'"]),
        ("run --config twice.json", ["'twice.json'", '"nodes" twice']),
        ("run --config broken.json", ["'broken.json'", "line 2"]),
        ("run --strategy ./short.txt.so", ["not a shared library"]),
        ("compare allreduce locl", ["Did you mean 'local'"]),
        ("show 1", ["'locogym.db' does not exist"]),
        ("list spatra", ["Did you mean 'sparta'"]),
    ],
)
def test_bad_input_is_refused_before_anything_is_recorded(gym, arguments, words):
    files = {
        "empty.txt": "",
        "short.txt": "ten tokens",
        "short.txt.so": "text",
        "typo.json": '{"node": 2}',
        "twice.json": '{"nodes": 2, "nodes": 3}',
        "broken.json": '{"nodes": 2,\n}',
        "deep.json": "[" * 100_000,
    }
    for name, text in files.items():
        (gym.folder / name).write_text(text)
    for name, size in {"long.py": 16_000_001, "long.cpp": 16_000_001, "long.json": 256_000_001}.items():
        with (gym.folder / name).open("w") as sparse:
            sparse.truncate(size)
    message = gym.refusal(*arguments.split())
    assert all(word in message for word in words), message
    assert not gym.database.exists()


@pytest.mark.parametrize(
    ("ours", "theirs", "words"),
    [
        (
            b"interface=1,",
            b"interface=7,",
            "built for interface version 7, but this locogym has interface version 1",
        ),
        (b",torch=2.", b",torch=9.", "built for LibTorch 9."),
        (b"cxx11_abi=1", b"cxx11_abi=0", "built for _GLIBCXX_USE_CXX11_ABI=0"),
        (b"locogym-plugin:", b"something-else:", "registers nothing"),
    ],
)
def test_a_plugin_built_for_something_else_is_refused(gym, ours, theirs, words):
    (gym.folder / "old.so").write_bytes((BUILD / "tests/probes.so").read_bytes().replace(ours, theirs))
    assert words in gym.refusal("run", "--strategy", "./old.so:use=throws")


def test_a_library_of_several_strategies_needs_one_picked(gym):
    assert "probes.so:use=NAME" in gym.refusal("run", "--strategy", BUILD / "tests/probes.so")


def test_make_says_what_to_install_when_micromamba_cannot_be_verified(tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("uname", "mktemp", "rm", "sha256sum", "chmod"):
        (tools / name).symlink_to(
            next(p for p in (Path("/usr/bin") / name, Path("/bin") / name) if p.exists())
        )
    (tools / "curl").write_text(
        f"#!{sys.executable}\nimport sys\nopen(sys.argv[-2], 'w').write('not micromamba')\n"
    )
    (tools / "curl").chmod(0o755)
    script = Path(__file__).parents[2] / "scripts/create-environment.sh"
    command = [script, "environment.yml", tmp_path / "deps"]
    result = subprocess.run(command, env={"PATH": str(tools)}, capture_output=True, text=True, check=False)
    assert result.returncode == 2 and "Install micromamba" in result.stderr
    assert "expected SHA-256" in result.stderr or "no pinned micromamba" in result.stderr
