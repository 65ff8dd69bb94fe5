"""Grouping and deadlines, with work that the test holds back."""

import asyncio
import threading

import pytest
from serving import ENDLESS

import lemmasql
from lemmasql.server.errors import code_of
from lemmasql.server.tenure import Tenure
from lemmasql.server.workers import Workers


@pytest.fixture
def workers():
    with lemmasql.connect() as db:
        workers = Workers(Tenure(db, idle=60), most=32, timeout=60)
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


def test_a_write_that_expires_in_the_queue_never_runs(workers):
    ran = []
    [outcome] = asyncio.run(held_back(workers, workers.write(lambda: ran.append(1), timeout=0.01)))
    workers.close()
    assert (code_of(outcome), ran) == ("timeout", [])


def test_a_write_that_ends_late_is_not_called_cancelled(workers):
    def late():
        commit = workers.tenure.db.add("a(1).")
        while not workers.tenure.is_overdue():
            threading.Event().wait(0.1)
        return commit.id

    workers.tenure.db.add("a(0).")
    assert asyncio.run(workers.write(late, timeout=1)) == 2


def test_work_stops_when_its_caller_gives_up(workers):
    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(workers.write(lambda: workers.tenure.db.query(ENDLESS)), 0.3)
        return await workers.write(lambda: "next", timeout=20)

    assert asyncio.run(give_up()) == "next"
