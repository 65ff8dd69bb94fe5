"""Runs the steps of a plan on several threads, each step as soon as those that it reads are done."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from heapq import heappop, heappush

from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.database import interruptibly, worded


class Threads:
    """Only one thread at a time runs Python: it holds the `turn`, and gives that up while it waits for DuckDB.

    So the planner needs no locks of its own. Each thread has its own cursor.
    """

    def __init__(self, connection: Connection) -> None:
        self._first, self._local, self.turn = connection, threading.local(), threading.Condition(threading.Lock())

    @property
    def connection(self) -> Connection:
        return getattr(self._local, "connection", self._first)

    def notify(self) -> None:
        """Wakes the threads that wait for another's work, so that they look again whether it is done."""
        if hasattr(self._local, "connection"):
            self.turn.notify_all()

    @contextmanager
    def waiting(self) -> Iterator[Connection]:
        """Lets the other threads run. The block must not touch what they may change."""
        is_shared = hasattr(self._local, "connection")
        if is_shared:
            self.turn.release()
        try:
            yield self.connection
        finally:
            if is_shared:
                self.turn.acquire()

    def run(self, after: Sequence[set[int]], work: Callable[[int], None], threads: int) -> None:
        """Does each piece of `work` after those in its set, which all have lower numbers.

        If several fail, the error is that of the lowest number, as it would be on one thread.
        """
        if threads == 1:
            for number in range(len(after)):
                work(number)
            return
        queue = _Queue(after, self.turn)
        # Ctrl-C or a cancellation may meet the first connection, outside any piece of work.
        with worded("computing the rules"), ExitStack() as stack:
            cursors = [stack.enter_context(self._first.cursor()) for _ in range(threads)]
            workers = ((cursor, partial(self._work, cursor, queue, work)) for cursor in cursors)
            try:
                interruptibly((self._first, lambda: None), *workers, on_stop=queue.stop)
            except _Failed:
                raise queue.errors[min(queue.errors)] from queue.errors[min(queue.errors)].__cause__

    def _work(self, cursor: Connection, queue: _Queue, work: Callable[[int], None]) -> None:
        self._local.connection = cursor
        with self.turn:
            while (number := queue.take()) is not None:
                try:
                    work(number)
                except Exception as error:
                    queue.finish(number, error)
                else:
                    queue.finish(number)


class _Failed(Exception):
    """Some work has failed, and all that comes before it is done."""


class _Queue:
    def __init__(self, after: Sequence[set[int]], turn: threading.Condition) -> None:
        self.turn, self.missing = turn, [len(earlier) for earlier in after]
        self.followers: list[list[int]] = [[] for _ in after]
        for number, earlier in enumerate(after):
            for other in earlier:
                self.followers[other].append(number)
        self.ready = [number for number, count in enumerate(self.missing) if not count]
        self.running: set[int] = set()
        self.errors: dict[int, Exception] = {}
        self.end = len(after)  # Nothing from this number on is started any more.

    def take(self) -> int | None:
        while not (self.ready and self.ready[0] < self.end):
            if all(number >= self.end for number in self.running):
                if self.errors:
                    raise _Failed
                return None
            self.turn.wait()
        self.running.add(number := heappop(self.ready))
        return number

    def finish(self, number: int, error: Exception | None = None) -> None:
        self.running.remove(number)
        if error and number < self.end:
            self.errors[number], self.end = error, number
        for follower in () if error else self.followers[number]:
            self.missing[follower] -= 1
            if not self.missing[follower]:
                heappush(self.ready, follower)
        self.turn.notify_all()

    def stop(self) -> None:
        with self.turn:
            self.end = 0
            self.turn.notify_all()
