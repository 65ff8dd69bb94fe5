"""Finds columns that were inferred to be text, though most of their rows look like numbers or dates.

As text, `9.50` would sort after `10.00`. So a word among amounts, or a date in an unknown spelling, is an error.
A column that may well hold codes, such as `12`, `4a` and `X`, stays text with a warning.
"""

from __future__ import annotations

import re

from lemmasql.sources.conversion import faults
from lemmasql.sources.conversion import spellings as spell
from lemmasql.sources.conversion.readings import SPACES, Cell
from lemmasql.sources.conversion.selects import Plan
from lemmasql.sources.conversion.spellings import DAY, MONTH, matches
from lemmasql.sources.scan import SAMPLED_ROWS, shown
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.tree import Column

YEAR, NAMED_MONTH = (
    r"(\d\d|\d{4})",
    r"(?i:jan|f[eé][bv]|m[aä][ryi]|a[pvb]r|ju[nli]|a[uog]|se[pt]|o[ckut]t|nov|d[eéi][cz])[^\d\s]*",
)
DAYS = [
    *(f"({DAY}{mark}{MONTH}|{MONTH}{mark}{DAY}){mark}{YEAR}" for mark in ("-", "/", r"\. ?")),
    rf"{YEAR}[-/.年] ?{MONTH}[-/.月] ?{DAY}日?|\d{{4}}-\d\d-\d\d",
    rf"({DAY}(st|nd|rd|th)?[-/. ]*{NAMED_MONTH}|{NAMED_MONTH}[-/ ]{DAY}(st|nd|rd|th)?)[-/., ]*{YEAR}",
]
DATE = rf"([A-Za-z]+, )?({'|'.join(DAYS)})([T, ]+\d\d?:\d\d.{{0,30}})?"
SIGNS = f"[-+(){spell.MINUS}{spell.CURRENCIES}%{SPACES}]*"
NUMBER = rf"{SIGNS}(\d+([.,{spell.GROUP_MARKS}]\d{{3}})*([.,]\d*)?|[.,]\d+){spell.EXPONENT}{SIGNS}"
VERSION = r"\d+(\.\d+){2,}"
SHORT_CODE = r"\S{1,3}|[\w./-]*\d[\w./-]*"


def check_lookalikes(plan: Plan, table: str, rows: int) -> None:
    """Only a column with a number or date in its sample, or in the middle of the table, is counted in full."""
    connection, has_figure = plan.scans[0].request.workspace.connection, re.compile(f"{NUMBER}|{DATE}").fullmatch
    texts = {
        column: cells
        for column, cells in zip(plan.columns, plan.cells, strict=True)
        if column.type.kind == "text" and all(c.field.written and "mixed" not in c.field.conventions for c in cells)
    }
    names = plan.names
    middle = f"SELECT {', '.join(map(names.__getitem__, texts))} FROM {table} LIMIT {SAMPLED_ROWS} OFFSET {rows // 2}"
    seen = zip(*connection.execute(middle).fetchall(), strict=True) if texts else ()
    for (column, cells), values in zip(texts.items(), seen, strict=False):
        if any(map(has_figure, {*filter(None, values), *(text for cell in cells for text in cell.texts)})):
            found = f"SELECT trim({names[column]}, {sql.string(SPACES)}), {plan.file} FROM {table}"
            _check(column, cells, f"(FROM ({found}) AS found(cell, file) WHERE cell <> '')")


def _check(column: Column, cells: list[Cell], values: str) -> None:
    request = cells[0].scan.request
    is_number, is_date, is_missing = (matches("cell", pattern) for pattern in (NUMBER, DATE, spell.MISSING))
    is_fraction, is_code = matches("cell", r".*[.,]\d+\D*"), matches("cell", r"0\d+|\+[\d ]{7,}|\d+[eE]\d+|\d{39,}")
    tests = (f"NOT {is_missing}", is_date, is_number, f"{is_number} AND {is_fraction}", is_code)
    counts = ", ".join(f"count(nullif({test}, false))" for test in tests)
    [(filled, dates, numbers, fractions, codes)] = request.workspace.connection.execute(
        f"SELECT {counts} FROM {values}"
    ).fetchall()

    def first(*conditions: str) -> tuple[Cell, str] | None:
        for condition in conditions:
            for text, file in request.workspace.connection.execute(
                f"FROM {values} WHERE {condition} LIMIT 1"
            ).fetchall():
                return cells[file], text
        return None

    if 2 * dates > filled:
        is_iso = matches("cell", spell.ISO_TIMESTAMP.pattern)
        type, stray = types.DATE, first(f"NOT {is_date}", f"NOT {is_iso}", "true")
    elif 2 * numbers > filled and not cells[0].field.quoted and (not codes or 2 * fractions > filled):
        type, usual = (types.DECIMAL, VERSION) if fractions else (types.INT, SHORT_CODE)
        if not (stray := first(f"NOT {is_number} AND NOT {matches('cell', usual)}")):
            cell, text = first(f"NOT {is_number}", f"NOT {matches('cell', spell.PLAIN.pattern)}", "true") or (
                cells[0],
                "",
            )
            message = f"{cell.scan.label}, column `{column.name}` looks like numbers, but {shown(text)} makes it text"
            request.warn("text-column", message, 'declare its type, or accept that `with (mixed: "text")`')
    else:
        return
    if stray:
        raise faults.misfit(stray[0], column._replace(type=type), stray[1], inferred=True)
