"""Reads a structured value: from a column that is one already, or from the JSON that a text cell holds."""

from __future__ import annotations

from lemmasql.sql import text as sql
from lemmasql.sql.structures import from_json
from lemmasql.syntax import types
from lemmasql.syntax.types import Type, map_scalars

# Group 2 is a number or a truth value, and group 1 all that stands before it.
UNQUOTED = r'((?:"(?:[^"\\]|\\.)*"|null|[][{}:,\s])*)([-+.\w]+)'
# Each of these holds what a cast to the narrower kind would round away.
FINER = {"int": types.decimal(38, 18), "decimal": types.FLOAT, "date": types.TIMESTAMP}


def structured_reading(field: str, sql_type: str, type: Type) -> tuple[str, str]:
    """SQL for the value, and a test that is false where it would differ from what the field says."""
    target = sql.type_name(type)
    if sql_type not in ("VARCHAR", "JSON"):
        if not sql_type.endswith("]") and not sql_type.startswith("STRUCT"):
            return f"NULL::{target}", f"{field} IS NULL"
        return f"{field}::{target}", f"TRY({field}::{target}::{sql_type}) IS NOT DISTINCT FROM {field}"
    # A JSON parser would take each number through a float, so they are put in quotes first. The added 0 is a last
    # match, without which the search would go on inside the final text.
    quoted = f"""left(regexp_replace({field} || ' 0', {sql.string(UNQUOTED)}, '\\1"\\2"', 'g'), -4)"""
    texts = from_json(quoted, type)
    finer = sql.type_name(map_scalars(type, lambda scalar: FINER.get(scalar.kind, scalar)))
    is_exact = f"{texts}::{target}::{finer} = {texts}::{finer} AND to_json({texts})::VARCHAR = json({quoted})::VARCHAR"
    return f"{texts}::{target}", f"({field} IS NULL OR TRY({is_exact}) IS TRUE)"
