"""An open store with all that HTTP and MCP share."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lemmasql import Database, connect
from lemmasql.memory import Memory
from lemmasql.memory.models import ManageRequest, ProjectReport, RememberRequest, RememberResponse
from lemmasql.server.engine import Engine
from lemmasql.server.models import Committed, Edit
from lemmasql.server.watchdog import ONE_TRY, Watchdog, retry_while_locked
from lemmasql.server.workers import Workers

OpenMemory = Callable[[Database, Callable[[], bool]], Memory]  # the function says whether the call is overdue


class Limits(NamedTuple):
    timeout: float  # seconds for each call
    idle: float  # seconds before the file is let go
    memory: str
    tasks: int = 32
    rows: int = 100_000
    steps: int = sys.maxsize  # of a reconstruction, for all its provider calls to fit in the timeout
    repairs: float = 0  # seconds that one event's repair calls can take

    @property
    def distilling(self) -> float:
        """The timeout for distilling. With less, an event that needs repairs could never finish, and block the rest."""
        return self.timeout + self.repairs


class Service(ExitStack):
    """`db` is a trusted connection, for the memory and upkeep. Callers' rules and goals go only to `engine`."""

    def __init__(self, path: Path, wait: float, limits: Limits, open_memory: OpenMemory) -> None:
        def open(trusted: bool) -> Database:
            return connect(path, wait=ONE_TRY, trusted=trusted, memory_limit=limits.memory)

        super().__init__()
        self.path, self.limits = path, limits
        with ExitStack() as opened:
            self.db = opened.enter_context(retry_while_locked(lambda: open(True), time.monotonic() + wait))
            self.engine = Engine(opened.enter_context(open(False)), limits.rows)
            self.memory = open_memory(self.db, lambda: self.workers.watchdog.is_overdue())
            self.workers: Workers = Workers(Watchdog(self.db, limits.idle), limits.tasks, limits.timeout)
            opened.callback(self.workers.close)
            self.push(opened.pop_all())

    def keep_published(self, into: str, schema: str | None, wait: float) -> None:
        from lemmasql.server.publishing import Follower

        self.callback(Follower(self.workers.watchdog, self.path, into, schema, wait).close)

    async def edit(self, edit: Edit) -> Committed:
        """A reason belongs to a whole commit, so an edit that gives one shares its commit with no other."""
        if edit.reason:
            return await self.workers.write(lambda: self.engine.edit_all([edit], edit.reason)[0])
        return await self.workers.together(self.engine.edit_all, edit)

    async def remember(self, request: RememberRequest) -> RememberResponse:
        """An event that is only to be recorded waits for no provider."""
        if request.project:
            outcome = await self.workers.together(self.memory.remember_all, request, "memory", self.limits.distilling)
        else:
            outcome = await self.workers.together(self.memory.remember_all, request)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def manage(self, request: ManageRequest) -> ProjectReport:
        work = partial(self.memory.manage, request.limit, request.retry)
        return await self.workers.write(work, "memory", self.limits.distilling)
