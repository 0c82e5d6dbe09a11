import pytest
from locogym_plots import canvas
from sample_database import SampleDatabase


@pytest.fixture
def database(tmp_path):
    # The name holds the characters that have a meaning in an SQLite URI.
    sample = SampleDatabase(tmp_path / "runs ?#%41.db")
    yield sample
    sample.connection.close()


@pytest.fixture
def themed():
    with canvas.theme():
        yield
