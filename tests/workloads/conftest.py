import socket

import pytest


@pytest.fixture(autouse=True)
def offline(gym):
    """Empty caches, and a mirror and a hub at a port where nothing listens: no test reaches a real host."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        gym.environment |= {
            "LOCOGYM_MIRROR": f"http://127.0.0.1:{reserved.getsockname()[1]}",
            "HF_ENDPOINT": f"http://127.0.0.1:{reserved.getsockname()[1]}",
            "HF_HOME": str(gym.folder / "hub"),
            "XDG_CACHE_HOME": str(gym.folder / "cache"),
            "no_proxy": "127.0.0.1",
        }
        yield
