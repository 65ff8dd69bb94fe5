import duckdb
import pytest


@pytest.fixture
def plain():
    """A DuckDB that knows nothing of us."""
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
