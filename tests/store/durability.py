"""Writers in processes of their own, and what must hold of a store after them. The benchmarks run these at length."""

import random
import subprocess
import sys
import time

import lemmasql

RULES = """
input left(writer: int, n: int).
input right(writer: int, n: int).
pair(W, N) :- left(W, N), right(W, N).
run(W, 0) :- pair(W, 0).
run(W, N) :- run(W, M), pair(W, N), N = M + 1.
total(W, count()) :- run(W, _).
"""
# Each commit adds a row to two relations, and is acknowledged by a line.
WRITER = """
import resource, sys, lemmasql
path, writer, commits, room = sys.argv[1], *map(int, sys.argv[2:])
if room:
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
try:
    with lemmasql.connect(path, wait=100) as db:
        first = len(db.query("left($w, N)", {"w": writer}))
        for n in range(first, first + commits):
            with db.transaction():
                db.insert("left", [(writer, n)])
                db.insert("right", [(writer, n)])
            print(n, flush=True)
            if n % 3 == 2:
                db.release()
except lemmasql.Error as error:
    sys.exit(str(error))
"""


def prepare(path):
    with lemmasql.connect(path) as db:
        db.set_rules(RULES)


def start(path, writer=0, commits=10**9, room=0):
    command = [sys.executable, "-c", WRITER, path, str(writer), str(commits), str(room)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def check(path, acknowledged):
    """`acknowledged` has each writer's last acknowledged number. One more commit may have been made unannounced."""
    with lemmasql.connect(path) as db:
        totals = dict(db.relation("total").rows())
        assert all(totals.get(writer, 0) - last in (1, 2) for writer, last in acknowledged.items())
        assert db.relation("left").rows() == db.relation("right").rows()
        assert len(db.log()) == 1 + sum(totals.values())
        assert db.health().problems == ()


def kill_repeatedly(path, kills, seed):
    rng = random.Random(seed)
    for _ in range(kills):
        with start(path) as writer:
            lines = writer.stdout.readline()
            time.sleep(rng.uniform(0, 0.15))
            writer.kill()
            lines += writer.stdout.read()
        check(path, {0: int(lines.split()[-1])})


def write_at_once(path, writers, commits):
    processes = [start(path, writer, commits) for writer in range(writers)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * writers
    check(path, dict.fromkeys(range(writers), commits - 1))
