"""One commit in the making: ledger, tables and change feed move together, or not at all."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from time import perf_counter
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.checks import report
from lemmasql.engine.database import worded
from lemmasql.engine.maintenance.recompute import build, recompute
from lemmasql.engine.maintenance.strategy import Maintainer
from lemmasql.engine.maintenance.tables import SIGN, Delta, Tables
from lemmasql.errors import Diagnostic
from lemmasql.plan.nodes import Verify
from lemmasql.sql.catalog import Catalog
from lemmasql.store.compiled import StoredProgram
from lemmasql.store.layout import Layout
from lemmasql.store.ledger import Action, Ledger, Source
from lemmasql.store.schema import BATCHES, CHANGES_TYPE, COMMIT, COMMITS, FEED, slots, table_in
from lemmasql.store.store import Latest, Session
from lemmasql.syntax.intervals import now
from lemmasql.syntax.names import written

FIRST_BUILD = 10_000  # rows: more than this into an empty relation are one entry in the feed
MOST_DESCRIBED = 8
BEFORE_REASON = "; reason: "  # in a commit's summary


class Change(NamedTuple):
    """The rows that a relation gained and lost. One that was built or dropped whole is not `itemised` in the feed."""

    gained: int
    lost: int
    itemised: bool = True


@dataclass
class Commit:
    """If nothing changed, nothing was committed: `is_new` is false, and `id` and `time` are the latest commit's."""

    id: int
    time: datetime | None = None
    is_new: bool = False
    changes: dict[str, Change] = field(default_factory=dict)
    warnings: list[Diagnostic] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict, compare=False, repr=False)  # by relation


