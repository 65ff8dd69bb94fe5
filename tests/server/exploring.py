"""Starts the real explorer on a free port of loopback."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import httpx

import lemmasql

SANCTIONS = Path(__file__).parents[2] / "rules/examples/sanctions/sanctions.dl"


class Explored(NamedTuple):
    process: subprocess.Popen
    url: str
    client: httpx.Client

    def post(self, route, status=200, **body):
        reply = self.client.post(f"/v1/explore/{route}", json=body)
        assert reply.status_code == status, reply.text
        return reply.json()


@contextmanager
def exploring(*flags, env=None):
    with TemporaryFile("w+") as log:
        command = [sys.executable, "-m", "lemmasql", "explore", *map(str, flags)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=env) as process:
            try:
                address = httpx.URL(process.stdout.readline().strip())
                assert address.host, log.seek(0) or log.read()
                headers = {"authorization": f"Bearer {address.params['token']}"}
                site = address.copy_with(raw_path=b"/")
                with httpx.Client(base_url=site, headers=headers, timeout=60, trust_env=False) as client:
                    yield Explored(process, str(address), client)
            finally:
                process.terminate()
        log.seek(0)
        assert "Traceback" not in (said := log.read()), said
        assert process.returncode == 0


def sanctions_store(path):
    """The example, with a company that is added in commit 2 and a payment that is withdrawn in commit 3."""
    with lemmasql.connect(path) as db:
        db.set_rules(SANCTIONS)
        db.add("owns(dune, ember, 70) [2024-08-01, ...). payment(7, ember, 5200, 2024-11-12).", source="registry")
        db.retract("payment(3, dune, 950.5, 2024-07-01).", reason="refunded")
    return path
