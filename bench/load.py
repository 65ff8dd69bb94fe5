"""Many clients on one `lemmasql serve`: their writes a second beside one client's, its memory, and what a kill loses.

Each client writes and reads in turn. A lone client that only writes is measured too. All traffic goes to a server of
our own on loopback, with its rate limit off and its other defaults.
"""

import argparse
import http.client
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import psutil
from harness import ENVIRONMENT, LEMMASQL

import lemmasql
from lemmasql.store.upkeep import size_of

RULES = """
input event(id: int, host: int, level: int).
input link(host: int, peer: int).
alarmed(H) :- event(_, H, L), L > 97.
alarmed(P) :- alarmed(H), link(H, P).
events(H, count()) :- event(_, H, _).
"""
HOSTS = 1000
WORDS = [f"{a}{b}{c}" for a in ("ba", "ko", "mi", "su", "te") for b in "lnrsv" for c in ("an", "ek", "im", "or", "ut")]
TOKEN = os.urandom(16).hex()
HEADERS = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}


class Engine:
    @staticmethod
    def prepare(db):
        db.set_rules(RULES)
        db.insert("link", [(host, host + 1) for host in range(HOSTS) if (host + 1) % 10])

    @staticmethod
    def write(n, rng):
        return "/v1/engine/facts", {"insert": {"event": [[n, rng.randrange(HOSTS), rng.randrange(100)]]}}

    @staticmethod
    def read(rng):
        return "/v1/engine/query", {"goal": "events($h, N), alarmed($h)", "values": {"h": rng.randrange(HOSTS)}}

    @staticmethod
    def stored(db):
        return {n for (n,) in db.query("event(id: N)")}


class Memories:
    @staticmethod
    def prepare(db):
        pass

    @staticmethod
    def write(n, rng):
        return "/v1/remember", {"tenant_id": f"t{n % 4}", "text": f"{n} {' '.join(rng.sample(WORDS, 8))}"}

    @staticmethod
    def read(rng):
        return "/v1/query", {"question": " ".join(rng.sample(WORDS, 3)), "scope": {"tenant_id": f"t{rng.randrange(4)}"}}

    @staticmethod
    def stored(db):
        return {int(text.split()[0]) for (text,) in db.query("memory_event(text: T)")}


WORKLOADS = {"engine": Engine, "memory": Memories}


@contextmanager
def serving(path):
    line = [*LEMMASQL, "serve", "--db", path, "--bind", "127.0.0.1:0", "--max-requests-per-minute", "0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=ENVIRONMENT | {"LEMMASQL_TOKEN": TOKEN}) as it:
        try:
            said = it.stderr.readline()
            yield it, int((re.search(r":(\d+)$", said) or sys.exit(said + it.stderr.read()))[1])
        finally:
            it.kill()


class Load:
    def __init__(self, workload, port):
        self.workload, self.port, self.numbers = workload, port, count()
        self.acknowledged, self.replies = [], []

    def client(self, seed, until, reads):
        rng = random.Random(seed)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            while time.monotonic() < until:
                if self.send(connection, "write", *self.workload.write(n := next(self.numbers), rng)):
                    self.acknowledged.append(n)
                if reads:
                    self.send(connection, "read", *self.workload.read(rng))

    def alone(self, reads, seconds):
        self.client(len(self.replies), time.monotonic() + seconds, reads)

    def send(self, connection, kind, path, body):
        started = time.monotonic()
        connection.request("POST", path, json.dumps(body).encode(), HEADERS)
        reply = connection.getresponse()
        reply.read()
        self.replies.append((kind, reply.status, time.monotonic() - started))
        return reply.status == 200

    def rate(self, seconds, meanwhile=time.sleep):
        before, started = len(self.acknowledged), time.monotonic()
        meanwhile(seconds)
        return (len(self.acknowledged) - before) / (time.monotonic() - started)


def measure(name, path, args):
    workload, resident, stored = WORKLOADS[name], [], []
    with lemmasql.connect(path) as db:
        workload.prepare(db)

    def watch_memory(seconds):
        for _ in range(6):
            time.sleep(seconds / 6)
            resident.append(psutil.Process(server.pid).memory_info().rss)
            stored.append(size_of(path))

    with serving(path) as (server, port), ThreadPoolExecutor(args.clients) as pool:
        load = Load(workload, port)
        while len(load.replies) < 6:  # the first calls import and compile
            load.alone(True, 0.2)
        alone, writing = (load.rate(args.seconds / 6, partial(load.alone, reads)) for reads in (True, False))
        load.replies.clear()
        until = time.monotonic() + args.seconds + 10  # the kill comes first
        clients = [pool.submit(load.client, f"client {n}", until, True) for n in range(args.clients)]
        together = load.rate(args.seconds, watch_memory)
        dropped = sum(it.done() for it in clients)
        server.kill()
        for client in clients:
            with suppress(ConnectionError, http.client.HTTPException):
                client.result()
    with lemmasql.connect(path) as db:
        lost, is_sound = set(load.acknowledged) - workload.stored(db), db.health().ok

    statuses = Counter(status for _, status, _ in load.replies)
    print(f"{name}: {together:.1f} writes/s from {args.clients} clients")
    print(
        f"  one client: {alone:.1f} ({together / alone:.1f}x); never reading: {writing:.1f} ({together / writing:.1f}x)"
    )
    for kind in ("write", "read"):
        cuts = statistics.quantiles([seconds * 1000 for its, _, seconds in load.replies if its == kind], n=100)
        print(f"  {kind}s: median {cuts[49]:.0f} ms, 99th percentile {cuts[98]:.0f} ms")
    print(f"  statuses: {dict(statuses)}; connections dropped: {dropped}")
    for what, sizes in (("resident", resident), ("in the store's files", stored)):
        print(f"  MB {what} at each sixth: {' '.join(f'{it / 1e6:.0f}' for it in sizes)}")
    print(f"  after kill -9: {len(lost)} of {len(load.acknowledged):,} acknowledged writes lost; sound: {is_sound}")
    return is_sound and not lost and not dropped and statuses.keys() <= {200, 429, 503}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60, help="of the many clients; each lone one has a sixth")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not all([measure(name, Path(folder, f"{name}.duckdb"), args) for name in args.only]):  # noqa: C419
            sys.exit("a request failed, or a write was lost")


if __name__ == "__main__":
    main()
