import pytest

from headrace._src.formats import streams


@pytest.fixture
def saved(tmp_path):
    """Writes bytes to a file, and gives its path."""

    def save(content, name="data"):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return save


@pytest.fixture
def tiny_reads(monkeypatch):
    """Lets `buffer_size` go down to a byte, so that records straddle reads."""
    monkeypatch.setattr(streams, "SMALLEST_READ", 1)
