"""An open store, which the threads and connections of a process share."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date, datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.database import is_full_disk, worded
from lemmasql.engine.maintenance.copies import Copies
from lemmasql.engine.maintenance.tables import Scratch
from lemmasql.engine.maintenance.workbench import Workbench
from lemmasql.engine.options import Options
from lemmasql.errors import Diagnostic, Error, EvaluationError
from lemmasql.store import files
from lemmasql.store.errors import refusal
from lemmasql.store.layout import EMPTY, Layout, checked_layout
from lemmasql.store.schema import LAYOUT

INTERRUPT_EVERY = 0.01  # seconds: DuckDB forgets an interrupt that comes between two statements
_serial = count(1)


class Latest(NamedTuple):
    """The last commit, and the last batch of the ledger."""

    id: int = 0
    time: datetime | None = None
    batch: int = 0


class _Kept(NamedTuple):
    """What a commit leaves for the next. Nobody else can write while this process has the file open."""

    workbench: Workbench
    copies: Copies
    layout: Layout
    latest: Latest


class Session(ExitStack):
    """One transaction of DuckDB's, with its own snapshot and temporary tables. It ends undone unless committed."""

    def __init__(self, root: Connection, options: Options, kept: _Kept | None = None) -> None:
        super().__init__()
        self.root, self.options, self.thread = root, options, threading.get_ident()
        self.workbench = kept.workbench if kept else Workbench(root.cursor())
        self.copies = kept.copies if kept else Copies(self.workbench)
        self.cursors = [self.workbench.tidy_connection]
        self.cancelled = self.finishing = self.is_writing = self.is_following = self.is_kept = False
        self.layout = kept.layout if kept else EMPTY
        self.latest = kept.latest if kept else None
        self.callback(self._close_workbench)

    @property
    def connection(self) -> Connection:
        return self.workbench.connection

    def _close_workbench(self) -> None:
        if not self.is_kept:
            self.workbench.connection.close()

    def cursor(self) -> Connection:
        self.cursors.append(self.enter_context(self.root.cursor()))
        return self.cursors[-1]

    def aside(self) -> Scratch:
        self.stop_if_cancelled()
        scratch = Scratch(self.cursor(), f"scratch_{next(_serial)}")
        scratch.connection.execute(f"ATTACH ':memory:' AS {scratch.database}")
        self.callback(_detach, scratch)
        return scratch

    def stop_if_cancelled(self) -> None:
        if self.cancelled:
            raise EvaluationError(Diagnostic("cancelled", "the work was cancelled"))


def _detach(scratch: Scratch) -> None:
    with suppress(duckdb.FatalException):
        scratch.connection.execute(f"DETACH {scratch.database}")


