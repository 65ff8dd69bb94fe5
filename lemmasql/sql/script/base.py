"""The query for a base relation: the rows of its input, with the facts that the rules state."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime

from lemmasql.analysis.logic import Relation
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.sql.relations import MOST_VALUES, listed_rows
from lemmasql.sql.select import aliased, union
from lemmasql.sql.site import Input, Site
from lemmasql.syntax.intervals import OpenEnd
from lemmasql.syntax.tree import Value

LITERAL_TYPES = {str: "VARCHAR", bool: "BOOLEAN", float: "DOUBLE", date: "DATE"}
LITERAL_TYPES |= dict.fromkeys((datetime, OpenEnd), "TIMESTAMP")


def base_query(relation: Relation, input: Input | None, site: Site) -> str:
    if not input:
        return _facts(relation, distinct=len(set(relation.facts)) < len(relation.facts))
    rows = input.query(site)
    given = column_names(input.columns), column_types(input.columns)
    if given != (column_names(relation.columns), column_types(relation.columns)):
        rows = f"{text.select(_converted(relation, *given))}\nFROM {text.nested(rows)}"
    if relation.repeats == "refuse":
        message = text.string(f"`{relation.owner}` repeats a row, so its totals are ambiguous")
        rows = f"FROM {text.nested(rows)}\nGROUP BY ALL HAVING if(count(*) > 1, error({message}), true)"
    if relation.facts:
        return union([rows, _facts(relation)], distinct=relation.repeats != "keep")
    return f"SELECT DISTINCT * FROM {text.nested(rows)}" if relation.repeats == "merge" else rows


def _facts(relation: Relation, distinct: bool = False) -> str:
    names = column_names(relation.columns)
    types = [_type_of_literals(values) for values in zip(*relation.facts, strict=True)] or ["BOOLEAN"]
    select = text.select(_converted(relation, names, types), distinct)
    return f"{select}\nFROM {listed_rows(relation.facts)} AS {text.wrapped('facts(' + ', '.join(names) + ')')}"


def _type_of_literals(values: Sequence[Value]) -> str:
    """The SQL type of a column of facts as they are listed, or nothing where DuckDB chooses it."""
    if len(values) > MOST_VALUES:
        return "VARCHAR"
    types = {LITERAL_TYPES.get(type(value), "") for value in values if value is not None}
    return types.pop() if len(types) == 1 else ""


def _converted(relation: Relation, names: list[str], types: list[str]) -> list[str]:
    """A select list that makes the relation's columns of columns with these names and types."""
    pairs = zip(names, types, column_types(relation.columns), strict=True)
    values = (name if type == wanted else f"{name}::{wanted}" for name, type, wanted in pairs)
    return list(map(aliased, values, column_names(relation.columns)))
