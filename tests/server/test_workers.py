"""Grouping and deadlines, with work that the test holds back."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from serving import ENDLESS

import lemmasql
from lemmasql.server import models
from lemmasql.server.engine import Engine
from lemmasql.server.errors import code_of
from lemmasql.server.models import Edit
from lemmasql.server.watchdog import Watchdog
from lemmasql.server.workers import READERS, Lane, Workers
from lemmasql.store import goals


@pytest.fixture
def workers():
    with lemmasql.connect() as db:
        workers = Workers(Watchdog(db, idle=60), most=READERS + 32, timeout=60)
        yield workers
        workers.close()


async def held_back(workers, *calls):
    """The outcomes of calls that all arrive while the writer is busy."""
    started, free = threading.Event(), threading.Event()
    first = asyncio.ensure_future(workers.write(lambda: (started.set(), free.wait())))
    await asyncio.to_thread(started.wait)
    outcomes = asyncio.gather(*calls, return_exceptions=True)
    await asyncio.sleep(0.1)
    free.set()
    await first
    return await outcomes


def test_a_group_is_one_call_until_it_fails(workers):
    groups = []

    def invert(numbers):
        groups.append(numbers)
        return [12 // n for n in numbers]

    outcomes = asyncio.run(held_back(workers, *(workers.together(invert, n) for n in (1, 2, 0, 4))))
    assert groups == [[1, 2, 0, 4], [1, 2], [0, 4], [0], [4]]
    assert isinstance(outcomes.pop(2), ZeroDivisionError) and outcomes == [12, 6, 3]


RULES = """
input number(n: int). input paid(who: text, amount: decimal, note: text?). input open(door: text) temporal.
total(sum(A)) :- paid(amount: A).
never negative: number(N), N < 0.
"""
EDITS = [
    *(
        {"add": text}
        for text in ("number(1)", "number(2). % so", "number(3) % so.", "% none", "number(", "4).", "number")
    ),
    *(
        {"add": text}
        for text in ("number(-1)", "paid(a, 1.5, null)", "open(a) [2020-01-01, ...)", "open(b) [0:00, ...)")
    ),
    *({"insert": {"number": rows}} for rows in ([[5]], [[5], [6]], [["7"]], [{"n": 8}], [{"m": 9}], [[None]])),
    *(
        {"insert": {"paid": rows}}
        for rows in ([["b", "0.125", "x"]], [["b", 2, None]] * 2, [{"who": "c", "amount": 1}])
    ),
    {"insert": {"paid": [{"who": "d", "amount": 1, "note": "y"}]}},
    {"insert": {"open": [["c", "2020-01-01", "2021-01-01"]]}},
    {"insert": {"open": [["d"]]}, "valid_to": "2021-01-01"},
    {"insert": {"number": [[10]]}, "add": "number(11)", "source": "survey", "confidence": 0.5},
]


@pytest.mark.parametrize("seed", range(6))
def test_edits_in_a_group_fare_as_they_would_alone(workers, seed):
    def state(db):
        sources = [(n, source, sure) for n, _, source, _, sure, *_ in db.sources("number")]
        return sources, [db.relation(name).rows() for name in ("paid", "open", "total")]

    edits, accepted = [Edit(**fields) for fields in Random(seed).sample(EDITS, 12)], []
    with lemmasql.connect() as alone:
        for db in (alone, workers.watchdog.db):
            db.set_rules(RULES)
        for edit in edits:
            with suppress(lemmasql.Error):
                Engine(alone, 1).edit_all([edit])
                accepted.append(edit)
        apply = Engine(workers.watchdog.db, 1).edit_all
        outcomes = asyncio.run(held_back(workers, *(workers.together(apply, edit) for edit in edits)))
        assert [edit for edit, outcome in zip(edits, outcomes, strict=True) if not code_of(outcome)] == accepted
        assert state(workers.watchdog.db) == state(alone)


def test_slow_reads_hold_no_other_up(workers):
    free = threading.Event()

    async def read_behind_them():
        return await asyncio.gather(
            *(workers.read(lambda: free.wait(20)) for _ in range(READERS)), workers.read(free.set)
        )

    assert asyncio.run(read_behind_them()) == [True] * READERS + [None]


def test_reads_that_overlap_cannot_put_a_vacuum_off(tmp_path):
    def read():
        while not done.is_set():
            with db.cursor():
                time.sleep(0.05)
                db.rules()  # a second session, which the first needs to finish

    done = threading.Event()
    with lemmasql.connect(tmp_path / "kb.duckdb") as db, ThreadPoolExecutor(5) as pool:
        readers = [(pool.submit(read), time.sleep(0.013))[0] for _ in range(4)]
        try:
            pool.submit(db.compact).result(20)
        finally:
            done.set()
        assert [reader.result() for reader in readers] == [None] * 4


def test_a_write_that_expires_in_the_queue_never_runs(workers):
    ran = []
    [outcome] = asyncio.run(held_back(workers, workers.write(lambda: ran.append(1), timeout=0.01)))
    workers.close()
    assert (code_of(outcome), ran) == ("timeout", [])


def test_a_write_that_ends_late_is_not_called_cancelled(workers):
    def late():
        commit = workers.watchdog.db.add("a(1).")
        while not workers.watchdog.is_overdue():
            threading.Event().wait(0.1)
        return commit.id

    workers.watchdog.db.add("a(0).")
    assert asyncio.run(workers.write(late, timeout=1)) == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda engine: engine.set_rules(models.RuleSet(rules="b(X) :- a(X).", name="more")),
        lambda engine: engine.remove_rules("main"),
        lambda engine: engine.edit_all([Edit(add="a(2).")]),
        lambda engine: engine.what_if(models.WhatIf(add="a(2).")),
    ],
    ids=["set_rules", "remove_rules", "edit", "what_if"],
)
def test_a_write_that_is_stuck_in_python_times_out_and_never_commits(workers, monkeypatch, call):
    db, answered = workers.watchdog.db, threading.Event()
    db.set_rules("input a(x: int).")
    for name in ("set_rules", "remove_rules", "add"):
        monkeypatch.setattr(db, name, partial(after, answered, getattr(db, name)))
    monkeypatch.setattr(db, "interrupt", lambda thread: None)

    async def write():
        with pytest.raises(lemmasql.Error, match="timeout"):
            await workers.write(lambda: call(Engine(db, 10)), timeout=0.2)
        assert workers.busy == 1
        answered.set()
        return await workers.write(lambda: len(db.log()))

    assert asyncio.run(write()) == 1


def after(event, work, *args, **options):
    event.wait(20)
    return work(*args, **options)


def test_work_that_will_not_stop_is_noticed(workers):
    def deaf():
        before = workers.is_stuck
        time.sleep(1.1)
        return before, workers.is_stuck

    workers.timeout = 0.5
    assert asyncio.run(workers.write(deaf)) == (False, True) and not workers.is_stuck


def test_work_stops_when_its_caller_gives_up(workers):
    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(workers.write(lambda: workers.watchdog.db.query(ENDLESS)), 0.3)
        return await workers.write(lambda: "next", timeout=20)

    assert asyncio.run(give_up()) == "next"


def test_long_goals_do_not_pile_up(workers):
    for n in range(3):
        assert workers.watchdog.db.query("N = length($text)", {"text": "x" * (5000 + n)}).rows() == [(5000 + n,)]
    assert goals._compiled.cache_info().currsize == 1


def test_jobs_that_arrive_during_a_round_queue_one_more_round():
    begun, may_end, groups = threading.Event(), threading.Event(), []

    def run(jobs):
        begun.set()
        may_end.wait()
        groups.append(len(jobs))

    lane = Lane("writes", run)
    with patch.object(lane.thread, "submit", wraps=lane.thread.submit) as queued, lane.thread:
        lane.submit(SimpleNamespace(apply=sum))
        begun.wait()
        for _ in range(50):
            lane.submit(SimpleNamespace(apply=sum))
        may_end.set()
    assert (groups, queued.call_count) == ([1, 50], 2)
