"""Keys, forgetting and erasing over HTTP."""

import pytest
from serving import serving

TOKENS = '[acme]\ntoken = "for-acme"\ntenants = ["acme"]\n[local]\ntoken = "for-local"\ntenants = ["local"]\n'


@pytest.mark.slow
def test_a_tenant_ends_forgets_and_erases_only_its_own(tmp_path):
    (tmp_path / "tokens.toml").write_text(TOKENS)
    with serving(tmp_path / "kb.duckdb", "--tokens", tmp_path / "tokens.toml") as server:
        acme = {"token": "for-acme", "tenant_id": "acme"}

        def answer():
            return server.post("query", token="for-acme", question="port", scope={"tenant_id": "acme"})["answer"]

        server.post("remember", text="The port is 80", key="port", **acme)
        id = server.post("remember", text="The port is 443", key="port", **acme)["event_id"]
        assert "is 80" not in answer()
        server.post("forget", 403, "for-local", id=id, tenant_id="acme")
        server.post("forget", 400, "for-local", id=id)
        server.post("forget", id=id, reason="another host", **acme)
        assert answer().startswith("- The port is 80")
        server.post("restore", id=id, **acme)
        assert answer().startswith("- The port is 443")
        assert server.post("forget", id=id, erase=True, **acme)["erased"] and "443" not in answer()
        server.post("engine/facts", add="salary(ada, 9).", create=True)
        assert [found["fact"] for found in server.post("query", question="salary of ada")["facts"]] == [
            "salary(ada, 9)"
        ]
        assert server.post("query", token="for-local", question="salary of ada")["facts"] == []
