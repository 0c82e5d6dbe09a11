import pytest
from gym import Gym


@pytest.fixture
def gym(tmp_path):
    return Gym(tmp_path)
