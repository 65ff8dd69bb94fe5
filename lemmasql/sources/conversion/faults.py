"""Say where a value does not fit, and what to do about it."""

from __future__ import annotations

import re

from lemmasql.errors import DataError
from lemmasql.sources.conversion import spellings as spell
from lemmasql.sources.conversion.readings import NUMERIC, SPACES, TEMPORAL, Cell
from lemmasql.sources.scan import Scan, shown
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Column
from lemmasql.syntax.types import Type

ROW = '"#row"'
SOUFFLE_NAMES = {"int32": "number", "uint32": "unsigned", "float32": "float"}
SOUFFLE_NAMES |= {kind.replace("32", "64"): name for kind, name in SOUFFLE_NAMES.items()}
AMBIGUITIES = {
    "decimal": ("may hold a decimal mark or a thousands separator", '`with (decimal: ".")` or `with (decimal: ",")`'),
    "comma": ("may be a fraction or a list", '`with (decimal: ",")` for numbers, or `with (mixed: "text")` for text'),
    "dates": ("may give the day or the month first", '`with (dates: "day-first")` or `with (dates: "month-first")`'),
}


def numbered(scan: Scan) -> str:
    return f"(SELECT *, row_number() OVER () AS {ROW} FROM {scan.relation})"


def _fault(cell: Cell, condition: str, code: str, problem: str, help: str) -> DataError:
    scan, connection = cell.scan, cell.scan.request.workspace.connection
    [(row,)] = connection.execute(f"SELECT min({ROW}) FROM {numbered(scan)} WHERE {condition}").fetchall()
    place = f"{scan.label}, {scan.place(row)}" if row else scan.label
    return scan.request.fault(code, f"{place}, {problem}", help)


def _holds(cell: Cell, text: str) -> str:
    return f"{sql.string(text)} IN ({cell.raw}, trim({cell.raw}, {sql.string(SPACES)}))"


def misfit(cell: Cell, column: Column, text: str, inferred: bool) -> DataError:
    problem = f"column `{column.name}`: {is_not(text, column.type)}"
    help = _remedy(text.strip(SPACES), column.type, inferred)
    if cell.field.sql_type.startswith("TIMESTAMP_NS") and column.type.kind != "date":
        help = "a `timestamp` has microseconds: round the column to those first"
    elif column.type.kind == "float" and spell.WHOLE.accepts(text):
        help = "a `float` would round this whole number: declare an `int` or a `decimal`"
    elif cell.scan.strict and cell.field.type.kind != column.type.kind:
        help = f"the column holds {cell.field.sql_type} values; convert them first"
    return _fault(cell, _holds(cell, text), "bad-value", problem, help)


def missing(cell: Cell, column: Column, condition: str) -> DataError:
    problem = f"column `{column.name}` is empty"
    return _fault(cell, condition, "missing-value", problem, allow_null(column))


def ambiguous(cell: Cell, column: Column, text: str, option: str) -> DataError:
    doubt, remedy = AMBIGUITIES[option]
    problem = f"column `{column.name}`: {shown(text)} {doubt}, and no other value settles which"
    return _fault(cell, _holds(cell, text), "ambiguous-value", problem, f"add {remedy}")


def allow_null(column: Column) -> str:
    return f"if values may be missing, declare `{column.name}: {column.type.or_null()}`"


def is_not(text: str, type: Type) -> str:
    return f"{shown(text) if text else 'an empty field'} does not fit `{SOUFFLE_NAMES.get(type.kind, type.required)}`"


def _remedy(text: str, type: Type, inferred: bool) -> str:
    if type.kind in SOUFFLE_NAMES:
        return "numbers in fact files are plain, and have 32 bits"
    if re.fullmatch(spell.MISSING, text):
        nullable = "" if type.nullable else f" and declare `{type.or_null()}`"
        marker = text.replace("\\", "\\\\")
        return f'if it marks a missing value, add `with (null: "{marker}")`{nullable}'
    if type.fields:
        return "it must be a JSON object with a value of the right type for each field" + (
            ", and its case as `tag`" if type.kind == "variant" else ""
        )
    if type.element and text.startswith("["):
        return f"it must be a JSON array, and every element must be exactly a value of `{type.element}`"
    if type.element:
        return 'write a list as JSON, as in `["a", "b"]`, or declare the column as `text`'
    if type.kind in TEMPORAL and (short := re.fullmatch(r"\d\d?([-/. ])(\d\d?|[A-Za-z]{3})\1\d\d", text)):
        order = ["%d", "%b"] if short[2].isalpha() else ["%m", "%d"] if int(short[2]) > 12 else ["%d", "%m"]
        example = short[1].join([*order, "%y"])
        return f'a year of two digits needs a format that gives the order, as in `with (dates: "{example}")`'
    if inferred and type.kind in TEMPORAL and re.search(r"\d.*\d", text):
        return 'add a format, as in `with (dates: "%d %b %y")`, or keep it all as text `with (mixed: "text")`'
    if inferred:
        return f'most of the column is {type.kind}: correct the value, or keep it all as text `with (mixed: "text")`'
    if type.kind in NUMERIC and re.fullmatch(spell.NOT_FINITE, text):
        return "only a `float` holds it"
    if type.kind in NUMERIC and text.endswith("%"):
        return "`50%` may stand for 50 or for 0.5: save the column as plain numbers"
    if type.kind in NUMERIC and (readings := {s.convention for s in spell.numbers([text]) if s.accepts(text)}):
        mark = ', or give the decimal mark as in `with (decimal: ",")`' if readings - {"."} == {","} else ""
        return f"numbers are never rounded, and must be spelt alike in one currency; declare a type that holds it{mark}"
    if type.kind in TEMPORAL and spell.PLAIN.accepts(text):
        return 'say what it counts: `with (dates: "excel")`, or "epoch-seconds" or "epoch-milliseconds"'
    if type.kind == "date" and ":" in text:
        return "to keep the time of day, declare a `timestamp`"
    if type.kind in TEMPORAL:
        return 'dates must exist and be spelt alike; for another spelling, add a format: `with (dates: "%d/%m/%y")`'
    return "correct the value, or declare the column as `text`"
