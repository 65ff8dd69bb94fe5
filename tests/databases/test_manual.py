"""The examples of docs/databases.md, on a real server."""

import pytest
import test_docs


@pytest.mark.slow
def test_examples_on_page(pg, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP", pg.address)
    test_docs.test_examples_on_page(test_docs.ROOT / "docs/databases.md", tmp_path, monkeypatch)
