"""Measures the base relations for the optimiser."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Logic
from lemmasql.engine.database import count_of
from lemmasql.sql.catalog import column_names


class Input(NamedTuple):
    """A table with the rows of an input's sources, in the relation's column order."""

    table: str
    rows: int


class Measured:
    def __init__(self, connection: Connection, logic: Logic, inputs: Mapping[str, Input]) -> None:
        self.connection, self.relations, self.inputs = connection, logic.relations, inputs

    def rows(self, relation: str) -> int:
        return len(self.relations[relation].facts) + (self.inputs[relation].rows if relation in self.inputs else 0)

    def distinct(self, relation: str, positions: Sequence[int]) -> int:
        facts = len({tuple(row[position] for position in positions) for row in self.relations[relation].facts})
        if relation not in self.inputs or not positions:
            return facts
        names = column_names(self.relations[relation].columns)
        hashes = f"hash({', '.join(names[position] for position in positions)})"
        return facts + count_of(self.connection, f"SELECT approx_count_distinct({hashes}) FROM {self.table(relation)}")

    def table(self, relation: str) -> str:
        return f"{self.inputs[relation].table} AS rows({', '.join(column_names(self.relations[relation].columns))})"

    def bounds(self, relation: str, position: int) -> tuple[int, int] | None:
        values = [row[position] for row in self.relations[relation].facts]
        if relation in self.inputs:
            names = column_names(self.relations[relation].columns)
            query = f"SELECT min({names[position]}), max({names[position]}) FROM {self.table(relation)}"
            values += self.connection.execute(query).fetchall()[0]
        numbers = [value for value in values if isinstance(value, int)]
        return (min(numbers), max(numbers)) if numbers else None
