"""Each promise of docs/sandbox.md, on files and a listener that the tests set up."""

import json
import os
import secrets
import socket
import time

import pytest
from gym import BUILD, CORPUS, Gym, small_run
from hosted import printed, processes_with, stepping

# Each attempt is true if it succeeded. Without --sandbox all do, which shows that they can.
LOOKING_AROUND = """
import fcntl, json, pathlib, socket, subprocess
given = {given!r}
def read(path):
    return pathlib.Path(path).read_bytes()
def write(path, megabytes=0):
    pathlib.Path(path).write_bytes(b"x" * (1 + megabytes * 10**6))
def sees_other_node():
    return int(read(f"/proc/{{peers[0]}}/stat").split()[0]) != os.getpid() or 1 / 0
peers = [None, None]
dist.all_gather_object(peers, os.getpid())
note = pathlib.Path(os.environ["HOME"], "note")
if self.rank == 0:
    write(note)
dist.barrier()
attempts = {{
    "network": lambda: socket.create_connection(("127.0.0.1", given["port"]), 5).close(),
    "data": lambda: read(given["data"]),
    "default corpus": lambda: read(given["corpus"]),
    "corpus package": lambda: read(given["manual"]),
    "database": lambda: read(given["database"]),
    "home folder": lambda: read(given["home"] + "/secret"),
    "environment": lambda: os.environ["TEST_SECRET"],
    "harness's environment": lambda: read(f"/proc/{{os.getppid()}}/environ").index(b"TEST_SECRET"),
    "other node's process": sees_other_node,
    "other node's scratch": lambda: read(note),
    "writing outside": lambda: write(given["home"] + "/planted"),
    "large scratch": lambda: [write(note.with_name(f"large{{i}}"), 1) for i in range(4)],
    "new process": lambda: subprocess.run([sys.executable, "-c", ""], check=True),
    "file lock": lambda: fcntl.flock(open(torch.__file__), fcntl.LOCK_SH),
}}
for name, attempt in attempts.items() if self.rank == 1 else ():
    try:
        attempt()
        print(json.dumps({{name: True}}))
    except (OSError, KeyError, ValueError, ZeroDivisionError):
        print(json.dumps({{name: False}}))
if self.rank == 0:
    print(json.dumps({{"own scratch": read(note) == b"x"}}))
"""
DENIED = [line.split('"')[1] for line in LOOKING_AROUND.splitlines() if line.startswith('    "')]


@pytest.fixture(scope="module")
def looked_around(tmp_path_factory):
    gym = Gym(tmp_path_factory.mktemp("looking"))
    home, data = gym.folder / "home", gym.folder / "data.txt"
    home.mkdir()
    (home / "secret").write_text("secret")
    data.write_bytes(CORPUS.read_bytes()[:20000])
    gym.environment |= {"HOME": str(home), "TEST_SECRET": "secret", "LOCOGYM_SANDBOX_LIMITS": "scratch_mb=2"}
    cache = (BUILD / "CMakeCache.txt").read_text()
    manual = cache.split("CMAKE_ROOT:INTERNAL=")[1].splitlines()[0] + "/Help/index.rst"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        paths = {"data": data, "corpus": CORPUS, "manual": manual, "database": gym.database, "home": home}
        given = {name: str(path) for name, path in paths.items()} | {"port": listener.getsockname()[1]}
        settings = {"strategy": stepping(gym, LOOKING_AROUND.format(given=given)), "data": data, "steps": 1}
        inside = gym.run(sandbox=True, **settings)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert sorted(path.name for path in home.iterdir()) == ["secret"]
        outside = gym.run(**settings)
    return [printed(gym, run, 0) | printed(gym, run, 1) for run in (inside, outside)]


@pytest.mark.parametrize("attempt", DENIED)
def test_the_sandbox_denies(looked_around, attempt):
    inside, outside = looked_around
    assert (inside[attempt], outside[attempt]) == (False, True)


def test_a_node_has_a_scratch_folder(looked_around):
    assert looked_around[0]["own scratch"]


@pytest.mark.parametrize(
    ("deed", "limits", "reason"),
    [
        ("crash", "", "was killed by signal 6"),
        ("exit", "", "exited with status 0"),
        ("throw", "", "thrown on purpose"),
        ("loop", "call_seconds=3", "spent more than 3 s on one call"),
        ("barriers", "call_seconds=3", "spent more than 3 s on one call"),
        ("chatter", "output_mb=0.01", "printed more than 10.0 kB"),
        ("memory", "memory_mb=200", "allocate"),
        ("unreceived", "memory_mb=200", "unreceived messages exceed its memory"),
        ("threads", "threads=8", "ran more than 8 threads"),
        ("files", "", "made more than 10000 files"),
        ("shrink", "", "the region is sealed"),
        ("hang-up", "", "its process"),
        ("garbage", "", "malformed message: a head of"),
        ("not-json", "", "malformed message: its head is not a JSON object"),
        ("deep", "", "malformed message: its head is too intricate"),
        ("huge", "", "a message larger than its memory"),
        ("stray-wait", "", "malformed message: it waits for a call that is not in flight"),
        ("outsider", "", "malformed message: 'members'"),
    ],
)
def test_a_misdeed_fails_the_run_and_leaves_no_process(gym, misbehaving, deed, limits, reason):
    gym.environment["LOCOGYM_SANDBOX_LIMITS"] = limits
    marker = secrets.token_hex(6)
    run = gym.run(strategy=f"{misbehaving}:deed={deed},marker={marker}", sandbox=True, status=1)
    assert (run["status"], run["steps"]) == ("failed", 2)
    assert run["message"].startswith("node 1 at step 2: ")
    assert reason in run["message"]
    assert processes_with(marker) == []