class Store:
    """The file is opened when first needed, and again after each `release`. Reads never wait for a write."""

    def __init__(self, path: Path | None, read_only: bool, wait: float, options: Options) -> None:
        self.path, self.read_only, self.wait, self.options = path, read_only, wait, options
        self.writing = threading.RLock()
        self.layout = EMPTY
        self.sizes: dict[str, int] = {}  # the rows of each table, as of the last commit
        self.local = threading.local()  # has each thread's open transaction
        self.failed_day: tuple[date, str] | None = None  # a day that could not be committed, with the layout's token
        self.users = 0
        self.commits = 0  # how many this process has made
        self.fitted_after = 0  # how many it had made when the size of the file's blocks was last considered
        self._committed = threading.Condition()
        self._last_used = -math.inf  # by anything but a follower
        self._root: Connection | None = None
        self._kept: _Kept | None = None
        self._sessions: list[Session] = []
        self._gate = threading.Condition()
        self._is_broken = self._is_clearing = False

    @property
    def is_open(self) -> bool:
        return self._root is not None

    def open(self, wait: float | None = None) -> Connection:
        with self._gate:
            if self._is_broken:
                self._gate.wait_for(lambda: not self._sessions, self.wait)
                self._close()
            if not self._root:
                self._root = files.connect(self.path, self.read_only, self.wait if wait is None else wait, self.options)
            return self._root

    @contextmanager
    def session(self, doing: str, options: Options, writes: bool = False) -> Iterator[Session]:
        with self._gate:
            thread = threading.get_ident()  # a thread that has a session may need a second one to finish its work
            self._gate.wait_for(
                lambda: not self._is_clearing or any(other.thread == thread for other in self._sessions)
            )
            root, kept = self.open(), None
            if writes:
                kept, self._kept = self._kept, None
            session = Session(root, options, kept)
            self._sessions.append(session)
        try:
            with self.worded(doing), session:
                try:
                    session.workbench.run("BEGIN" if writes else "BEGIN TRANSACTION READ ONLY")
                    session.is_writing = writes
                    if not kept:
                        session.layout = self._layout(session.workbench.tidy_connection)
                    if writes and not kept:
                        session.workbench.tune()
                    yield session
                finally:
                    self._finish(session)
        finally:
            with self._gate:
                self._sessions.remove(session)
                if not session.is_following:
                    self._last_used = time.monotonic()
                self._gate.notify_all()

    def commit(self, session: Session, sizes: dict[str, int]) -> None:
        if is_reusable := session.workbench.is_reusable:
            session.workbench.clear()
        self._finish(session)
        session.stop_if_cancelled()
        session.workbench.run("COMMIT")
        self.layout, self.sizes = session.layout, sizes
        if is_reusable and session.latest:
            self._kept, session.is_kept = _Kept(session.workbench, session.copies, session.layout, session.latest), True
        if self.path:
            files.protect_log(self.path)
            with suppress(Error), self.worded("folding the log into the file"):  # the commit stands, whatever happens
                files.fold_long_log(session.workbench.tidy_connection, self.path)
        with self._committed:
            self.commits += 1
            self._committed.notify_all()

    def wait_for_commit(self, commits: int, timeout: float) -> None:
        """Returns once this process has made more than that many, or after the timeout."""
        with self._committed:
            self._committed.wait_for(lambda: self.commits > commits, timeout)

    def _finish(self, session: Session) -> None:
        """No interrupt reaches the session after this."""
        with self._gate:
            session.finishing = True

    def _layout(self, connection: Connection) -> Layout:
        known = self.layout
        found = connection.execute(f"SELECT token, layout FROM {LAYOUT} WHERE token != '{known.token}'").fetchall()
        if found or known is EMPTY:
            self.layout = known = checked_layout(connection, found)
        return known

    @contextmanager
    def worded(self, doing: str) -> Iterator[None]:
        with worded(doing):
            try:
                yield
            except duckdb.Error as error:
                # DuckDB gives up on a database whose file it failed to write, until that is opened again.
                self._is_broken |= bool(self.path) and isinstance(error, duckdb.FatalException)
                if self.path and is_full_disk(error):
                    remedy = "free some space and try again; the store holds its last whole commit"
                    raise refusal("disk-full", f"the disk filled up while {doing}", remedy) from None
                if self.path and any(sign in str(error) for sign in ("checksum", "Could not read enough bytes")):
                    raise refusal("damaged", f"{self.path} is damaged", "`restore` a backup over it") from None
                raise

    def interrupt(self, thread: int | None = None) -> None:
        """Cancels what is running, or what one thread is. A transaction that is open will not commit."""
        with self._gate:
            doomed = [
                session for session in self._sessions if thread in (None, session.thread) and not session.cancelled
            ]
            for session in doomed:
                session.cancelled = True
        if doomed:
            threading.Thread(target=self._keep_interrupting, args=(doomed,), daemon=True).start()

    def _keep_interrupting(self, sessions: list[Session]) -> None:
        with self._gate:
            while sessions := [session for session in sessions if not session.finishing]:
                for cursor in (cursor for session in sessions for cursor in session.cursors):
                    cursor.interrupt()
                self._gate.wait(INTERRUPT_EVERY)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Waits for all that is running, and holds back what comes. The file is let go afterwards."""
        self.refuse_in_session()
        with self.writing, self._gate:
            self._is_clearing = True
            try:
                self._gate.wait_for(lambda: not self._sessions)
            finally:
                self._is_clearing = False
                self._gate.notify_all()
            try:
                yield
            finally:
                if self.path:
                    self._close()

    def refuse_in_session(self) -> None:
        if getattr(self.local, "transaction", None):
            raise refusal("in-transaction", "this cannot be done inside a transaction", "end the transaction first")

    def release(self) -> None:
        with self.alone():
            pass

    def release_if_idle(self, seconds: float) -> None:
        """Lets the file go if only followers have used it for that long. Unlike `release`, it waits for nothing."""
        if self.path and self._root and self.writing.acquire(blocking=False):
            try:
                with self._gate:
                    if not self._sessions and time.monotonic() >= self._last_used + seconds:
                        self._close()
            finally:
                self.writing.release()

    def _close(self) -> None:
        root, self._root, self._is_broken = self._root, None, False
        self.layout, self.sizes = EMPTY, {}
        kept, self._kept = self._kept, None
        for connection in filter(None, [kept.workbench.connection if kept else None, root]):
            with suppress(duckdb.Error):  # what a failed checkpoint leaves out is still in the log
                connection.close()

    def leave(self) -> None:
        """The last user to leave closes the store."""
        with _REGISTRY:
            self.users -= 1
            if not self.users:
                with self.alone():
                    self._close()
                _OPEN.pop((os.getpid(), self.path), None)


_OPEN: dict[tuple[int, Path | None], Store] = {}
_REGISTRY = threading.RLock()


def join(path: Path | None, read_only: bool, wait: float, options: Options) -> Store:
    """DuckDB lets a process open a file only once, so all connections to it share one store."""
    with _REGISTRY:
        store = _OPEN.get((os.getpid(), path)) or Store(path, read_only, wait, options)
        if path:
            _OPEN[os.getpid(), path] = store
        store.users += 1
    try:
        if store.read_only and not read_only:
            with store.alone():
                store.read_only = False
        store.open()
    except BaseException:
        store.leave()
        raise
    return store
