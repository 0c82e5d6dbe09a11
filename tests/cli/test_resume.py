"""A stopped run goes on to the same end as an unbroken one."""

import hashlib
import shutil
import signal

import pytest
from gym import CORPUS, EVERY_STRATEGY, ROOT, SMALL_MODEL, mpirun, probe, small_run
from stopping import checkpoints, record_of, run_and_kill, wait_until

NETWORK = "link:bandwidth=1Mbit,latency=20ms,step=50ms"


def assert_same(gym, resumed, unbroken):
    assert record_of(gym, resumed) == record_of(gym, unbroken)
    # The simulated time is equal only if the trace has every event once.
    prices = [gym.json("show", run, "--network", NETWORK)["sim_seconds"] for run in (resumed, unbroken)]
    assert prices[0] == prices[1]


@pytest.mark.parametrize(
    "strategy", [*EVERY_STRATEGY, probe("gossips")], ids=lambda spec: spec.split("/")[-1]
)
def test_killed_in_mid_round_and_resumed_under_other_ranks(gym, strategy):
    settings = {
        "strategy": strategy,
        "nodes": 4,
        "eval_every": 10,
        "model": f"{SMALL_MODEL},documents=4,dropout=0.1",
    }
    unbroken = gym.run(steps=20, **settings)
    killed = run_and_kill(gym, **settings)
    for later in checkpoints(gym, "step-14.ckpt"):
        later.unlink()
    assert gym.json("resume", killed, launcher=mpirun(2))["id"] == killed
    assert_same(gym, killed, unbroken["id"])
    assert not list(gym.folder.glob("*-checkpoints"))


@pytest.mark.parametrize(("before", "after"), [((), ()), (mpirun(3), ()), (mpirun(2), mpirun(4))])
def test_an_interrupt_saves_calls_in_flight(gym, before, after):
    settings = {"nodes": 4, "steps": 12, "eval_every": 5, "seed": 2}
    schedule = {"schedule": "cosine", "schedule.warmup_steps": 8}
    unbroken = gym.run(strategy=probe("gossips", **schedule), **settings)
    result = gym(
        *small_run(strategy=probe("gossips", interrupt=4, **schedule), **settings), launcher=before, status=1
    )
    assert "stopped by a signal after 5 steps" in result.stderr and "`locogym resume 2`" in result.stderr
    gym("resume", 2, launcher=after)
    assert_same(gym, 2, unbroken["id"])


def test_sigterm_takes_a_checkpoint(gym):
    with gym.start(*small_run(steps=10**9, checkpoint_every=10**8)) as process:
        assert wait_until(lambda: checkpoints(gym))
        process.send_signal(signal.SIGTERM)
    run = gym.json("show", 1)
    assert (process.returncode, run["status"]) == (1, "interrupted")
    assert checkpoints(gym)[-1].name == f"step-{run['steps']}.ckpt"


def test_killed_while_writing_a_checkpoint(gym):
    settings = {"strategy": "diloco:H=5", "model": "gpt-tiny", "batch": 1}
    unbroken, killed = gym.run(steps=20, **settings), run_and_kill(gym, **settings)
    before = checkpoints(gym)
    # The kernel kills it at the millionth byte of the next checkpoint.
    limited = ["bash", "-c", 'ulimit -c 0 -f 1000; exec "$@"', "bash"]
    gym("resume", killed, "--checkpoint-every", 1, launcher=limited, status=-signal.SIGXFSZ)
    assert checkpoints(gym) == before and checkpoints(gym, "*.partial")
    gym("resume", killed)
    assert_same(gym, killed, unbroken["id"])


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-100], lambda data: data[:5000] + b"?" + data[5001:], lambda _: b""]
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(gym, damage):
    unbroken, killed = gym.run(steps=20), run_and_kill(gym)
    _, latest = checkpoints(gym)
    latest.write_bytes(damage(latest.read_bytes()))
    assert f"warning: checkpoint '{latest}' is damaged" in gym("resume", killed).stderr
    assert_same(gym, killed, unbroken["id"])


def test_what_cannot_be_resumed_is_refused_and_left_as_it_is(gym):
    data = gym.folder / "text.txt"
    data.write_bytes(CORPUS.read_bytes()[:20_000])
    killed = run_and_kill(gym, data="text.txt")
    before = record_of(gym, killed)
    data.write_bytes(CORPUS.read_bytes()[:20_001])
    assert "the data has changed" in gym.refusal("resume", killed)
    assert "no option '--steps'" in gym.refusal("resume", killed, "--steps", 30)

    latest = checkpoints(gym)[-1]
    newer = latest.read_bytes()[:8] + b"\x63" + latest.read_bytes()[9:-64]
    latest.write_bytes(newer + hashlib.sha256(newer).hexdigest().encode())
    assert "format version 99" in gym.refusal("resume", killed)
    for file in checkpoints(gym):
        file.write_bytes(b"")
    assert "no usable checkpoint" in gym.refusal("resume", killed)
    assert record_of(gym, killed) == before


def test_running_diverged_and_finished_runs(gym):
    with gym.start(*small_run(strategy=probe("hangs"), checkpoint_every=2)) as process:
        assert wait_until(lambda: checkpoints(gym))
        message = gym.refusal("resume", 1)
        process.kill()
    assert "still running" in message
    gym.run(strategy=probe("poisons"), checkpoint_every=2, status=1)
    assert "diverged" in gym.refusal("resume", 2)
    finished = gym.run()
    assert gym.json("resume", 3) == finished


def test_relative_paths_start_where_the_run_did(gym):
    (gym.folder / "text.txt").write_bytes(CORPUS.read_bytes()[:20_000])
    gym.run(strategy=probe("interrupts"), data="text.txt", save="m.safetensors", status=1)
    home, gym.folder = gym.folder, gym.folder / "elsewhere"
    gym.folder.mkdir()
    assert gym.json("resume", 1, "--db", "../locogym.db")["status"] == "finished"
    assert (home / "m.safetensors").exists()


def test_a_call_in_flight_that_no_checkpoint_can_hold_is_an_error(gym):
    run = gym.run(strategy=probe("gossips", hides_work=True), checkpoint_every=2, status=1)
    assert "node 0: its barrier is in flight" in run["message"] and "node.pending" in run["message"]


@pytest.mark.parametrize("folder", ["format-1", "checkpoint-format-2", "database-format-2"])
def test_the_stored_files_of_each_format_open_and_resume(gym, folder):
    shutil.copytree(ROOT / "tests/fixtures" / folder, gym.folder, dirs_exist_ok=True)
    unbroken, stopped = gym.json("runs")
    assert (unbroken["status"], stopped["status"]) == ("finished", "interrupted")
    resumed = gym.json("resume", 2)
    assert resumed["wire_bytes"] == unbroken["wire_bytes"]
    assert resumed["val_loss"] == pytest.approx(
        unbroken["val_loss"], abs=1e-4
    )  # the CPU may be of another kind
