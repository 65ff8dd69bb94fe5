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
from lemmasql.server.tenure import Tenure

T = TypeVar("T")
R = TypeVar("R")
LaneName = Literal["engine", "memory", "upkeep"]

# More readers than this would only take processor time from the one writer.
READERS = max(4, 2 * (os.cpu_count() or 1))
TURN = 1.0  # seconds, after which a read no longer counts among them, so that a few slow ones hold nobody up


@dataclass(eq=False)
class Job:
    """Jobs with the same `apply` can run as one: it takes their items, and gives a result for each or fails whole."""

    apply: Callable[[list[Any]], Sequence[Any]]
    item: Any
    timeout: float
    renews: bool = True

    def __post_init__(self) -> None:
        self.arrival = time.monotonic()
        self.deadline = self.arrival + self.timeout
        self.outcome = Future[Any]()
        self.reply = asyncio.wrap_future(self.outcome)  # the event loop's view of it
        self.reply.add_done_callback(lambda it: it.cancelled() or it.exception())  # or asyncio logs what nobody awaits

    def is_overdue(self) -> bool:
        return time.monotonic() >= self.deadline

    async def ends(self, within: float = math.inf) -> bool:
        """Waits no longer than the deadline."""
        if not self.reply.done():
            await asyncio.wait([self.reply], timeout=min(within, self.deadline - time.monotonic()))
        return self.reply.done()


class Lane:
    """One thread. What arrives while it works is its next round, so a lone job waits for nothing."""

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
    def __init__(self, tenure: Tenure, most: int, timeout: float) -> None:
        self.tenure, self.most, self.timeout = tenure, most, timeout
        # Memory waits for providers, and upkeep takes long; neither needs the writer's turn for all that time.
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
        """Past its deadline it is not awaited, even if the work takes a while to stop."""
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
        """Once begun it is awaited past its deadline, as only its end shows whether it was committed."""
        with self._admitting(apply, item, timeout) as job:
            self._lanes[lane].submit(job)
            if not await job.ends() and job.outcome.cancel():
                raise self._late(job)
            result: R = await asyncio.shield(job.reply)
            return result

    @contextmanager
    def _admitting(
        self, apply: Callable[[list[T]], Sequence[R]], item: T, timeout: float | None, renews: bool = True
    ) -> Iterator[Job]:
        """The job keeps its place until its work has stopped."""
        if self.busy >= self.most:
            raise Refusal("busy", f"the server is at its limit of {self.most:,} calls at once", "try again shortly")
        self._admitted.add(job := Job(apply, item, timeout or self.timeout, renews))
        job.reply.add_done_callback(lambda _: self._admitted.discard(job))
        try:
            yield job
        finally:
            job.deadline = 0  # nobody waits for it any more
            job.outcome.cancel()

    def _late(self, job: Job) -> Refusal:
        if self.tenure.is_locked_out:
            return Refusal("busy", "another process has the store open", "close it, or try again later")
        remedy = "ask for less: bind more arguments, bound each recursion, or send smaller batches"
        return Refusal("timeout", f"the work passed its limit of {job.timeout:g} s, and was cancelled", remedy)

    def _start(self, jobs: list[Job]) -> None:
        self._run([job for job in jobs if job.outcome.set_running_or_notify_cancel()])

    def _run(self, jobs: list[Job]) -> None:
        """A group that fails is halved until the fault has one owner, so nobody fails for another's mistake."""
        if not jobs:
            return
        try:
            with self.tenure.held(lambda: any(map(Job.is_overdue, jobs)), jobs[0].renews):
                results = jobs[0].apply([job.item for job in jobs])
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
        self.tenure.close()
