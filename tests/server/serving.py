"""Starts the real server on a free port of loopback."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx

TOKEN = "the-admin-token"
ENDLESS = "X in 1..3000000, Y in 1..3000000, X * Y + X = 7 * Y * Y - 1"


class Served(NamedTuple):
    process: subprocess.Popen
    url: str
    db: Path
    client: httpx.Client

    def post(self, path, status=200, token=TOKEN, **body):
        return self.call("POST", path, status, token, json=body)

    def call(self, method, path, status=200, token=TOKEN, **options):
        reply = self.client.request(method, f"/v1/{path}", headers={"authorization": f"Bearer {token}"}, **options)
        assert reply.status_code == status, reply.text
        return reply.json()

    def rules(self, rules, name="main", status=200):
        return self.call("PUT", "engine/rules", status, json={"name": name, "rules": rules})

    def rows(self, goal, **options):
        return self.post("engine/query", goal=goal, **options)["rows"]

    def until(self, name, wanted):
        """Waits for a metric to have a value."""
        deadline = time.monotonic() + 30
        while self.call("GET", "metrics")[name] != wanted:
            assert time.monotonic() < deadline
            time.sleep(0.02)


def command(db, *flags):
    return [sys.executable, "-m", "lemmasql", "serve", "--db", str(db), "--bind", "127.0.0.1:0", *map(str, flags)]


@contextmanager
def serving(db, *flags, token=TOKEN):
    log = db.with_name(f"{os.urandom(4).hex()}.log")
    with log.open("w") as errors:
        unlimited = command(db, "--max-requests-per-minute", 0, *flags)
        process = subprocess.Popen(unlimited, stderr=errors, env=os.environ | {"LEMMASQL_TOKEN": token})
    try:
        while not (found := re.search(r"http://\S+(?=\n)", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.02)
        headers = {"authorization": f"Bearer {token}"} if token else {}
        with httpx.Client(base_url=found[0], headers=headers, timeout=60, trust_env=False) as client:
            client.get("/livez")
            yield Served(process, found[0], db, client)
    finally:
        process.kill()
        process.wait()
        print(log.read_text())
    assert not re.search("Traceback|Warning", log.read_text())
