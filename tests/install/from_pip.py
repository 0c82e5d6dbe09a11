"""A locogym from pip works with no checkout, conda or network.

scripts/test-wheel.sh installs one in $LOCOGYM_TEST_VENV, and names this file, which `make test` leaves out.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from gym import ROOT, mpirun, small_run

VENV = Path(os.environ["LOCOGYM_TEST_VENV"])
(PACKAGES,) = VENV.glob("lib/python3*/site-packages")
TOOLS = Path(shutil.which("bwrap")).parent  # the project's own
CORPUS_HASH = json.loads((ROOT / "results/baselines/nightly.json").read_text())["accepted"]["allreduce"][
    "data_hash"
]


@pytest.fixture
def shell(tmp_path):
    """With only the virtual environment on PATH, unless the tools are asked for."""

    def run(*command, status=0, tools=False, **variables):
        walls = [TOOLS / "bwrap", "--dev-bind", "/", "/", "--unshare-net", "--tmpfs", ROOT]
        environment = {"HOME": str(tmp_path), "PATH": f"{VENV}/bin", "CUDA_VISIBLE_DEVICES": ""} | variables
        if tools:
            walls += ["--ro-bind", TOOLS.parent, TOOLS.parent]
            environment["PATH"] += f":/usr/bin:/bin:{TOOLS}"
        words = list(map(str, (*walls, *command)))
        result = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, env=environment)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


def run_of(shell, *launcher, tools=False, **settings):
    result = shell(*launcher, "locogym", *small_run(**settings), "--json", tools=tools)
    assert "process for each node" not in result.stderr
    return json.loads(result.stdout)


def test_it_trains_on_the_usual_corpus_and_writes_a_report(shell, tmp_path):
    run = run_of(shell)
    assert run["data_hash"] == CORPUS_HASH
    assert run["weights_hash"] == run_of(shell, "python", "-m")["weights_hash"]
    shell("locogym", "compare", "local", "diloco:H=2", "--steps", 4)
    assert (tmp_path / "locogym-report/loss-steps.png").stat().st_size > 0


def test_it_declares_its_torch(shell):
    script = "import importlib.metadata as m; print(m.version('torch'), *m.requires('locogym'))"
    version, *required = shell("python", "-c", script).stdout.split()
    assert version.startswith("2.11.") and f"torch=={version.partition('+')[0]}" in required


def test_it_hosts_python_in_every_way(shell):
    shell("locogym", "new", "mine", "--python")
    shared = run_of(shell, strategy="mine.py")["weights_hash"]
    assert shared == run_of(shell, strategy="mine.py", hosting="process")["weights_hash"]
    assert shared == run_of(shell, strategy="mine.py", sandbox=True, tools=True)["weights_hash"]


def test_python_imports_it_after_torch(shell):
    script = """import torch, locogym
print(locogym.codecs.pack_bits(torch.tensor([1, 2, 3, 0, 3]), 2).tolist())
print(locogym.run(steps=2, progress=False).curve().step.tolist())"""
    assert shell("python", "-c", script).stdout == "[57, 3]\n[0, 1, 2]\n"


def test_the_sandbox_does_not_show_the_corpus(shell, tmp_path):
    corpus = PACKAGES / "locogym.prefix/share/locogym/corpus.txt"
    shell("locogym", "new", "mine", "--python")
    with (tmp_path / "mine.py").open("a") as file:
        file.write(f"\nopen({str(corpus)!r})\n")
    run_of(shell, strategy="mine.py")
    refused = shell("locogym", *small_run(strategy="mine.py", sandbox=True), tools=True, status=2)
    assert "FileNotFoundError" in refused.stderr


def test_it_finds_a_compiler_and_open_mpi_on_the_path(shell):
    shell("locogym", "new", "mine")
    alone = run_of(shell, strategy="mine.cpp", tools=True)["weights_hash"]
    assert alone == run_of(shell, *mpirun(2), strategy="mine.cpp", tools=True)["weights_hash"]
    assert alone == run_of(shell, strategy="mine.cpp", sandbox=True, tools=True)["weights_hash"]


def test_without_a_tool_only_what_needs_it_is_refused(shell):
    def refusal(variables=None, **settings):
        return shell("locogym", *small_run(**settings), status=2, **variables or {}).stderr

    shell("locogym", "new", "mine")
    assert "Install g++" in refusal(strategy="mine.cpp")
    # The system may have these two without PATH.
    if not Path("/usr/bin/bwrap").exists():
        assert "apt install bubblewrap" in refusal(sandbox=True)
    if "libmpi.so.40" not in subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout:
        assert "Install Open MPI" in refusal({"OMPI_COMM_WORLD_SIZE": "2"})


def test_asking_for_cuda_loads_pips_own_nvrtc(shell):
    told = shell("locogym", "run", "--devices", "cuda", status=2, LD_DEBUG="files").stderr
    assert "LibTorch sees 0 such devices" in told
    assert re.search(r"calling init: \S*site-packages/nvidia/\S*libnvrtc-builtins", told)


def test_another_torch_or_python_is_refused(shell, tmp_path):
    (tmp_path / "other/torch-2.12.0.dist-info").mkdir(parents=True)
    (tmp_path / "other/torch-2.12.0.dist-info/METADATA").write_text("Name: torch\nVersion: 2.12.0+cu130\n")
    message = shell("locogym", "run", status=2, PYTHONPATH=str(tmp_path / "other")).stderr
    assert "built for torch 2.11." in message and "has torch 2.12.0+cu130" in message
    assert "Unset it" in shell("locogym", "run", status=2, LOCOGYM_PYTHON="/usr/bin/python3").stderr


def test_the_self_test_needs_only_the_wheel(shell, tmp_path):
    shell("locogym", "selftest", "--devices", "cpu")
    assert json.loads((tmp_path / "locogym-selftest.json").read_text())
