from pathlib import Path

import pytest
from click.testing import CliRunner

from lemmasql.cli import lemmasql


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(lemmasql, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        path = Path(tmp_path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())

    return write
