"""Tries changes out, and saves nothing."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from lemmasql import Database, connect
from lemmasql.server.explorer import requests
from lemmasql.server.explorer.explanations import explain
from lemmasql.server.explorer.facts import first_facts
from lemmasql.server.watchdog import Watchdog
from lemmasql.server.workers import Workers, abandonable

T = TypeVar("T")
COPY = "copy.duckdb"


def what_if(db: Database, hypothesis: requests.Hypothesis) -> dict[str, Any]:
    with abandonable():
        result = db.what_if(add=hypothesis.add.strip(), retract=hypothesis.strike)
    table, described, changes = result.arrow(), db.describe(), {}
    for group in table.group_by(["relation", "change"]).aggregate([([], "count_all")]).sort_by("relation").to_pylist():
        name = group["relation"]
        if name not in changes:
            facts = [
                fact for side in ("lost", "gained") for fact in first_facts(table, name, side, described.get(name))
            ]
            changes[name] = {"relation": name, "gained": 0, "lost": 0, "facts": facts}
        changes[name][group["change"]] = group["count_all"]
    return {"changes": list(changes.values()), "warnings": list(map(str, result.warnings))}


class _Undo(Exception):
    """Ends a transaction without its commit."""


@contextmanager
def supposing(db: Database, hypothesis: requests.Hypothesis) -> Iterator[None]:
    """Reads in the block see the changes, which are then undone."""
    with suppress(_Undo), db.transaction(), abandonable():
        for fact in hypothesis.strike:
            db.retract(fact)
        if hypothesis.add.strip():
            db.add(hypothesis.add)
        yield
        raise _Undo


def explain_if(db: Database, request: requests.Why, hypothesis: requests.Hypothesis) -> dict[str, Any]:
    return explain(db, request, lambda: supposing(db, hypothesis))


class PrivateCopy(ExitStack):
    """A change can be tried only in a store that is open for writing. The explorer never opens the user's so.

    The copy is made when it is first needed, and again if the store has changed since.
    """

    def __init__(self, db: Database, workers: Workers, timeout: float, engine: Mapping[str, Any]) -> None:
        super().__init__()
        self._original, self._readers = db, workers
        self._folder = Path(self.enter_context(TemporaryDirectory(prefix="lemmasql-explore-")))
        self._db = self.enter_context(connect(self._folder / COPY, trusted=False, **engine))
        self._workers = Workers(Watchdog(self._db, math.inf), workers.most, timeout)
        self.callback(self._workers.close)
        self._turn = asyncio.Lock()
        self._copied: object = None  # the latest commit that the copy is known to have

    async def run(self, work: Callable[[Database], T]) -> T:
        async with self._turn:
            if (latest := await self._readers.read(lambda: self._original.log(1).rows())) != self._copied:
                await self._refresh()
                self._copied = latest
        return await self._workers.write(lambda: work(self._db))

    async def _refresh(self) -> None:
        with TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as drafts:
            draft = Path(drafts, "draft.duckdb")

            def swap() -> None:
                self._db.release()
                draft.replace(self._folder / COPY)

            await self._readers.read(lambda: self._original.backup(draft))
            await self._workers.write(swap)
