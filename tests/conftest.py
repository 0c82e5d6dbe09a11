import os

import pytest
from gym import Gym

# A run would take any GPU, and the same bits are promised on CPUs only.
if "LOCOGYM_TEST_DEVICES" not in os.environ:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture
def gym(tmp_path):
    return Gym(tmp_path)
