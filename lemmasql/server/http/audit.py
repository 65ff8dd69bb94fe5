"""The record of who asked for what.

It is a SQLite file beside the store: a refused request must be recorded without taking the store's file, a restore
must not erase the record, and the store's ledger forgets nothing, whereas this must be pruned.
"""

from __future__ import annotations

import asyncio
import json
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from lemmasql import atomic
from lemmasql.server.errors import Refusal
from lemmasql.server.http.models import AuditEvent, AuditPrune, Outcome

T = TypeVar("T")

MOST_UNWRITTEN = 1000
FIELDS = list(AuditEvent.model_fields)
CREATE = """
PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT, occurred_at_unix_ms INTEGER,
    actor TEXT, action TEXT, outcome TEXT, route TEXT, status_code INTEGER, detail TEXT
);
CREATE INDEX IF NOT EXISTS audit_by_time ON audit (occurred_at_unix_ms);
"""

log = logging.getLogger(__name__)


def trail_of(store: Path) -> Path:
    return store.with_name(store.name + ".audit")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Audit:
    """The trail is behind while it holds rows that it failed to write. Past a limit, the oldest go to the log."""

    def __init__(self, path: Path, store: Path | None = None) -> None:
        self.path, self.is_behind = path, False
        self._thread = ThreadPoolExecutor(1, "audit")
        self._unwritten: list[tuple[object, ...]] = []
        with self._worded():
            is_new, self._connection = not path.exists(), sqlite3.connect(path, check_same_thread=False)
            if is_new and store:  # the trail of a private store is private too
                atomic.copy_access(store, path)
            self._connection.executescript(CREATE)

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            remedy = "check that its folder can be written to, and has room"
            raise Refusal("unavailable", f"the audit trail {self.path.name} cannot be used: {error}", remedy) from None

    async def _call(self, work: Callable[[], T]) -> T:
        with self._worded():
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def record(
        self, actor: str, action: str, outcome: Outcome, route: str, status: int, detail: dict[str, Any]
    ) -> None:
        """Returns once the row is on the disk. Rows that wait together share one sync."""
        self._unwritten.append((now_ms(), actor, action, outcome, route, status, json.dumps(detail)))
        await self._call(self._flush)

    async def catch_up(self) -> None:
        """Raises while the trail cannot be written, so that the server does no work that it could not record."""
        if self.is_behind:
            await self._call(self._flush)
        if self.is_behind:
            raise Refusal("unavailable", "the audit trail cannot be written", "see the server's log")

    def _flush(self) -> None:
        if not (rows := self._unwritten[:]):
            return
        try:
            with self._connection:
                self._connection.executemany("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)
        except sqlite3.Error as error:
            if not self.is_behind:
                log.error("cannot write the audit trail %s: %s", self.path, error)
            self.is_behind = True
            self._give_up(rows[:-MOST_UNWRITTEN])
        else:
            del self._unwritten[: len(rows)]
            self.is_behind = False

    def _give_up(self, oldest: list[tuple[object, ...]]) -> None:
        for row in oldest:
            log.error("not in the audit trail: %s", json.dumps(row))
        del self._unwritten[: len(oldest)]

    async def _rows(self, query: str, *values: object) -> list[Any]:
        return await self._call(lambda: self._connection.execute(query, values).fetchall())

    async def latest(self, limit: int, before: int | None) -> list[AuditEvent]:
        rows = await self._rows("SELECT * FROM audit WHERE id < ? ORDER BY id DESC LIMIT ?", before or 2**63 - 1, limit)
        return [AuditEvent(**dict(zip(FIELDS, (*row, json.loads(detail)), strict=True))) for *row, detail in rows]

    async def count(self) -> int:
        [(count,)] = await self._rows("SELECT count(*) FROM audit")
        return int(count)

    async def prune(self, before_ms: int | None, keep: int | None) -> AuditPrune:
        """By age first, and then by count."""
        old = "DELETE FROM audit WHERE occurred_at_unix_ms < ?"
        surplus = "DELETE FROM audit WHERE id <= (SELECT id FROM audit ORDER BY id DESC LIMIT 1 OFFSET ?)"

        def work() -> list[int]:
            with self._connection:
                limits = ((old, before_ms), (surplus, keep))
                return [
                    0 if limit is None else self._connection.execute(sql, [limit]).rowcount for sql, limit in limits
                ]

        by_age, by_count = await self._call(work)
        return AuditPrune(pruned_by_age=by_age, pruned_by_count=by_count, remaining=await self.count())

    async def backup(self, target: Path) -> None:
        def work() -> None:
            # The copy has a connection of its own, so that requests go on meanwhile.
            with atomic.Drafts() as drafts, closing(sqlite3.connect(self.path)) as connection:
                connection.execute("VACUUM INTO ?", [str(drafts.add(target, like=self.path))])
                drafts.publish(overwrite=False)

        with self._worded():
            await asyncio.to_thread(work)

    def close(self) -> None:
        self._thread.shutdown()
        self._flush()
        self._give_up(self._unwritten)
        self._connection.close()
