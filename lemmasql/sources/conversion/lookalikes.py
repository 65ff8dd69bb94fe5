"""Finds columns that were inferred to be text, though most of their rows look like numbers or dates.

As text, `9.50` would sort after `10.00`. So a word among amounts, or a date in an unknown spelling, is an error.
Whole numbers may well be codes, so among many words, or beside `4a` and `X`, they stay text with a warning.
"""

from __future__ import annotations

import re

from lemmasql.sources.conversion import faults
from lemmasql.sources.conversion import spellings as spell
from lemmasql.sources.conversion.readings import SPACES, Cell
from lemmasql.sources.conversion.selects import Plan
from lemmasql.sources.conversion.spellings import DAY, MONTH, matches
from lemmasql.sources.names import column_name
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
DATE = rf"([A-Za-z]+, )?({'|'.join(DAYS)})([T, ]+\d\d?:\d\d.{{0,30}})?|\w+ {NAMED_MONTH} +{DAY} \d\d:.* \d{{4}}"
SIGNS = f"[-+(){spell.MINUS}{spell.CURRENCIES}%{SPACES}]*"
NUMBER = rf"{SIGNS}(\d+([.,{spell.GROUP_MARKS}]\d{{3}})*([.,]\d*)?|[.,]\d+){spell.EXPONENT}{SIGNS}"
FRACTION = r"\W*[\d., ]*[.,]\d+\W*"
CODE = r"0\d+|\+[\d ]{7,}|\d+[eE]\d+|\d{39,}"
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
            found = f"SELECT trim({names[column]}, {sql.string(SPACES)}), {plan.file}, rowid FROM {table}"
            _check(column, cells, f"(FROM ({found}) AS found(cell, file, position) WHERE cell <> '')")


def _check(column: Column, cells: list[Cell], values: str) -> None:
    request, is_quoted = cells[0].scan.request, cells[0].field.quoted
    connection = request.workspace.connection
    is_number, is_date, is_missing = (matches("cell", pattern) for pattern in (NUMBER, DATE, spell.MISSING))
    tests = (f"NOT {is_missing}", is_date, is_number, matches("cell", FRACTION), matches("cell", CODE))
    counts = ", ".join(f"count(nullif({test}, false))" for test in tests)
    [(filled, dates, numbers, fractions, codes)] = connection.execute(f"SELECT {counts} FROM {values}").fetchall()

    def first_unlike(*patterns: str) -> tuple[Cell, str]:
        """The first value that fails the earliest of the patterns that any value fails."""
        order = ", ".join(matches("cell", pattern) for pattern in patterns)
        [(text, file, _)] = connection.execute(f"FROM {values} ORDER BY {order}, position LIMIT 1").fetchall()
        return cells[file], text

    if 2 * dates > filled:
        cell, text = first_unlike(DATE, spell.ISO_TIMESTAMP.pattern)
        if re.fullmatch(DATE, text) or not re.fullmatch(VERSION, text):  # `2.0.1` shows that `1.2.10` is no date
            raise faults.misfit(cell, column._replace(type=types.DATE), text, inferred=True)
    elif 2 * numbers > filled and (2 * fractions > filled or not (codes or is_quoted)):
        harmless = f"{NUMBER}|{VERSION if fractions else SHORT_CODE}"
        cell, text = first_unlike(harmless, NUMBER, spell.PLAIN.pattern)
        is_word = not re.fullmatch(harmless, text, re.ASCII) or column_name(text) == column.name
        is_slip = filled - numbers <= (max(1, filled // 50) if re.search(r"\d", text) else 1)
        if is_word and not is_quoted and (fractions or is_slip):
            raise faults.misfit(cell, column._replace(type=types.DECIMAL if fractions else types.INT), text, True)
        message = f"{cell.scan.label}, column `{column.name}` looks like numbers, but {shown(text)} makes it text"
        message += ", as it is in quotes" if is_quoted else ""
        request.warn("text-column", message, 'declare its type, or accept that `with (mixed: "text")`')