class Transaction:
    def __init__(self, session: Session, sizes: dict[str, int]) -> None:
        self.session, self.workbench = session, session.workbench
        if not session.latest:
            latest = f"SELECT id, time, last_batch FROM {COMMITS} WHERE id = (SELECT max(id) FROM {COMMITS})"
            session.latest = Latest(*next(iter(self.workbench.run_once(latest)), ()))
        previous, self.last_time, self.last_batch = session.latest
        self.commit = Commit(previous + 1)
        catalog = self.compiled.catalog if self.layout.is_current else Catalog({})
        self.tables = Tables(session.copies, session.aside, catalog, session.options, dict(sizes))
        self.deeds: dict[str, None] = {}  # for the log
        self.reason = ""  # the caller's, for the log
        self.unchecked: set[str] = set()
        self.shrunk: set[str] = set()  # the relations whose types may now be wider than their facts need
        self.failure: BaseException | None = None

    @property
    def connection(self) -> Connection:
        return self.session.connection

    @property
    def layout(self) -> Layout:
        return self.session.layout

    @property
    def compiled(self) -> StoredProgram:
        return self.session.layout.compiled

    @cached_property
    def time(self) -> datetime:
        """The time of the commit, which is fixed as soon as a fact starts to hold from it."""
        return max(now(), self.last_time + timedelta(microseconds=1)) if self.last_time else now()

    def append(
        self,
        ledger: Ledger,
        action: Action,
        source: Source,
        rows: str,
        confidence: float | None = None,
        is_simple: bool = False,
    ) -> int:
        """`rows` is a query for the facts, each with the number of its row in the source. Gives their count.

        One that `is_simple` only reads a table of the workbench.
        """
        batch, names = self.last_batch + 1, ledger.slots

        def entering(batch: object) -> str:
            return f"INSERT INTO {ledger.table} SELECT {names}, {batch}, number FROM ({rows}) AS given({names}, number)"

        if is_simple:
            [(added,)] = self.workbench.run_with(entering, [(str(batch), "BIGINT")])
        else:
            [(added,)] = self.workbench.run_once(entering(batch))
        if added:
            texts = ((value, "VARCHAR") for value in (ledger.relation, action, *source))
            numbers = ((str(number), "BIGINT") for number in (batch, self.commit.id))
            self._enter(BATCHES, *numbers, *texts, (None if confidence is None else repr(confidence), "DOUBLE"))
            self.last_batch = batch
            if ledger.table in self.tables.sizes:
                self.tables.sizes[ledger.table] += added
            self.deeds[f"{action} {written(ledger.relation)}"] = None
        return int(added)

    def entries_in(self, ledger: Ledger) -> int:
        """About how many rows the ledger has."""
        if ledger.table not in (sizes := self.tables.sizes):
            [(sizes[ledger.table],)] = self.workbench.run_once(f"SELECT count(*) FROM {ledger.table}")
        return sizes[ledger.table]

    def _enter(self, table: str, *values: tuple[str | None, str]) -> None:
        self.workbench.run_with(lambda *row: f"INSERT INTO {table} VALUES ({', '.join(row)})", values)

    @contextmanager
    def timing(self, *relations: str) -> Iterator[None]:
        started, names, seconds = perf_counter(), set(map(written, relations)), self.commit.seconds
        yield
        share = (perf_counter() - started) / len(names)
        seconds |= {name: seconds.get(name, 0) + share for name in names}

    def warn(self, code: str, message: str, notes: Iterable[str] = ()) -> None:
        self.commit.warnings.append(Diagnostic(code, message, notes=tuple(notes), severity="warning"))

    def propagate(self, stale: Iterable[str] = (), unbuilt: Iterable[str] = (), former: Mapping[str, str] = {}) -> None:
        """Brings every derived table up to date. `stale` ones came from other rules, and `unbuilt` ones are new.

        `former` has, for a relation that is built anew, a table of the rows that it had before.
        """
        tables, stale, unbuilt = self.tables, set(stale), set(unbuilt)
        if not (tables.deltas or stale or unbuilt):
            return
        if tables.has_faults:  # maintenance cannot match a null in a column that takes none, so recompute
            stale |= self.layout.shapes.keys()
        for maintainer in self.compiled.maintainers:
            if stale or unbuilt or not tables.deltas.keys().isdisjoint(maintainer.reads):
                self.session.stop_if_cancelled()
                first = maintainer.stratum.relations[0]
                with worded(f"computing `{written(first.name)}`", first.span), self.timing(*maintainer.stratum.names):
                    self._update(maintainer, stale, unbuilt)
        self.unchecked |= (
            unbuilt | stale | {name for name, deltas in tables.deltas.items() if any(delta.gained for delta in deltas)}
        )
        for name in unbuilt & self.layout.visible.keys():
            if name in former:
                self._feed(name, tables.difference(name, f"FROM {former[name]}", f"FROM {tables.catalog.tables[name]}"))
            else:
                self._built(name)
        for name in [name for name in tables.deltas if name in self.layout.visible and name not in unbuilt]:
            if delta := tables.delta(name):
                self._feed(name, delta)
        tables.deltas.clear()
        tables.has_faults = any(tables.size(check.relation) for check, *_ in self._checks() if check.kind == "fault")

    def _checks(self) -> list[Verify]:
        steps = self.compiled.maintained.procedure.verifications
        return [step for step in steps if step.check.relation in self.unchecked]

    def _report(self, steps: Iterable[Verify]) -> None:
        for step in (step for step in steps if self.tables.size(step.check.relation)):
            if warning := report(self.connection, step, self.tables.catalog.tables[step.check.relation]):
                self.commit.warnings.append(warning)

    def prepare_to_read(self) -> None:
        """Constraints are checked only at the end. A fault is raised now, because the rows would be wrong."""
        self.propagate()
        if self.tables.has_faults:
            self._report(step for step in self._checks() if step.check.kind == "fault")

    def _update(self, maintainer: Maintainer, stale: set[str], unbuilt: set[str]) -> None:
        stratum = maintainer.stratum
        if unbuilt.issuperset(stratum.names):
            build(maintainer.step, self.tables)
        elif stale.intersection(stratum.names) or unbuilt.intersection([*stratum.names, *maintainer.reads]):
            recompute(maintainer.step, self.tables)
        else:
            maintainer.maintain(self.tables)

    def dropped(self, name: str, size: int) -> None:
        """Notes that the relation has lost all the rows that it had before this commit."""
        before = self.commit.changes.get(name, Change(0, 0))
        self.commit.changes[name] = Change(0, size - before.gained + before.lost, itemised=False)

    def _built(self, name: str) -> None:
        before = self.commit.changes.get(name, Change(0, 0))
        self.commit.changes[name] = Change(self.tables.size(name), before.lost, itemised=False)

    def _feed(self, name: str, delta: Delta) -> None:
        tables, feed, before = self.tables, table_in(FEED, name), self.commit.changes.get(name)
        is_first_build = not before and not delta.lost and FIRST_BUILD < delta.gained == tables.size(name)
        if is_first_build or (before and not before.itemised):
            self._built(name)
            return
        if before:  # this step may undo an earlier one of the same commit
            earlier = f"FROM {feed} WHERE {COMMIT} = {self.commit.id}"
            columns = ", ".join(slots(self.layout.visible[name]))
            now = f"SELECT {tables.listed(name)}, {SIGN} FROM {delta.table}"
            delta = tables.net(name, [f"SELECT {columns}, {SIGN} {earlier}", now])
            self.workbench.run_once(f"DELETE {earlier}")
            del self.commit.changes[name]
        if delta.size:
            start = f"INSERT INTO {feed} SELECT {tables.listed(name)}, {SIGN}"
            commit = str(self.commit.id), "BIGINT"
            self.workbench.run_with(lambda number: f"{start}, {number} FROM {delta.table}", [commit])
            self.commit.changes[name] = Change(delta.gained, delta.lost)

    def finish(self) -> None:
        """Does everything except DuckDB's own COMMIT."""
        self.propagate()
        self._report(self._checks())
        commit = self.commit
        if not self.deeds and not commit.changes:
            commit.id, commit.time = commit.id - 1, self.last_time
            return
        commit.time = self.time
        commit.changes, commit.is_new = dict(sorted(commit.changes.items())), True
        deeds = list(self.deeds)
        summary = ", ".join(deeds if len(deeds) <= MOST_DESCRIBED else [*deeds[:MOST_DESCRIBED], "..."])
        summary += BEFORE_REASON + self.reason if self.reason else ""
        changes = [{"relation": name, **change._asdict()} for name, change in commit.changes.items()]
        self._enter(
            COMMITS,
            (str(commit.id), "BIGINT"),
            (str(commit.time), "TIMESTAMP"),
            (summary, "VARCHAR"),
            (str(self.last_batch), "BIGINT"),
            (json.dumps(changes), f"JSON::{CHANGES_TYPE}"),
        )
        self.session.latest = Latest(commit.id, commit.time, self.last_batch)
