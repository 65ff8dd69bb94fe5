"""Runs calls on the store for an event loop: a bounded number, each with a deadline, and writes in groups."""

from __future__ import annotations

import asyncio
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from lemmasql.server.errors import Refusal, code_of
from lemmasql.server.watchdog import Displaced, Watchdog

T = TypeVar("T")
R = TypeVar("R")
LaneName = Literal["engine", "memory", "upkeep"]

# More readers than this would only take processor time from the one writer.
READERS = max(4, 2 * (os.cpu_count() or 1))
TURN = 1.0  # seconds; a longer read stops counting against that limit, so that a few slow ones hold nobody up

_current = threading.local()  # has the `jobs` that a thread is running
_deciding = threading.Lock()  # held while a write passes, or is stopped before, its point of no return


@contextmanager
def abandonable() -> Iterator[None]:
    """Marks the part of a write that commits nothing. It raises at its end if the deadline has passed.

    No interrupt reaches work that is busy in Python, such as parsing. If the deadline finds the work in this block,
    the caller is answered without waiting for it, since the commit that follows the block can no longer happen.
    """
    jobs: list[Job] = getattr(_current, "jobs", [])
    for job in jobs:
        job.is_abandonable = True
    yield
    with _deciding:
        if any(map(Job.is_overdue, jobs)):
            raise TimeoutError
        for job in jobs:
            job.is_abandonable = False


@dataclass(eq=False)
class Job:
    """Jobs with the same `apply` can run as a group. It takes all their items, and returns a result for each."""

    apply: Callable[[list[Any]], Sequence[Any]]
    item: Any
    timeout: float
    renews: bool = True
    is_abandonable: bool = False

    def __post_init__(self) -> None:
        self.arrival = time.monotonic()
        self.deadline = self.arrival + self.timeout
        self.outcome = Future[Any]()
        self.reply = asyncio.wrap_future(self.outcome)  # the event loop's view of it
        # asyncio logs an exception that nobody has looked at, and nobody awaits a job that was abandoned.
        self.reply.add_done_callback(lambda reply: reply.cancelled() or reply.exception())

    def is_overdue(self) -> bool:
        return time.monotonic() >= self.deadline

    def give_up(self) -> bool:
        """Ends the job's time now. Returns whether it is certain that the job commits nothing."""
        with _deciding:
            self.deadline = 0
            return self.outcome.cancel() or self.is_abandonable

    async def ends(self, within: float = math.inf) -> bool:
        """Waits for the job, until its deadline at the latest. Returns whether it has ended."""
        if not self.reply.done():
            await asyncio.wait([self.reply], timeout=min(within, self.deadline - time.monotonic()))
        return self.reply.done()


class Lane:
    """A thread that writes. Jobs that arrive while it is busy form its next round, and a lone job starts at once."""

    def __init__(self, name: str, run: Callable[[list[Job]], None]) -> None:
        self.thread, self._run, self._lock = ThreadPoolExecutor(1, name), run, threading.Lock()
        self._waiting: list[Job] = []

    def submit(self, job: Job) -> None:
        with self._lock:
            self._waiting.append(job)
            if len(self._waiting) == 1:  # a round for each job would pile up for as long as the lane is busy
                self.thread.submit(self._round)

    def _round(self) -> None:
        with self._lock:
            arrived, self._waiting = self._waiting, []
        groups: dict[object, list[Job]] = {}
        for job in arrived:
            groups.setdefault(job.apply, []).append(job)
        for jobs in groups.values():
            self._run(jobs)


class Workers:
    def __init__(self, watchdog: Watchdog, most: int, timeout: float) -> None:
        self.watchdog, self.most, self.timeout = watchdog, most, timeout
        # The memory waits for providers and upkeep is slow, so each has a thread that does not hold up the engine.
        self._lanes = {name: Lane(name, self._start) for name in get_args(LaneName)}
        self._readers, self._turns = ThreadPoolExecutor(most, "read"), asyncio.Semaphore(READERS)
        self._admitted: set[Job] = set()

    @property
    def busy(self) -> int:
        return len(self._admitted)

    @property
    def is_stuck(self) -> bool:
        """Whether some work has not stopped long after it was cancelled."""
        return any(time.monotonic() > job.arrival + job.timeout + self.timeout for job in self._admitted)

    async def read(self, work: Callable[[], R], timeout: float | None = None, renews: bool = True) -> R:
        """Raises at the deadline, even if the work takes a while to stop."""
        with self._admitting(lambda _: [work()], None, timeout, renews) as job:
            async with self._turns:
                self._readers.submit(self._start, [job])
                await job.ends(within=TURN)
            if not await job.ends():
                raise self._late(job)
            result: R = job.reply.result()
            return result

    async def write(self, work: Callable[[], R], lane: LaneName = "engine", timeout: float | None = None) -> R:
        """Runs by itself, in the order of arrival."""
        return await self.together(lambda _: [work()], None, lane, timeout)

    async def together(
        self, apply: Callable[[list[T]], Sequence[R]], item: T, lane: LaneName = "engine", timeout: float | None = None
    ) -> R:
        """Work that may have committed is awaited past its deadline, since only its end shows whether it has."""
        with self._admitting(apply, item, timeout) as job:
            self._lanes[lane].submit(job)
            if not await job.ends() and job.give_up():
                raise self._late(job)
            result: R = await asyncio.shield(job.reply)
            return result

    @contextmanager
    def _admitting(
        self, apply: Callable[[list[T]], Sequence[R]], item: T, timeout: float | None, renews: bool = True
    ) -> Iterator[Job]:
        """A job counts against the limit until its work has stopped, even if its caller has had an answer."""
        if self.busy >= self.most:
            raise Refusal("busy", f"the server is at its limit of {self.most:,} calls at once", "try again shortly")
        self._admitted.add(job := Job(apply, item, timeout or self.timeout, renews))
        job.reply.add_done_callback(lambda _: self._admitted.discard(job))
        try:
            yield job
        finally:
            job.give_up()  # nobody waits for it any more

    def _late(self, job: Job) -> Refusal:
        if self.watchdog.is_locked_out:
            return Refusal("busy", "another process has the store open", "close it, or try again later")
        remedy = "ask for less: bind more arguments, bound each recursion, or send smaller batches"
        return Refusal("timeout", f"the work passed its limit of {job.timeout:g} s, and was cancelled", remedy)

    def _start(self, jobs: list[Job]) -> None:
        self._run([job for job in jobs if job.outcome.set_running_or_notify_cancel()])

    def _run(self, jobs: list[Job]) -> None:
        """A group that fails is run again in halves, so that in the end only the job at fault fails."""
        if not jobs:
            return
        _current.jobs = jobs
        try:
            with self.watchdog.held(lambda: any(map(Job.is_overdue, jobs)), jobs[0].renews):
                results = jobs[0].apply([job.item for job in jobs])
        except Displaced:
            self._run(jobs)
            return
        except BaseException as error:
            if len(jobs) == 1:
                is_late = isinstance(error, TimeoutError | KeyboardInterrupt) or code_of(error) == "cancelled"
                jobs[0].outcome.set_exception(self._late(jobs[0]) if is_late else error)
                return
        else:
            for job, result in zip(jobs, results, strict=True):
                job.outcome.set_result(result)
            return
        self._run(jobs[: len(jobs) // 2])
        self._run(jobs[len(jobs) // 2 :])

    def close(self) -> None:
        """Cancels what is left."""
        for job in self._admitted:
            job.deadline = 0
        for pool in (self._readers, *(lane.thread for lane in self._lanes.values())):
            pool.shutdown()
        self.watchdog.close()
