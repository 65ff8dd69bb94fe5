"""What explanations are read from: the rules of one instant, their tables, and what is known of the base facts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime
from functools import cached_property
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.engine.maintenance.tables import temporary_name
from lemmasql.explain.rules import ProofRules
from lemmasql.rewrite.tidy import drop_idle_checks
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.syntax.intervals import instant, now
from lemmasql.syntax.tree import Output, Program

Given = Mapping[int, str]  # the SQL for the values of some columns, by position


class Removal(NamedTuple):
    """How a fact that once held came to an end: by a `commit`, at the end of its interval, or both."""

    commit: int | None = None
    time: datetime | None = None
    summary: str = ""
    valid_to: datetime | None = None


class Evidence(ABC):
    """Once it is loaded, `as_of` is the `moment` if time has a bearing on the relation."""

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
        """Makes ready all that an explanation of the relation may read."""
        needed = self.rules.needed_for(name)
        self.catalog = Catalog({it: self.rules.logic.relations[it] for it in needed}, tables=self.tables(needed))
        self.as_of = self.moment if name in self.rules.temporal else None

    @abstractmethod
    def at(self, moment: datetime) -> Evidence:
        """The same, at another instant."""

    @abstractmethod
    def tables(self, names: set[str]) -> Mapping[str, str]:
        """The tables of the relations at this instant, with ranks as a store has them."""

    @abstractmethod
    def timeline(self, name: str) -> str:
        """The table of a temporal relation for all time."""

    @abstractmethod
    def claims(self, base: Relation, among: str) -> str:
        """A query for the rows of `among` in their columns, each with every `Citation` of it, less the interval."""

    def lost_in(self, relation: Relation, given: Given) -> Removal:
        """The commit after which the fact no longer held at this instant."""
        return Removal()

    def next_start(self, relation: Relation, given: Given) -> datetime | None:
        """When the fact will hold, if it is temporal."""
        return self._nearest_end(relation, given, "min({start}) FILTER ({start} > {moment})")

    def _nearest_end(self, relation: Relation, given: Given, aggregate: str) -> datetime | None:
        if relation.name not in self.rules.temporal:
            return None
        names = [f"c{position}" for position in range(len(relation.columns) + 2)]
        found = aggregate.format(start=names[-2], end=names[-1], moment=text.literal(self.moment))
        rows = f"{self.timeline(relation.name)} AS rows({', '.join(names)})"
        end: datetime | None = self.fetch(
            f"SELECT {found} FROM {rows} WHERE {' AND '.join(same_values(names, given)) or 'true'}"
        )[0][0]
        return end

    def removal(self, relation: Relation, given: Given) -> Removal | None:
        end = self._nearest_end(relation, given, "max({end}) FILTER ({end} <= {moment})")
        removal = self.lost_in(relation, given)._replace(valid_to=end)
        return removal if any(removal) else None

    def fetch(self, query: str) -> list[Any]:
        return self.connection.execute(query).fetchall()

    def temporary(self, query: str) -> tuple[str, int]:
        """A table that lasts as long as the connection, and its size."""
        table = temporary_name()
        return table, self.fetch(f"CREATE TEMP TABLE {table} AS {query}")[0][0]


def same_values(names: list[str], given: Given) -> list[str]:
    return [f"{names[position]} IS NOT DISTINCT FROM {value}" for position, value in given.items()]


def with_outputs(logic: Logic, names: Iterable[str]) -> Logic:
    return drop_idle_checks(replace(logic, outputs=tuple(map(Output, sorted(names)))))
