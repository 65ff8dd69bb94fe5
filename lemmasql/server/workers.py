"""Runs calls on the store for an event loop: a bounded number, each with a deadline, and writes in groups."""

from __future__ import annotations

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_args

from lemmasql.server.errors import Refusal, code_of
from lemmasql.server.tenure import Tenure

T = TypeVar("T")
R = TypeVar("R")
LaneName = Literal["engine", "memory", "upkeep"]

# More readers than this would only take processor time from the one writer.
READERS = max(4, 2 * (os.cpu_count() or 1))


@dataclass(eq=False)
class Job:
    """Jobs with the same `apply` can run as one: it takes their items, and gives a result for each or fails whole."""

    apply: Callable[[list[Any]], Sequence[Any]]
    item: Any
    timeout: float
    renews: bool = True
    outcome: Future[Any] = field(default_factory=Future)

    def __post_init__(self) -> None:
        self.deadline = time.monotonic() + self.timeout

    def is_overdue(self) -> bool:
        return time.monotonic() >= self.deadline


class Lane:
    """One thread. What arrives while it works is its next round, so a lone job waits for nothing."""

    def __init__(self, name: str, run: Callable[[list[Job]], None]) -> None:
        self.thread, self._run, self._waiting = ThreadPoolExecutor(1, name), run, deque[Job]()

    def submit(self, job: Job) -> None:
        self._waiting.append(job)
        self.thread.submit(self._round)

    def _round(self) -> None:
        groups: dict[object, list[Job]] = {}
        for job in [self._waiting.popleft() for _ in range(len(self._waiting))]:
            groups.setdefault(job.apply, []).append(job)
        for jobs in groups.values():
            self._run(jobs)


class Workers:
    def __init__(self, tenure: Tenure, most: int, timeout: float) -> None:
        self.tenure, self.most, self.timeout = tenure, most, timeout
        # Memory waits for providers, and upkeep takes long; neither needs the writer's turn for all that time.
        self._lanes = {name: Lane(name, self._start) for name in get_args(LaneName)}
        self._readers = ThreadPoolExecutor(READERS, "read")
        self._admitted: set[Job] = set()

    @property
    def busy(self) -> int:
        return len(self._admitted)

    async def read(self, work: Callable[[], R], timeout: float | None = None, renews: bool = True) -> R:
        job = self._admit(Job(lambda _: [work()], None, timeout or self.timeout, renews))
        self._readers.submit(self._start, [job])
        result: R = await self._outcome(job, is_awaited=False)
        return result

    async def write(self, work: Callable[[], R], lane: LaneName = "engine", timeout: float | None = None) -> R:
        """Runs by itself, in the order of arrival."""
        return await self.together(lambda _: [work()], None, lane, timeout)

    async def together(
        self, apply: Callable[[list[T]], Sequence[R]], item: T, lane: LaneName = "engine", timeout: float | None = None
    ) -> R:
        job = self._admit(Job(apply, item, timeout or self.timeout))
        self._lanes[lane].submit(job)
        result: R = await self._outcome(job, is_awaited=True)
        return result

    def _admit(self, job: Job) -> Job:
        if self.busy >= self.most:
            raise Refusal("busy", f"the server is at its limit of {self.most:,} calls at once", "try again shortly")
        self._admitted.add(job)
        job.outcome.add_done_callback(lambda _: self._admitted.discard(job))
        return job

    async def _outcome(self, job: Job, is_awaited: bool) -> Any:
        """A write that has begun `is_awaited` past its deadline, as only its end shows whether it was committed."""
        outcome = asyncio.wrap_future(job.outcome)
        outcome.add_done_callback(lambda it: it.cancelled() or it.exception())  # or asyncio logs what nobody awaits
        try:
            await asyncio.wait([outcome], timeout=job.deadline - time.monotonic())
            if not job.outcome.done() and (job.outcome.cancel() or not is_awaited):
                raise self._late(job)
            return await asyncio.shield(outcome)
        finally:
            job.deadline = 0  # nobody waits for it any more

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
        for job in self._admitted.copy():
            job.deadline = 0
        for pool in (self._readers, *(lane.thread for lane in self._lanes.values())):
            pool.shutdown()
        self.tenure.close()
