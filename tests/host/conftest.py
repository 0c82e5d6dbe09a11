import shutil

import pytest
from gym import Gym
from hosted import STRATEGIES


@pytest.fixture(scope="session")
def misbehaving(tmp_path_factory):
    """strategies/misbehaving.cpp as a prebuilt library."""
    gym = Gym(tmp_path_factory.mktemp("misbehaving"))
    gym.environment["XDG_CACHE_HOME"] = str(gym.folder)
    gym("list", STRATEGIES / "misbehaving.cpp")
    (library,) = gym.folder.glob("locogym/plugins/*.so")
    return shutil.copy(library, gym.folder / "misbehaving.so")
