"""python -m locogym.selftest.pytorch describe|time SETTINGS. The settings and the output are JSON."""

import json
import sys
from typing import Any

import torch

from .timing import Passes, time_steps


def describe(devices: list[str]) -> dict[str, Any]:
    """The name and the memory are those of the first GPU, which is the one that is timed."""
    facts: dict[str, Any] = {"torch": torch.__version__, "cuda": torch.version.cuda}
    if torch.device(devices[0]).type == "cuda":
        facts["device_name"] = torch.cuda.get_device_name(devices[0])
        facts["free_device_bytes"], facts["device_bytes"] = torch.cuda.mem_get_info(devices[0])
    return facts


def main() -> None:
    action, settings = sys.argv[1], json.loads(sys.argv[2])
    if action == "describe":
        print(json.dumps(describe(**settings)))
    else:
        rival, steps = settings.pop("rival"), settings.pop("steps")
        print(json.dumps(time_steps(rival, steps, Passes(**settings))))


if __name__ == "__main__":
    main()
