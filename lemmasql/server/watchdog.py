"""Holds the store's file while there is work, cancels what is overdue, and lets go when idle."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from lemmasql import Database
from lemmasql.errors import StoreError

T = TypeVar("T")

TICK = 0.02  # seconds between looks at the clock
ONE_TRY = 0.2  # seconds that one attempt to open the file waits; no other call can start meanwhile
GIVING_WAY = 0.5  # seconds for which the file is left free; a waiting process tries for it many times in that span


class Displaced(Exception):
    """A call was interrupted so that other processes could have the file. It still has time, and can start again."""


def retry_while_locked(open: Callable[[], T], until: float) -> T:
    while True:
        try:
            return open()
        except StoreError as error:
            if error.code != "locked" or time.monotonic() >= until:
                raise


class Watchdog:
    """A thread that watches the running calls. Its methods can block, so the event loop must call none of them.

    Calls that overlap never leave it idle. So after `longest_hold` seconds it lets go regardless, and displaces the
    running calls. That suits only calls that write nothing.
    """

    def __init__(self, db: Database, idle: float, longest_hold: float = math.inf) -> None:
        self.db, self.idle, self._longest_hold = db, idle, longest_hold
        self._held_since = self._free_until = time.monotonic()
        self.is_held, self.is_locked_out, self._is_closed = True, False, False
        self.last_used = time.monotonic()
        self._running: dict[threading.Thread, Callable[[], bool]] = {}
        self._changed = threading.Condition()
        self._watcher = threading.Thread(target=self._watch, name="watchdog", daemon=True)
        self._watcher.start()

    @contextmanager
    def held(self, is_overdue: Callable[[], bool], renews: bool = True) -> Iterator[None]:
        """Opens the store for a block, which is interrupted once overdue. Only one that `renews` ends idleness."""
        thread = threading.current_thread()
        while not self._enter(thread, is_overdue):
            time.sleep(TICK)
        try:
            yield
        except BaseException:
            if self._must_give_way() and not is_overdue():
                raise Displaced from None
            raise
        finally:
            with self._changed:
                del self._running[thread]
                if renews:
                    self.last_used = time.monotonic()

    def is_overdue(self) -> bool:
        """Whether this thread's call is overdue. Work that no interrupt reaches, such as a provider, asks this."""
        return self._running.get(threading.current_thread(), bool)()

    def _must_give_way(self) -> bool:
        return self.is_held and time.monotonic() >= self._held_since + self._longest_hold

    def _enter(self, thread: threading.Thread, is_overdue: Callable[[], bool]) -> bool:
        with self._changed:
            if is_overdue():
                raise TimeoutError
            if self._must_give_way() or time.monotonic() < self._free_until:
                return False
            if not self.is_held:
                try:
                    self.db.rules()
                except StoreError as error:
                    self.is_locked_out = error.code == "locked"
                    if self.is_locked_out:
                        return False
                    raise
                self.is_held, self.is_locked_out, self._held_since = True, False, time.monotonic()
            self._running[thread] = is_overdue
            self._changed.notify()
            return True

    def _watch(self) -> None:
        """Holds the lock while it interrupts, so a thread cannot move on and have its next call interrupted."""
        with self._changed:
            while not self._is_closed:
                gives_way = self._must_give_way()
                for thread in [thread for thread, is_overdue in self._running.items() if gives_way or is_overdue()]:
                    self.db.interrupt(thread)
                is_idle = time.monotonic() >= self.last_used + self.idle
                if self.is_held and not self._running and (is_idle or gives_way):
                    self.db.release()
                    self.is_held, self._free_until = False, time.monotonic() + (GIVING_WAY if gives_way else 0)
                self._changed.wait(TICK if self.is_held else None)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._watcher.join()
