"""The stream of changes."""

import json
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from helpers import command
from serving import TOKEN, serving

pytestmark = pytest.mark.slow
RULES = "input edge(x: int, y: int). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."


@contextmanager
def stream(server, headers=None, **parameters):
    def events(lines):
        fields = {}
        for line in lines:
            if line and not line.startswith(":"):
                fields.update([line.split(": ", 1)])
            elif not line and fields:
                yield fields | ({"data": json.loads(fields["data"])} if "data" in fields else {})
                fields = {}

    with server.client.stream("GET", "/v1/engine/changes/stream", params=parameters, headers=headers) as reply:
        assert (reply.status_code, reply.headers["content-type"]) == (200, "text/event-stream; charset=utf-8")
        yield events(reply.iter_lines())


def test_commits_are_streamed_and_resumed(tmp_path):
    with serving(tmp_path / "kb.duckdb", "--idle-ms", 50, "--max-rows", 1) as server:
        first = server.rules(RULES)["commit"]
        with stream(server) as events:
            assert next(events) == {"id": str(first)}
            server.post("engine/facts", add="edge(1, 2).")
            event = next(events)
            assert (event["id"], event["event"], event["data"]["commit"]) == (str(first + 1), "commit", first + 1)
            assert event["data"]["rows"] == [["gained", "edge", "edge(1, 2)"], ["gained", "path", "path(1, 2)"]]
            assert command("add", "edge(2, 3).", "--db", server.db).returncode == 0
            assert next(events)["id"] == str(first + 2)
        server.post("engine/facts", retract_matching="edge(x: 1)")
        server.post("engine/facts", insert={"edge": [[n, -n] for n in range(10, 40)]})
        with stream(server, {"last-event-id": str(first + 2)}, since=0, relation="path") as events:
            assert next(events)["data"]["rows"] == [["lost", 1, 2], ["lost", 1, 3]]
            [failure] = events
            assert failure["event"] == "error" and f"since={first + 4}" in failure["data"]["error"]["message"]
        with stream(server, since=first + 3, limit=2) as events:
            cut = next(events)["data"]
            assert (len(cut["rows"]), cut["truncated"]) == (2, True)
        for parameters in ({"since": 99}, {"since": "soon"}, {"relation": "pth"}, {"limit": 21}, {"until": 1}):
            server.call("GET", "engine/changes/stream", 400, params=parameters)
        server.call("GET", "engine/changes/stream", 401, token="wrong")


def test_a_caller_who_reads_nothing_holds_up_neither_writers_nor_a_stop(tmp_path):
    with serving(tmp_path / "kb.duckdb") as server, socket.socket() as stalled:
        server.rules("input n(x: int). wide(X, Y, T) :- n(X), Y in 1..50, T = repeat(ab, 20000).")
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", urlsplit(server.url).port))
        stalled.sendall(f"GET /v1/engine/changes/stream HTTP/1.1\r\nauthorization: Bearer {TOKEN}\r\n\r\n".encode())
        assert stalled.recv(12) == b"HTTP/1.1 200"
        with stream(server, relation="n") as events:
            next(events)
            for number in range(6):
                server.post("engine/facts", add=f"n({number}).")
                assert next(events)["data"]["rows"] == [["gained", number]]
            server.process.terminate()
            assert server.process.wait(20) == 0


def test_patterns_and_settings(tmp_path):
    with serving(tmp_path / "kb.duckdb") as server:
        server.rules("param day: date = 2020-01-01. param n: int = 1. e(1, 2). e(2, 3). on($day, Y) :- e($n, Y).")
        assert server.rows("on(D, Y)", settings={"day": "2024-02-29", "n": 2}) == [["2024-02-29", 3]]
        assert server.post("engine/what-if", retract_matching="e(1, _)", goal="e(X, _)")["rows"] == [[2]]
        refused = server.post("engine/facts", 400, retract_matching="memory_event(id: _) [2020-01-01, ...)")
        assert "reserved" in refused["error"]["message"]
