"""Gives a gym the two pretend GPUs of tests/device/mock, unless `make test-gpu` has named real ones."""

import os

from gym import BUILD, ROOT

REAL = os.environ.get("LOCOGYM_TEST_DEVICES")
DEVICES = REAL or "mock:0,mock:1"


def use_pretend_device(gym, *, from_python=False):
    """`from_python` lets the run's Python strategies and models use them too."""
    gym.environment["LD_PRELOAD"] = str(BUILD / "tests/mock_device.so")
    if from_python:
        gym.environment["PYTHONPATH"] = str(ROOT / "tests/device/site")
