"""`serve --into`: publishes the outputs after each commit, on a thread of its own, so that no write waits for that."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from lemmasql.errors import Error
from lemmasql.server.watchdog import Watchdog

LOOK_EVERY = 0.025  # seconds
LONGEST_PAUSE = 10.0  # seconds between tries, while the target fails
LAST_TRY = 5.0  # seconds for what is left when the server stops

log = logging.getLogger("lemmasql")


class Follower:
    """The first publication is made at once, so that a wrong target stops the server from starting."""

    def __init__(self, watchdog: Watchdog, store: Path, into: str, schema: str | None, wait: float) -> None:
        self.watchdog, self.store, self.into, self.schema, self.wait = watchdog, store, into, schema, wait
        self._published: object = None
        self._said: set[str] = set()
        self._deadline = math.inf
        self._stopping = threading.Event()
        self._catch_up()
        self._thread = threading.Thread(target=self._follow, name="publish", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._deadline = time.monotonic() + LAST_TRY
        self._stopping.set()
        self._thread.join()

    def _signs(self) -> list[object]:
        """These change whenever a commit may have been made: by a call, by another process, or by a new day.

        Asking the store itself would keep its file from other processes for good.
        """
        signs: list[object] = [self.watchdog.last_used, datetime.now(UTC).date()]
        for path in (self.store, f"{self.store}.wal"):
            with suppress(OSError):
                found = os.stat(path)
                signs.append((found.st_ino, found.st_size, found.st_mtime_ns))
        return signs

    def _follow(self) -> None:
        seen, pause, is_last = None, LOOK_EVERY, False
        while not is_last:
            is_last = self._stopping.wait(pause)
            if (signs := self._signs()) == seen:
                continue
            try:
                self._catch_up()
            except Exception as error:
                self._say(
                    [f"publishing failed, and will be tried again\n{error}"], not isinstance(error, Error | OSError)
                )
                seen, pause = None, min(4 * pause, LONGEST_PAUSE)
            else:
                if pause > LOOK_EVERY:
                    log.warning("publishing has caught up")
                seen, pause = signs, LOOK_EVERY

    def _catch_up(self) -> None:
        db = self.watchdog.db
        with self.watchdog.held(lambda: time.monotonic() >= self._deadline, renews=False):
            latest = db.log(1).rows(), datetime.now(UTC).date()
            if latest != self._published:
                self._say(list(map(str, db.publish(self.into, schema=self.schema, wait=self.wait).warnings)))
                self._published = latest

    def _say(self, messages: list[str], is_unexpected: bool = False) -> None:
        """What the last try logged is not logged again."""
        for message in messages:
            if message not in self._said:
                log.warning("%s", message, exc_info=is_unexpected)
        self._said = set(messages)
