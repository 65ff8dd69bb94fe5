"""Reads a column that holds recursive variants.

No SQL expression can check a value of any depth, or give each box in it its one spelling. So Python converts each
different text of the column, and the reading looks the text up. Plain DuckDB cannot do the same.
"""

from __future__ import annotations

import json
from decimal import Decimal

from lemmasql.sources.conversion.python_values import exactly
from lemmasql.sources.conversion.readings import Cell, Reading
from lemmasql.sources.conversion.structured import MisfitError
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Value
from lemmasql.syntax.types import Type, scalars
from lemmasql.syntax.values import from_box


def holds_boxes(type: Type) -> bool:
    return any(scalar.kind == "box" for scalar in scalars(type))


def read_by_lookup(cell: Cell, type: Type) -> Reading:
    import pyarrow

    workspace, target = cell.scan.request.workspace, sql.type_name(type)
    query = f"SELECT DISTINCT {cell.text} AS spelt FROM {cell.scan.relation} WHERE spelt IS NOT NULL ORDER BY ALL"
    texts = [text for (text,) in workspace.connection.execute(query).fetchall()]
    schema = workspace.connection.sql(f'SELECT \'\' AS "#text", NULL::{target} AS "#value"').to_arrow_table().schema
    columns = map(pyarrow.array, (texts, [_value_of(text, type) for text in texts]), schema.types)
    table = workspace.register(pyarrow.table(list(columns), schema=schema))
    cell.scan.portable = None
    return Reading(f'(SELECT "#value"::{target} FROM {table} WHERE "#text" = {cell.text})', cell.text)


def _value_of(text: str, type: Type) -> Value:
    try:
        value = exactly(from_box(json.loads(text, parse_float=Decimal), type), type)
    except (ValueError, ArithmeticError, RecursionError):
        value = None
    if value is None:
        raise MisfitError(text)
    return value
