"""What all evidence has: the rules of one instant, their tables, and what is known of the base facts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime
from functools import cached_property
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.engine.maintenance.tables import temporary_name
from lemmasql.explain.evidence.goals import Goal, as_goal, read_goal, row_cells
from lemmasql.explain.evidence.patterns import Pattern
from lemmasql.explain.evidence.rules import ProofRules
from lemmasql.explain.misses import Removal
from lemmasql.rewrite.tidy import drop_idle_checks
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.merging import LEVEL
from lemmasql.syntax.intervals import instant, now
from lemmasql.syntax.tree import Output, Program


class Evidence(ABC):
    """`moment` is the instant in question. `as_of` repeats it for display, but only if the relation is temporal."""

    def __init__(self, connection: Connection, program: Program, as_of: date | None) -> None:
        self.connection, self.program = connection, program
        self.moment = now() if as_of is None else instant(as_of)
        self.catalog = Catalog({})
        self.as_of: datetime | None = None

    @cached_property
    @abstractmethod
    def rules(self) -> ProofRules:
        """The rules of this instant."""

    def load(self, name: str) -> None:
        """Make ready all that an explanation of the relation may read."""
        needed = self.rules.needed_for(name)
        self.catalog = Catalog({read: self.rules.logic.relations[read] for read in needed}, tables=self.tables(needed))
        self.as_of = self.moment if name in self.rules.temporal else None

    @abstractmethod
    def at(self, moment: datetime) -> Evidence:
        """The same, at another instant."""

    @abstractmethod
    def tables(self, names: set[str]) -> Mapping[str, str]:
        """The tables of the relations at this instant, with levels as a store has them."""

    @abstractmethod
    def timeline(self, name: str) -> str:
        """The table of a temporal relation for all time."""

    @abstractmethod
    def sources_of(self, base: Relation, among: str) -> str:
        """A query for the rows that are `among` those wanted, each with the fields of a `Citation` but its interval."""

    def rows(self, pattern: Pattern) -> str:
        """A query for the matching rows, in their columns and then as `#goal`."""
        name, columns = pattern.relation.name, self.catalog.columns(pattern.relation.name)
        goal = as_goal(
            name, LEVEL if name in self.rules.levelled else None, row_cells(columns, pattern.relation.columns)
        )
        source = f"FROM {self.catalog.tables[name]} WHERE {pattern.condition(columns)}"
        return f'SELECT {", ".join(columns)}, {goal} AS "#goal" {source}'

    def matches(self, pattern: Pattern, most: int) -> list[Goal]:
        order = ", ".join(self.catalog.columns(pattern.relation.name))
        query = f'SELECT "#goal" FROM ({self.rows(pattern)}) ORDER BY {order} LIMIT {most}'
        return [read_goal(goal) for (goal,) in self.fetch(query)]

    def lost_in(self, pattern: Pattern) -> Removal:
        """The commit after which the fact no longer held at this instant."""
        return Removal()

    def nearest_times(self, pattern: Pattern) -> tuple[datetime | None, datetime | None]:
        """When a temporal fact last stopped holding, and when it will next start."""
        if pattern.relation.name not in self.rules.temporal:
            return None, None
        names, now = [f"c{position}" for position in range(len(pattern.relation.columns))], text.literal(self.moment)
        rows = f"{self.timeline(pattern.relation.name)} AS rows({', '.join([*names, 'starts', 'ends'])})"
        times = f"max(ends) FILTER (ends <= {now}), min(starts) FILTER (starts > {now})"
        [(last_end, next_start)] = self.fetch(f"SELECT {times} FROM {rows} WHERE {pattern.condition(names)}")
        return last_end, next_start

    def fetch(self, query: str) -> list[Any]:
        return self.connection.execute(query).fetchall()

    def temporary(self, query: str) -> tuple[str, int]:
        """A table that lasts as long as the connection, and its size."""
        table = temporary_name()
        return table, self.fetch(f"CREATE TEMP TABLE {table} AS {query}")[0][0]


def with_outputs(logic: Logic, names: Iterable[str]) -> Logic:
    return drop_idle_checks(replace(logic, outputs=tuple(map(Output, sorted(names)))))
