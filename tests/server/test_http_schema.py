"""Requests generated from our OpenAPI document get no 500, and replies that the document describes."""

import os
import subprocess
import sys

import pytest
from serving import TOKEN, serving

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
STREAM = "/v1/engine/changes/stream"  # its reply never ends
EXAMPLES = os.environ.get("LEMMASQL_HTTP_EXAMPLES", "8")


@pytest.mark.slow
def test_generated_requests(tmp_path):
    with serving(tmp_path / "kb.duckdb", "--db-task-timeout-ms", 10_000) as server:
        server.rules("input edge(x: int, y: int). path(X, Y) :- edge(X, Y).")
        options = ["-H", f"Authorization: Bearer {TOKEN}", "--checks", CHECKS, "--phases", "examples,fuzzing"]
        options += ["--max-examples", EXAMPLES, "--seed", "1", "--no-shrink", "--suppress-health-check", "all"]
        options += ["--exclude-path", STREAM]
        line = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"})
        assert done.returncode == 0, done.stdout + done.stderr
        paths = server.client.get("/openapi.json").json()["paths"]
        assert {count["route"] for count in server.call("GET", "metrics")["requests"]} >= set(paths) - {STREAM}
