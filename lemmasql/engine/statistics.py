"""Measures the base relations for the optimiser."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Logic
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

    def bounds(self, relation: str, position: int) -> tuple[int, int] | None:
        values = [row[position] for row in self.relations[relation].facts]
        if relation in self.inputs:
            names = column_names(self.relations[relation].columns)
            rows = f"{self.inputs[relation].table} AS rows({', '.join(names)})"
            query = f"SELECT min({names[position]}), max({names[position]}) FROM {rows}"
            values += self.connection.execute(query).fetchall()[0]
        numbers = [value for value in values if isinstance(value, int)]
        return (min(numbers), max(numbers)) if numbers else None
