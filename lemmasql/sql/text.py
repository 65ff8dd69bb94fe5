"""Names, types and values as SQL text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal

from lemmasql.syntax.tree import Value
from lemmasql.syntax.types import DecimalType, ListType, Scalar, Type

# DuckDB's keywords, less those that it accepts anywhere as a name. A test compares them with duckdb_keywords().
KEYWORDS = frozenset(
    """
    all analyse analyze and anti any array as asc asof asymmetric at authorization between bigint binary bit boolean
    both by case cast char character check coalesce collate collation column columns concurrently constraint create
    cross dec decimal default deferrable desc describe distinct do else end except exists extract false fetch float
    for foreign freeze from full generated glob group grouping grouping_id having ilike in initially inner inout int
    integer intersect interval into is isnull join lambda lateral leading left like limit map national natural nchar
    none not notnull null nullif numeric offset on only or order out outer overlaps overlay pivot pivot_longer
    pivot_wider placing position positional precision primary qualify real recurring references returning right row
    select semi setof show similar smallint some struct substring summarize symmetric table tablesample then time
    timestamp to trailing treat trim true try_cast tuple union unique unpack unpivot using values varchar variadic
    verbose when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse
    xmlpi xmlroot xmlserialize xmltable
    """.split()  # noqa: SIM905
)
SQL_TYPES = {
    "int": "BIGINT",
    "float": "DOUBLE",
    "text": "VARCHAR",
    "bool": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "bound": "TIMESTAMP",
    "period": "INTERVAL",
    "months": "INTERVAL",
    "interval": "INTERVAL",
    "int32": "INTEGER",
    "uint32": "UINTEGER",
    "float32": "FLOAT",
    "bits": "UBIGINT",
    "null": "VARCHAR",
}
PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")
CONTROL_CHARACTER = re.compile(r"[\0\n\r]")
PUNCTUATION = re.compile(r"""'[^']*'|"[^"]*"|[][(),]""")
WIDEST_LIST = 90
PLACEHOLDER = "holds"  # SQL has no table without columns, so a relation that has none gets this one


def name(text: str) -> str:
    if PLAIN_NAME.fullmatch(text) and text not in KEYWORDS:
        return text
    return '"' + text.replace('"', '""') + '"'


def unique(names: Iterable[str]) -> list[str]:
    """Number the names that SQL, which ignores case, would confuse.

    >>> unique(["edge", "Edge", "edge_2"])
    ['edge', 'Edge_3', 'edge_2']
    """
    wanted = list(names)
    reserved = {text.lower() for text in wanted}
    taken: dict[str, str] = {}
    for text in wanted:
        chosen, number = text, 1
        while chosen.lower() in taken or (number > 1 and chosen.lower() in reserved):
            number += 1
            chosen = f"{text}_{number}"
        taken[chosen.lower()] = chosen
    return list(taken.values())


def type_name(type: Type) -> str:
    match type:
        case Scalar(kind):
            return SQL_TYPES[kind]
        case DecimalType(precision, scale):
            return f"DECIMAL({precision}, {scale})"
        case ListType(element):
            return f"{type_name(element)}[]"


def string(text: str) -> str:
    """Control characters are spelt out, so that indenting a query never changes a text in it."""
    quoted = "'" + text.replace("'", "''") + "'"
    spelt = CONTROL_CHARACTER.sub(lambda found: f"', chr({ord(found[0])}), '", quoted)
    return quoted if spelt == quoted else f"concat({spelt})"


def literal(value: Value) -> str:
    """The value in whatever SQL type holds it exactly."""
    match value:
        case None:
            return "NULL"
        case bool():
            return "true" if value else "false"
        case str():
            return string(value)
        case datetime():
            return f"TIMESTAMP '{value}'"
        case date():
            return f"DATE '{value}'"
        case float():
            return f"'{value!r}'::DOUBLE"
    return f"({plain(value)})" if value < 0 else plain(value)


def plain(value: Value) -> str:
    """The text that casts to the value."""
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def typed_literal(value: Value, type: Type) -> str:
    if isinstance(value, float) or (isinstance(value, Decimal) and type.kind != "decimal"):
        return f"'{plain(value)}'::{type_name(type)}"
    if isinstance(value, str | bool | date):
        return literal(value)
    return f"{literal(value)}::{type_name(type)}"


def bare(expression: str) -> str:
    """Without parentheses around the whole of it, for a place that needs none.

    >>> bare("(a + b)"), bare("(a) + (b)")
    ('a + b', '(a) + (b)')
    """
    if not expression.startswith("(") or expression[1:].lstrip().startswith(("SELECT", "FROM", "WITH")):
        return expression
    level = 0
    for found in PUNCTUATION.finditer(expression):
        level += {"(": 1, "[": 1, ")": -1, "]": -1}.get(found[0], 0)
        if level == 0 or (level == 1 and found[0] == ","):
            break
    return expression[1:-1] if found.end() == len(expression) else expression


def select(items: Iterable[str], distinct: bool = False) -> str:
    """A select list, with a line for each item if one line would be long."""
    listed = list(items) or ["true"]
    space = " " if len(", ".join(listed)) <= WIDEST_LIST else "\n    "
    return f"SELECT{' DISTINCT' * distinct}{space}{f',{space}'.join(listed)}"


def comment(text: str) -> str:
    return "\n".join(f"-- {line}".rstrip() for line in text.replace("\0", " ").splitlines())


def nested(query: str) -> str:
    return "(\n    " + query.replace("\n", "\n    ") + "\n)"