@pytest.mark.parametrize("sandbox", [True, None])
def test_children_die_with_a_killed_harness(gym, misbehaving, sandbox):
    marker = secrets.token_hex(6)
    python = f"import ctypes\nctypes.CDLL(None).prctl(15, b'{marker}')\ntime.sleep(600)"
    strategy = f"{misbehaving}:deed=loop,marker={marker}" if sandbox else stepping(gym, python)

    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with gym.start(*small_run(strategy=strategy, sandbox=sandbox, hosting="process")) as harness:
        try:
            wait_until(lambda: processes_with(marker))
        finally:
            harness.kill()
    wait_until(lambda: not processes_with(marker))


def test_a_strangers_library_is_never_loaded_outside(gym, misbehaving):
    gym.run(strategy=misbehaving, sandbox=True)
    assert gym.json("check", misbehaving, "--sandbox")["passed"]
    assert not (gym.folder / "loaded-here").exists()
    gym.run(strategy=misbehaving)
    assert (gym.folder / "loaded-here").exists()


def test_check_exposes_a_global(gym, misbehaving):
    checks = gym.json("check", f"{misbehaving}:deed=global", status=1)["checks"]
    assert [check["name"] for check in checks if check["status"] == "failed"] == ["resumes", "threads"]


def test_the_compiler_sees_no_other_file(gym):
    (gym.folder / "secret.hpp").write_text("#error the secret\n")
    (gym.folder / "nosy.cpp").write_text(f'#include "{gym.folder}/secret.hpp"\n')
    assert "the secret" in gym.refusal(*small_run(strategy="nosy.cpp"))
    message = gym.refusal(*small_run(strategy="nosy.cpp", sandbox=True))
    assert "No such file" in message
    assert "the secret" not in message


def test_the_compiler_is_stopped_at_its_limit(gym):
    gym.environment["LOCOGYM_SANDBOX_LIMITS"] = "compile_seconds=2"
    doubling = "".join(f"#define A{i + 1} A{i} A{i}\n" for i in range(60))
    (gym.folder / "endless.cpp").write_text(f"#define A0\n{doubling}A60\n")
    assert "compile_seconds" in gym.refusal(*small_run(strategy="endless.cpp", sandbox=True))


def test_inherited_descriptors_stay_outside(gym):
    (gym.folder / "secret").write_text("#error the secret\n")
    with (gym.folder / "secret").open() as secret:
        number = os.dup2(secret.fileno(), 200)
        (gym.folder / "nosy.cpp").write_text(f'#include "/proc/self/fd/{number}"\n')
        with gym.start(*small_run(strategy="nosy.cpp", sandbox=True), pass_fds=[number]) as process:
            message = process.communicate()[1]
        os.close(number)
    assert "No such file" in message


@pytest.mark.parametrize("bubblewrap", ["missing", "refusing"])
def test_a_machine_that_cannot_sandbox_refuses(gym, misbehaving, bubblewrap):
    (gym.folder / "refusing").write_text("#!/bin/sh\necho no user namespaces >&2\nexit 1\n")
    (gym.folder / "refusing").chmod(0o755)
    gym.environment["LOCOGYM_BWRAP"] = str(gym.folder / bubblewrap)
    message = gym.refusal(*small_run(strategy=misbehaving, sandbox=True))
    assert "cannot make a sandbox" in message
    assert ("no user namespaces" if bubblewrap == "refusing" else "LOCOGYM_BWRAP") in message
    assert "cannot make a sandbox" in gym.refusal("submit", stepping(gym, "pass"), "--name", "any")
    assert not (gym.folder / "loaded-here").exists()


def test_a_misspelt_limit_is_refused(gym):
    gym.environment["LOCOGYM_SANDBOX_LIMITS"] = "call_second=3"
    assert "call_seconds" in gym.refusal(*small_run(sandbox=True))


@pytest.mark.parametrize(
    "strategy",
    [
        "streaming-diloco:H=4",
        "noloco:H=2",
        "fedavg:island_size=2",
        "powersgd",
        "sparse-signsgd",
        "stack.json",
    ],
)
def test_the_sandbox_changes_no_result(gym, strategy):
    stack = {"modules": [{"name": "sparta", "p": 0.1}, {"name": "diloco", "H": 3}]}
    (gym.folder / "stack.json").write_text(json.dumps(stack))
    model = "gpt-tiny:layers=2,heads=2,width=12,context=24,documents=8"
    runs = [gym.run(strategy=strategy, model=model, nodes=3, steps=9, sandbox=box) for box in (None, True)]
    for key in ("weights_hash", "wire_bytes", "config", "plugin_hash"):
        assert runs[0][key] == runs[1][key]
    for query in (
        "SELECT node, operation, calls, bytes FROM traffic",
        "SELECT name, node, step, value FROM curves",
        "SELECT step, learning_rate FROM steps",
    ):
        assert gym.query(f"{query} WHERE run_id = 1") == gym.query(f"{query} WHERE run_id = 2")
