"""What explanations are read from: rules, their evaluated tables, and what is known of the base facts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.names import is_fact
from lemmasql.engine.maintenance.offers import separate_offers
from lemmasql.engine.maintenance.tables import temporary_name
from lemmasql.explain.cells import Goal, goal_table, read_goal, read_row, typed_cells
from lemmasql.explain.proof import Citation
from lemmasql.explain.rules import ProofRules
from lemmasql.rewrite.optimise import prepare_for_store
from lemmasql.rewrite.tidy import drop_idle_checks
from lemmasql.sql.catalog import Catalog, column_names
from lemmasql.syntax.tree import Const, Output, Program, Row, Rule
from lemmasql.syntax.walk import written


class Removal(NamedTuple):
    """How a fact that once held came to an end: by a `commit`, or at the end of its interval."""

    commit: int | None = None
    time: datetime | None = None
    summary: str = ""
    valid_to: datetime | None = None


class Evidence(ABC):
    as_of: datetime | None = None

    def __init__(self, connection: Connection, program: Program, rules: ProofRules) -> None:
        self.connection, self.program, self.rules = connection, program, rules
        self.catalog = Catalog({})

    def load(self, name: str) -> None:
        """Makes ready all that an explanation of the relation may read."""
        needed = self.rules.needed_for(name)
        self.catalog = Catalog({it: self.rules.logic.relations[it] for it in needed}, tables=self.tables(needed))

    @abstractmethod
    def tables(self, names: set[str]) -> Mapping[str, str]:
        """The tables of the relations, with ranks as a store has them."""

    @abstractmethod
    def claims(self, base: Relation, among: str) -> str:
        """A query for the rows of `among` in their columns, each with every `Citation` that it has, less the interval."""

    def removal(self, relation: Relation, given: Mapping[int, str]) -> Removal | None:
        """`given` has the SQL for the values of some columns, by position."""
        return None

    def fetch(self, query: str) -> list[Any]:
        return self.connection.execute(query).fetchall()

    def temporary(self, query: str) -> tuple[str, int]:
        """A table that lasts as long as the connection, and its size."""
        table = temporary_name()
        return table, self.fetch(f"CREATE TEMP TABLE {table} AS {query}")[0][0]

    def cited(self, base: Relation, goals: str) -> str:
        """A query for each goal with each of its citations."""
        names = column_names(base.columns)
        values = typed_cells("goal.cells", base.columns) or ["true"]
        wanted = f'(FROM (SELECT {", ".join(values)}, goal FROM {goals}) AS wanted({", ".join(names)}, "#goal"))'
        fields = [f'"#{field}"' for field in Citation._fields[:-2]]
        same = " AND ".join(f"wanted.{name} IS NOT DISTINCT FROM claim.{name}" for name in names)
        claims = f"({self.claims(base, wanted)}) AS claim({', '.join([*names, *fields])})"
        return f'SELECT "#goal", {", ".join(fields)} FROM {wanted} AS wanted JOIN {claims} ON {same}'

    def cite(self, base: Relation, goals: Iterable[Goal]) -> dict[Goal, list[Citation]]:
        citations: dict[Goal, list[Citation]] = {goal: [] for goal in goals}
        for found, *fields in self.fetch(f"{self.cited(base, goal_table(citations))} ORDER BY ALL"):
            goal, citation = read_goal(found), Citation(*fields)
            if citation.kind == "rules" and (fact := self._written_fact(base, read_row(goal.cells, base.columns))):
                citation = citation._replace(source=fact.origin.span.document.name, row=fact.origin.span.line)
            citations[goal].append(citation)
        return citations

    def _written_fact(self, base: Relation, row: Row) -> Rule | None:
        return self._written_facts.get((written(base.name), *map(_comparable, row)))

    @cached_property
    def _written_facts(self) -> dict[tuple[object, ...], Rule]:
        return {
            (written(it.head.relation), *(_comparable(arg.value) for arg in it.head.args if isinstance(arg, Const))): it
            for it in reversed(self.program.rules)
            if is_fact(it)
        }


def _comparable(value: object) -> object:
    """A written value may have been widened to its column's type."""
    if isinstance(value, float):
        return Decimal(repr(value))
    return value.date() if isinstance(value, datetime) and value.time() == datetime.min.time() else value


def for_ranking(logic: Logic, names: set[str]) -> Logic:
    """What to evaluate, with ranks, to have the tables that a store would."""
    everything = tuple(Output(name) for name, relation in logic.relations.items() if not relation.hidden)
    stored = separate_offers(prepare_for_store(replace(logic, outputs=(*everything, *logic.outputs))))
    return drop_idle_checks(replace(stored, outputs=tuple(map(Output, sorted(names)))))
