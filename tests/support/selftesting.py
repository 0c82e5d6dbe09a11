"""Runs `locogym selftest`, whole or against a program that misbehaves."""

import json
import sys

from gym import CASES, EVERY_STRATEGY, PROGRAM, WITH_SERVERS

# Far more than the default, which is for a machine that does nothing else.
PATIENT = ("--timeout", 850)


def rows_of(report):
    return {row["check"]: row for row in report["rows"]}


def run_whole(gym, devices):
    """Checks all that holds on any device, and returns the report."""
    scratch = gym.folder / "scratch"
    scratch.mkdir()
    gym.environment["TMPDIR"] = str(scratch)
    with gym.start("selftest", "--devices", devices, *PATIENT) as process:
        table, progress = process.communicate()
    assert process.returncode == 0, table + progress
    assert sorted(file.name for file in gym.folder.rglob("*")) == ["locogym-selftest.json", "scratch"]

    report = json.loads((gym.folder / "locogym-selftest.json").read_text())
    rows = rows_of(report)
    assert report["passed"] and report["machine"]["torch"] and report["summary"] in table
    assert rows.keys() >= {
        *(f"replay/{case.stem}" for case in CASES.glob("*.json")),
        *(f"strategies/{spec.partition(':')[0]}" for spec in [*EVERY_STRATEGY, *WITH_SERVERS]),
        *(f"models/{name}" for name in ("cnn", "resnet18", "bf16", "dropout", "kernels")),
        *("python/strategy", "python/model", "engine/resume", "engine/return", "engine/divergence"),
        *("speed/base-beside-eager", "speed/tiny-beside-loop", "speed/tiny-beside-stacked"),
    }
    for name, row in rows.items():
        assert f"\n{name} " in table and f" {name}: {row['status']}\n" in progress
        if name.startswith("speed/"):
            assert row["measured"] > 0
            assert "stand-in" not in row["detail"] or (row["status"], row["tolerance"]) == ("measured", None)
        else:
            assert row["status"] == "passed" and row["measured"] <= row["tolerance"]
    return report


_PROGRAM = """#!{python} -IS
import json, subprocess, sys, time
words = sys.argv[1:]
is_tested = "--cores=1" not in words  # as the CPU's run is
def swap(old, new):
    words[:] = [word.replace(old, new) for word in words]
{before}
ended = subprocess.run([{program!r}, *words], stdout=subprocess.PIPE)
result = json.loads(ended.stdout)
{after}
print(json.dumps(result))
sys.exit(ended.returncode)
"""

_PYTHON = """#!{python} -IS
import json, os, pathlib, sys
orders = pathlib.Path(sys.argv[-2])
orders.write_text(json.dumps(json.loads(orders.read_text()) | {changes!r}))
del os.environ["LOCOGYM_PYTHON"]
os.execv({python!r}, [{python!r}, *sys.argv[1:]])
"""


def tamper(gym, before="", after="", **orders):
    """Has the self-test drive a wrapper of the program, and changes its other orders.

    `before` is Python that may change the arguments in `words`, and `after` the JSON in `result`.
    """
    program, python = gym.folder / "program", gym.folder / "python"
    program.write_text(
        _PROGRAM.format(python=sys.executable, program=str(PROGRAM), before=before, after=after)
    )
    python.write_text(_PYTHON.format(python=sys.executable, changes={"program": str(program), **orders}))
    for file in (program, python):
        file.chmod(0o755)
    gym.environment["LOCOGYM_PYTHON"] = str(python)
