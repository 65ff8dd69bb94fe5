"""Measures relations for the planner."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.sql.catalog import column_names

SAMPLE_ROWS = 30_000
FEW_ROWS = 32  # With no more than these, no order of joins is so bad that a query to find the best would pay.


class Input(NamedTuple):
    """A table with the rows of an input's sources, in the relation's column order."""

    table: str
    rows: int


class Measured:
    """It knows the base relations from their facts and `inputs`, and any other once it has been `record`ed."""

    def __init__(self, connection: Connection, logic: Logic, inputs: Mapping[str, Input]) -> None:
        self.relations, self.tables = dict(logic.relations), dict(inputs)
        self.ask: Callable[[str], Sequence[Any]] = lambda query: connection.execute(query).fetchall()[0]
        self._facts = {name: relation.facts for name, relation in logic.relations.items()}
        self._answers: dict[str, Sequence[Any]] = {}

    def record(self, relation: Relation, table: Input) -> None:
        self.relations[relation.name], self.tables[relation.name], self._facts[relation.name] = relation, table, ()

    def rows(self, relation: str) -> int:
        return len(self._facts.get(relation, ())) + (self.tables[relation].rows if relation in self.tables else 0)

    def bits(self, relation: str) -> int:
        return int(self._measure(relation, "coalesce(sum(bit_count({0})), 0) FROM {table}", [-1])[0])

    def distinct(self, relation: str, positions: Sequence[int]) -> int:
        facts = len({tuple(row[position] for position in positions) for row in self._facts[relation]})
        if relation not in self.tables or not positions:
            return facts
        return facts + int(self._measure(relation, "approx_count_distinct(hash({all})) FROM {table}", positions)[0])

    def fan_out(self, relation: str, positions: Sequence[int]) -> float:
        """A sample with the share P of the rows has the share P * P of the pairs of rows that agree.

        Whole rows agree only with their repeats. A sample by the values of one column keeps those together, and is
        quicker to draw.
        """
        if (rows := self.rows(relation)) <= FEW_ROWS:
            return float(rows**0.5)
        sample, share = "", 1.0
        if rows > 2 * SAMPLE_ROWS and len(positions) == len(self.relations[relation].columns):
            sample = f" WHERE hash({{0}}) & {2 ** (rows // SAMPLE_ROWS).bit_length() - 1} = 0"
        elif rows > 2 * SAMPLE_ROWS:
            share = SAMPLE_ROWS / rows
            sample = f" USING SAMPLE {100 * share:.9f} PERCENT (bernoulli, 1)"
        groups = f"SELECT count(*) AS size FROM (SELECT hash({{all}}) AS key FROM {{table}}{sample}) GROUP BY key"
        (others,) = self._measure(
            relation, f"coalesce(sum(size * (size - 1)) / sum(size), 0) FROM ({groups})", positions
        )
        return 1 + float(others) / share

    def density(self, relation: str, position: int) -> float:
        others = [n for n in range(len(self.relations[relation].columns)) if n != position]
        words = 'SELECT {0}, row_number() OVER (ORDER BY {0}) // 64 AS "#word" FROM (SELECT DISTINCT {0} FROM {table})'
        key = ", ".join(['"#word"', *(f"{{{n}}}" for n in range(1, len(others) + 1))])
        template = f"approx_count_distinct(hash({key})) FROM {{table}} JOIN ({words}) USING ({{0}})"
        return self.rows(relation) / max(1, int(self._measure(relation, template, [position, *others])[0]))

    def bounds(self, relation: str, position: int) -> tuple[int, int] | None:
        values = [row[position] for row in self._facts[relation]]
        if relation in self.tables:
            values += self._measure(relation, "min({0}), max({0}) FROM {table}", [position])
        numbers = [value for value in values if isinstance(value, int)]
        return (min(numbers), max(numbers)) if numbers else None

    def _measure(self, relation: str, template: str, positions: Sequence[int]) -> Sequence[Any]:
        names = column_names(self.relations[relation].columns)
        table = f"{self.tables[relation].table} AS rows({', '.join(names)})"
        columns = [names[position] for position in positions]
        query = "SELECT " + template.format(*columns, all=", ".join(columns), table=table)
        if query not in self._answers:
            self._answers[query] = self.ask(query)
        return self._answers[query]
