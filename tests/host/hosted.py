"""What the tests of hosted strategies share."""

import contextlib
import json
import re
import shlex
import textwrap
from pathlib import Path

from gym import ROOT

STRATEGIES = Path(__file__).parent / "strategies"

# The parameters that strategies/habits.py expects.
HABITS = ["scheduled", "rebound", "flat_a", "flat_b", "keeps", "accumulates", "replaced", "loaded", "noisy"]
HABITS += ["frozen_here", "hooked"]

TEMPLATE = """\
import os, sys, time
import torch
import torch.distributed as dist

class Probe:
    def _init_node(self, model, rank, num_nodes):
        self.model, self.rank, self.steps = model, rank, 0

    def zero_grad(self):
        self.model.zero_grad()

    def step(self):
{}
        self.steps += 1

STRATEGY = Probe()
"""
FIRST_LINE_OF_STEP = 13


def stepping(gym, body, name="probe.py"):
    """Writes a Python strategy whose step() is `body`."""
    (gym.folder / name).write_text(TEMPLATE.format(textwrap.indent(textwrap.dedent(body).strip(), " " * 8)))
    return name


def printed(gym, run, node=0):
    """The lines of a node's log that are JSON objects, merged."""
    rows = gym.query("SELECT text FROM logs WHERE run_id = ? AND node = ?", run["id"], node)
    return {key: value for (text,) in rows if text.startswith("{") for key, value in json.loads(text).items()}


def examples(page):
    """The code blocks of a page of the manual that begin with a comment naming a file."""
    text = (ROOT / "docs" / page).read_text()
    return {name: block for block, name in re.findall(r"```\w+\n((?://|#) (\w+\.\w+)\n.*?)```", text, re.S)}


def processes_with(marker):
    """The ids of live processes that have taken this name."""
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            text = status.read_text()
        except OSError:
            continue
        if f"({marker}) " in text and f"({marker}) Z" not in text:
            found.append(int(status.parent.name))
    return found


def with_descendants(process):
    parents = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(status.parent.name)] = int(status.read_text().rpartition(")")[2].split()[1])
    family = [process]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


def commands(page):
    """The arguments of each command in a page's shell blocks."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]
