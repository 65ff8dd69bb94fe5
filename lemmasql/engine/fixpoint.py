"""Runs a recursive stratum as a CTE: whole, or in parts that share out the cores and bound the memory."""

from __future__ import annotations

from collections import deque
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.strata import Stratum
from lemmasql.engine.database import OutOfMemory, count_of, interruptibly, is_full_disk
from lemmasql.engine.endless import Limit
from lemmasql.engine.plan import Step
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.recursion import RANK, RecursiveCte
from lemmasql.syntax import types
from lemmasql.syntax.tree import Call, Const, Rule, Test

MOST_PARTS = 512
MOST_SIDE_BY_SIDE = 8  # each part builds its own copy of the hash tables
SPLIT = 4


class Part(NamedTuple):
    """The values whose hash leaves this remainder."""

    remainder: int = 0
    modulus: int = 1

    def split(self, ways: int) -> list[Part]:
        return [Part(self.remainder + self.modulus * n, self.modulus * ways) for n in range(ways)]


class Fixpoint:
    def __init__(self, connection: Connection, step: Step, catalog: Catalog, limit: Limit | None, ranked: bool) -> None:
        self.connection, self.step, self.catalog, self.limit = connection, step, catalog, limit
        self.cte, self.ranked = RecursiveCte(step.stratum, catalog), ranked
        name = step.stratum.names[0]
        self.table = catalog.companion(name, "#shared") if self.cte.is_tagged else catalog.tables[name]

    def run(self) -> dict[str, int]:
        """A CTE's state cannot spill. Raises `OutOfMemory` if even its smallest parts do not fit."""
        columns = self.cte.column_definitions() + f", {RANK} BIGINT" * self.ranked
        self.connection.execute(f"CREATE OR REPLACE TABLE {self.table} ({columns})")
        threads = count_of(self.connection, "SELECT current_setting('threads')") if self.step.parallel else 1
        pending = deque(Part().split(min(max(threads, 2), MOST_SIDE_BY_SIDE)) if self.step.parallel else [Part()])
        if threads > 1:
            pending = deque(smaller for part in self.side_by_side(list(pending)) for smaller in part.split(SPLIT))
        while pending:
            if self.side_by_side([part := pending.popleft()]):
                if not self.step.parts or part.modulus >= MOST_PARTS:
                    self.connection.execute(f"DROP TABLE {self.table}")
                    raise OutOfMemory
                pending.extendleft(part.split(SPLIT))
        return self.unshared()

    def side_by_side(self, parts: list[Part]) -> list[Part]:
        """Gives the parts that did not fit."""
        connections = [self.connection, *(self.connection.cursor() for _ in parts[1:])]
        fitted = interruptibly(
            *((it, partial(self.fits, it, part)) for it, part in zip(connections, parts, strict=True))
        )
        return [part for part, fits in zip(parts, fitted, strict=True) if not fits]

    def fits(self, connection: Connection, part: Part) -> bool:
        cte = RecursiveCte(self.restricted(part), self.catalog)
        # A CTE gives its rows round by round. DuckDB does not promise that, so a test holds it to it.
        rows = f"SELECT *{', row_number() OVER ()' * self.ranked} FROM {cte.name}"
        watch: AbstractContextManager[list[str]] = (
            self.limit.watching(connection, cte) if self.limit else nullcontext([])
        )
        try:
            with watch as branches:
                connection.execute(f"INSERT INTO {self.table}\nWITH RECURSIVE {cte.definition(branches)}\n{rows}")
        except duckdb.OutOfMemoryException as error:
            if is_full_disk(error):
                raise
            return False
        return True

    def restricted(self, part: Part) -> Stratum:
        stratum, columns = self.step.stratum, self.step.parts

        def seed(rule: Rule) -> Rule:
            if not columns or part.modulus == 1 or stratum.recursive_positions(rule):
                return rule
            args = (rule.head.args[columns[rule.head.relation]], *(Const(number, types.INT) for number in part))
            return Rule(rule.head, (*rule.body, Test(Call("#in_part", args, types.BOOL))), rule.origin)

        return Stratum(tuple(relation.with_rules(map(seed, relation.rules)) for relation in stratum.relations))

    def unshared(self) -> dict[str, int]:
        names = self.step.stratum.names
        if not self.cte.is_tagged:
            return {names[0]: count_of(self.connection, f"SELECT count(*) FROM {self.table}")}
        copies = {
            name: f"{self.catalog.tables[name]} AS {self.cte.rows(name, self.table, [RANK] * self.ranked)}"
            for name in names
        }
        sizes = {name: count_of(self.connection, f"CREATE OR REPLACE TABLE {copy}") for name, copy in copies.items()}
        self.connection.execute(f"DROP TABLE {self.table}")
        return sizes
