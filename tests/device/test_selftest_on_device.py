"""The whole self-test off the CPU. As in test_devices.py, that is on the pretend GPUs by default."""

from pretend_device import REAL, use_pretend_device
from selftesting import run_whole


def test_it_passes(gym):
    if not REAL:
        use_pretend_device(gym, from_python=True)
    devices = run_whole(gym, REAL or "mock")["machine"]["devices"]
    assert "cpu" not in devices
    assert REAL or devices == ["mock:0", "mock:1"]
