"""Follows the commits of a store, one by one.

A follower has no queue. It keeps only the number of the last commit that it has read, and reads what came after from
the change feed, in a snapshot of its own. So a writer does nothing for its followers except wake them, a slow follower
costs no memory, and one that stopped resumes from that number with no gap or repeat.

DuckDB gives a file to one writer or to readers. A follower therefore watches the file from outside, opens it only when
it may have changed, and lets it go again before handing on what it has read.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from lemmasql.errors import Error, StoreError
from lemmasql.results import Result
from lemmasql.sql import text
from lemmasql.store import feed, files
from lemmasql.store.erasure import erased_at
from lemmasql.store.errors import refusal
from lemmasql.store.history import commit_at, latest_commit
from lemmasql.store.layout import columns_in
from lemmasql.store.schema import COMMITS
from lemmasql.store.store import Session, Store
from lemmasql.syntax import intervals

if TYPE_CHECKING:
    from lemmasql.store.history import Moment

LOOK_EVERY = 0.05  # seconds between looks at the file; a commit of this process wakes its followers at once
TURN = 0.1  # seconds for which a follower reads a backlog, and then leaves the file to others
MOST_PER_TURN = 200  # commits
KEPT_AFTER_USE = 0.5  # seconds for which the file stays open after this process last used it for anything else
COARSEST_FILE_TIME = 2.0  # seconds, as on FAT


class Update(NamedTuple):
    """One commit. `changes` has the rows that `Database.changes` gives for it."""

    commit: int
    time: datetime
    summary: str
    changes: Result


class Selection(NamedTuple):
    """Which changes of each commit are wanted."""

    relation: str | None
    without: Collection[str]
    limit: int | None


class Subscription:
    """Iterating gives each commit in turn, and waits for the next, until it or its connection is closed.

    `since` is the commit from which a new subscription would go on where this one is. One thread at a time may read.
    """

    def __init__(
        self,
        store: Store,
        reading: Callable[[], AbstractContextManager[Session]],
        is_connected: Callable[[], bool],
        selection: Selection,
        since: Moment | None,
        releases: bool,
    ) -> None:
        self._store, self._reading, self._selection, self._releases = store, reading, selection, releases
        self._is_connected = is_connected
        self._unread: deque[Update] = deque()
        self._seen: object = None  # the signs as they were before the last look that left no commit unread
        self._next_turn, self._is_closed = 0.0, False
        try:
            with reading() as session:
                if selection.relation is not None:
                    columns_in(session.layout.visible, selection.relation)
                self.since = latest_commit(session) if since is None else commit_at(session, since)
                self._last = self.since, _time_of(session, self.since)
                self._read_as_of = self.since  # no erasure up to this commit can have taken what the caller was given
        finally:
            self._release()

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Subscription:
        return self

    def __next__(self) -> Update:
        if update := self.poll(None):
            return update
        raise StopIteration

    def close(self) -> None:
        """Any thread may call this, to end the wait of another."""
        self._is_closed = True

    @property
    def has_news(self) -> bool:
        """Whether `poll` may have a commit to give. This neither opens the store nor waits."""
        return bool(self._unread) or self._signs() != self._seen

    def poll(self, timeout: float | None = 0) -> Update | None:
        """The next commit, or None if there is none within `timeout` seconds. A timeout of None waits until `close`."""
        if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
            raise refusal("bad-value", f"{timeout!r:.60} is no time to wait", "give a number of seconds")
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self._is_closed and self._is_connected():
            commits = self._store.commits
            if not self._unread and self.has_news:
                self._look()
            self._release()
            if self._unread:
                update = self._unread.popleft()
                self.since = update.commit if self._unread else self._last[0]
                return update
            self.since = self._last[0]
            if (left := deadline - time.monotonic()) <= 0 and self._seen is not None:
                break
            if self._seen is not None:
                self._store.wait_for_commit(commits, min(left, LOOK_EVERY))
        return None

    def _signs(self) -> list[object]:
        """These differ whenever there may be a new commit: of this process, of another, or for a new day.

        A file's time may be too coarse to tell two writes apart, so its growing old counts as one more change.
        """
        signs: list[object] = [self._store.commits, intervals.today()]
        for path in (self._store.path, files.log_of(self._store.path)) if self._store.path else ():
            with suppress(OSError):
                found = path.stat()
                is_recent = abs(time.time() - found.st_mtime) < COARSEST_FILE_TIME
                signs.append((found.st_ino, found.st_size, found.st_mtime_ns, is_recent))
        return signs

    def _look(self) -> None:
        """Reads for one turn. If another process has the file, that is no error: it will let go some time."""
        store = self._store
        store.refuse_in_session()
        if not store.is_open:
            time.sleep(max(0, self._next_turn - time.monotonic()))
        signs = self._signs()
        try:
            store.open(wait=0)
            with self._reading() as session:
                self._seen = signs if self._read_turn(session) else None
        except StoreError as error:
            if error.code not in ("locked", "closed"):
                raise
            self._seen = error.code
        finally:
            self._release()
            self._next_turn = time.monotonic() + TURN

    def _read_turn(self, session: Session) -> bool:
        """Returns whether it has read up to the latest commit."""
        self._refuse_changed_history(session)
        (after, _), (relation, without, limit) = self._last, self._selection
        is_wanted = "true" if relation is None else f"{text.string(relation)} IN [entry.relation FOR entry IN changes]"
        query = f"SELECT id, time, summary, {is_wanted} FROM {COMMITS} WHERE id > {after} ORDER BY id"
        commits = session.connection.execute(f"{query} LIMIT {MOST_PER_TURN}").fetchall()
        ends = time.monotonic() + TURN
        for commit, made, summary, wanted in commits:
            if wanted:
                if self._unread and time.monotonic() >= ends:
                    return False
                try:
                    changes = feed.changes_query(session, commit - 1, commit, relation, without)
                except Error:
                    if self._unread:  # the commits before it are handed on first, and the next turn fails again
                        return False
                    raise
                rows = session.connection.sql(changes if limit is None else f"{changes} LIMIT {limit}")
                self._unread.append(Update(commit, made, summary, Result(rows)))
            self._last = commit, made
        return len(commits) < MOST_PER_TURN

    def _refuse_changed_history(self, session: Session) -> None:
        """The next commits would not lead from what the caller has been given to what the store holds."""
        (after, made), (relation, without, _) = self._last, self._selection
        if _time_of(session, after) != made:
            message = f"the store no longer has commit {after}, which this follower has read"
            raise refusal("unknown-commit", message, "it was restored or replaced: read it afresh, and follow anew")
        latest = latest_commit(session)
        erased = erased_at(session.connection, after, self._read_as_of) if latest > self._read_as_of else set()
        if any(relation in (None, name) and name not in without for name in erased):
            message = f"facts that held at commit {after} have been erased, so their loss cannot be listed"
            raise refusal("erased", message, f"read the relations afresh as known at {latest}, and follow from there")
        self._read_as_of = latest

    def _release(self) -> None:
        if self._releases:
            self._store.release_if_idle(KEPT_AFTER_USE if self._store.users else 0)


def _time_of(session: Session, commit: int) -> datetime | None:
    """The time tells a commit from another that has its number, in a store that was restored and went on."""
    found = session.connection.execute(f"SELECT time FROM {COMMITS} WHERE id = {commit}").fetchall()
    return found[0][0] if found else None
