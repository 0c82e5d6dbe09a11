"""A machine whose AppArmor denies bubblewrap its namespaces, as Ubuntu 24.04's does."""

import os
import subprocess
import sys

import pytest
from gym import PROGRAM, ROOT, small_run

A_SANDBOXED_TEST = "tests/host/test_authoring.py::test_the_manuals_replay_case"


@pytest.fixture
def denied(tmp_path):
    program = tmp_path / "bwrap"
    program.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    program.chmod(0o755)
    return {name: value for name, value in os.environ.items() if name != "CI"} | {
        "LOCOGYM_BWRAP": str(program)
    }


def test_the_refusal_gives_the_remedy(tmp_path, denied):
    result = subprocess.run(
        [PROGRAM, *small_run(sandbox=True)], cwd=tmp_path, env=denied, capture_output=True, text=True
    )
    assert result.returncode == 2 and "sysctl kernel.apparmor_restrict_unprivileged_userns=0" in result.stderr


@pytest.mark.parametrize(
    ("more", "status", "words"), [({}, 0, "docs/sandbox.md has the remedy"), ({"CI": "true"}, 1, "1 failed")]
)
def test_tests_say_why_they_skip_and_fail_in_ci(denied, more, status, words):
    command = [sys.executable, "-B", "-m", "pytest", "-q", A_SANDBOXED_TEST]
    result = subprocess.run(command, cwd=ROOT, env=denied | more, capture_output=True, text=True)
    assert result.returncode == status and words in result.stdout
