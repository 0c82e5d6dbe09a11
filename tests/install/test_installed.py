"""An installation works from any folder, with no checkout and an empty home.

It tests $LOCOGYM_TEST_PREFIX, as scripts/test-install.sh sets it, or else installs this build and moves it.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from gym import BUILD, ROOT, mpirun, small_run


def call(*command, **how):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **how)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if "LOCOGYM_TEST_PREFIX" in os.environ:
        yield Path(os.environ["LOCOGYM_TEST_PREFIX"])
        return
    folder = tmp_path_factory.mktemp("prefix")
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


@pytest.fixture
def shell(prefix, tmp_path):
    """Runs a command where the checkout is hidden, and the installation is on PATH."""
    hiding = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--tmpfs", ROOT, "--tmpfs", BUILD]
    environment = {"HOME": str(tmp_path), "PATH": f"{prefix}/bin:/usr/bin:/bin"}
    return lambda *command: call(*hiding, *command, cwd=tmp_path, env=environment)


def hash_of(shell, *launcher, **settings):
    return json.loads(shell(*launcher, "locogym", *small_run(**settings), "--json"))["weights_hash"]


def test_it_runs_alone_and_under_mpi_and_writes_a_report(shell, tmp_path):
    assert shell("locogym", "--version").startswith("locogym 1.")
    assert hash_of(shell) == hash_of(shell, "locogym-mpirun", *mpirun(2)[1:])
    shell("locogym", "report")
    assert (tmp_path / "locogym-report/loss-steps.png").stat().st_size > 0


def test_it_hosts_python_with_and_without_the_sandbox(shell):
    shell("locogym", "new", "mine", "--python")
    assert hash_of(shell, strategy="mine.py") == hash_of(shell, strategy="mine.py", sandbox=True)


def test_its_python_imports_locogym(shell, prefix):
    script = "import locogym; print(locogym.run(steps=2, progress=False).curve().step.tolist())"
    assert shell(prefix / "libexec/locogym/bin/python", "-c", script) == "[0, 1, 2]\n"


def test_it_compiles_a_strategy_and_an_outside_project_builds_the_same(shell, prefix, tmp_path):
    shell("locogym", "new", "mine")
    shutil.copy(ROOT / "tests/install/outside/CMakeLists.txt", tmp_path)
    compiler = f"-DCMAKE_CXX_COMPILER={prefix}/libexec/locogym/bin/g++"
    call("cmake", "-G", "Ninja", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", compiler, cwd=tmp_path)
    call("cmake", "--build", "out", cwd=tmp_path)
    assert hash_of(shell, strategy="mine.cpp", sandbox=True) == hash_of(shell, strategy="out/libmine.so")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("le", ["leaderboard"]),
        ("run --eval", ["--eval-every", "--eval-samples"]),
        ("run --strategy dil", ["diloco", "diloco-topk"]),
        ("compare local pow", ["powersgd"]),
        ("data pre", ["prepare"]),
        ("data prepare --tok", ["--tokenizer"]),
    ],
)
def test_bash_completion(shell, prefix, line, expected):
    script = """source "$0"; COMP_WORDS=(locogym "$@"); COMP_CWORD=$#
        _locogym locogym "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    completion = prefix / "share/bash-completion/completions/locogym"
    assert sorted(shell("bash", "-c", script, completion, *line.split()).split()) == expected
