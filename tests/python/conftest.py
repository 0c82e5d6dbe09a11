import sys

import pytest
from gym import BUILD

sys.path.insert(0, str(BUILD / "share/locogym/python"))


@pytest.fixture(autouse=True)
def in_the_gyms_folder(gym, monkeypatch):
    """So that the API and the program use one database."""
    monkeypatch.chdir(gym.folder)
    monkeypatch.delenv("LOCOGYM_DB", raising=False)
