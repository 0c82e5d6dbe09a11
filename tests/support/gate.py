"""Holds runs of the probe `gated` in mid-step."""

from pathlib import Path

from gym import probe
from stopping import wait_until

GATED = probe("gated")


def waiting(gym, count=1):
    """Waits for that many processes to be at the gate, and returns their ids."""

    def processes():
        return [int(file.name.partition("-")[2]) for file in gym.folder.glob("waiting-*")]

    assert wait_until(lambda: len(processes()) >= count)
    return processes()


def open_gate(gym):
    (gym.folder / "gate").touch()


def close_gate(gym):
    for file in [gym.folder / "gate", *gym.folder.glob("waiting-*")]:
        file.unlink(missing_ok=True)


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True
