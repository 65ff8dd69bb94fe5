"""Runs a fixpoint as a CTE: whole, or in parts that share out the cores and bound the memory."""

from __future__ import annotations

from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.database import OutOfMemory, count_of, interruptibly, is_full_disk
from lemmasql.engine.limits import Limit
from lemmasql.engine.pace import RanAway, Stopwatch
from lemmasql.engine.profile import Observer
from lemmasql.plan.nodes import Fixpoint, Join
from lemmasql.plan.planner import plan_join
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.ordered_recursion import OrderedCte
from lemmasql.sql.recursion import RecursiveCte
from lemmasql.sql.select import union
from lemmasql.syntax import types
from lemmasql.syntax.tree import Atom, Call, Const, Test
from lemmasql.syntax.walk import atoms

MOST_PARTS = 512
MOST_SIDE_BY_SIDE = 8  # Each part builds its own copy of the hash tables.
SPLIT = 4
SEEDS = '"#seeds"'


class Part(NamedTuple):
    """The values of the carried column whose hash leaves this remainder."""

    remainder: int = 0
    modulus: int = 1

    def split(self, ways: int) -> list[Part]:
        return [Part(self.remainder + self.modulus * n, self.modulus * ways) for n in range(ways)]


def _only_scans(seed: Join) -> bool:
    return len(atoms(seed.rule.body)) <= 1 and all(isinstance(literal, Atom | Test) for literal in seed.rule.body)


class CteRun:
    def __init__(
        self,
        connection: Connection,
        step: Fixpoint,
        catalog: Catalog,
        limit: Limit | None,
        levelled: bool,
        observe: Observer,
        watch: Stopwatch | None,
    ) -> None:
        self.connection, self.step, self.catalog, self.limit = connection, step, catalog, limit
        self.cte = (OrderedCte if step.is_ordered else RecursiveCte)(step, catalog)
        self.levels = [LEVEL] if levelled else []
        self.observe, self.watch, name = observe, watch, step.stratum.names[0]
        self.table = catalog.companion(name, "#shared") if self.cte.is_tagged else catalog.tables[name]

    def run(self) -> dict[str, int]:
        """A CTE's state cannot spill, so a part that does not fit is split. Raises `OutOfMemory` if none can be."""
        columns = [self.cte.column_definitions(), *(f"{level} BIGINT" for level in self.levels)]
        self.connection.execute(f"CREATE OR REPLACE TABLE {self.table} ({', '.join(columns)})")
        try:
            self._fill()
        except (OutOfMemory, RanAway):  # Another plan follows, which may make a view of this name.
            self.connection.execute(f"DROP TABLE {self.table}")
            raise
        return self._into_own_tables()

    def _fill(self) -> None:
        threads = count_of(self.connection, "SELECT current_setting('threads')") if self.step.parallel else 1
        pending = deque(Part().split(min(max(threads, 2), MOST_SIDE_BY_SIDE)) if self.step.parallel else [Part()])
        if threads > 1:
            pending = deque(smaller for part in self._side_by_side(list(pending)) for smaller in part.split(SPLIT))
        while pending:
            if self._side_by_side([part := pending.popleft()]):
                if not self.step.carried or part.modulus >= MOST_PARTS:
                    raise OutOfMemory
                pending.extendleft(part.split(SPLIT))

    def _side_by_side(self, parts: list[Part]) -> list[Part]:
        """Runs the parts at once, and gives those that did not fit in memory."""
        others = [self.connection.cursor() for _ in parts[1:]]
        connections = [self.connection, *others]
        calls = ((cursor, partial(self._fits, cursor, part)) for cursor, part in zip(connections, parts, strict=True))
        try:
            fitted = interruptibly(*calls, look=self.watch.look if self.watch else None)
        finally:  # Within a part, this could be interrupted too, and all later queries would go unoptimised.
            for cursor in others:
                cursor.close()
            if self.step.is_ordered:
                self.connection.execute(f"RESET SESSION enable_optimizer; DROP TABLE IF EXISTS temp.{SEEDS}")
        return [part for part, fits in zip(parts, fitted, strict=True) if not fits]

    def _fits(self, connection: Connection, part: Part) -> bool:
        try:
            with ExitStack() as stack:
                self._insert(connection, self._restricted(part), stack)
        except duckdb.OutOfMemoryException as error:
            if is_full_disk(error):
                raise
            return False
        return True

    def _insert(self, connection: Connection, step: Fixpoint, stack: ExitStack) -> None:
        seeds = [seed for merge in step.merges for seed in merge.seeds]
        # Without the optimiser, only a seed that reads a single table is quick. Any other is computed beforehand.
        is_seeded = step.is_ordered and not all(map(_only_scans, seeds))
        cte = (
            OrderedCte(step, self.catalog, SEEDS if is_seeded else "", self.watch.gate if self.watch else None)
            if step.is_ordered
            else RecursiveCte(step, self.catalog)
        )
        if is_seeded:
            with self.observe(connection, seeds):
                connection.execute(f"CREATE OR REPLACE TEMP TABLE {SEEDS} AS {union(cte.seeds())}")
        branches = stack.enter_context(self.limit.watching(connection, cte)) if self.limit else []
        if step.is_ordered:
            connection.execute("SET SESSION enable_optimizer = false")
        # A CTE gives its rows round by round, so their numbers serve as levels. A test holds DuckDB to that.
        rows = f"SELECT {', '.join(['*', *('row_number() OVER ()' for _ in self.levels)])} FROM {cte.name}"
        anchor = [None] if is_seeded or not seeds else seeds
        with self.observe(connection, [*anchor, *(join for merge in step.merges for join in merge.variants)]):
            connection.execute(f"INSERT INTO {self.table}\nWITH RECURSIVE {cte.definition(branches)}\n{rows}")

    def _restricted(self, part: Part) -> Fixpoint:
        """Only the seeds need the test, because the rounds hand the carried column on unchanged."""
        if not (columns := self.step.carried) or part.modulus == 1:
            return self.step

        def in_part(seed: Join) -> Join:
            head = seed.rule.head
            args = (head.args[columns[head.relation]], *(Const(number, types.INT) for number in part))
            return plan_join(replace(seed.rule, body=(*seed.rule.body, Test(Call("#in_part", args, types.BOOL)))))

        merges = (merge._replace(seeds=tuple(map(in_part, merge.seeds))) for merge in self.step.merges)
        return self.step._replace(merges=tuple(merges))

    def _into_own_tables(self) -> dict[str, int]:
        if not self.cte.is_tagged:
            return {self.step.stratum.names[0]: count_of(self.connection, f"SELECT count(*) FROM {self.table}")}
        sizes = {}
        for name in self.step.stratum.names:
            rows = self.cte.rows(name, self.table, self.levels)
            sizes[name] = count_of(self.connection, f"CREATE OR REPLACE TABLE {self.catalog.tables[name]} AS {rows}")
        self.connection.execute(f"DROP TABLE {self.table}")
        return sizes
