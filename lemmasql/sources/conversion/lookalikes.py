"""Finds columns that were inferred to be text, though most of their rows look like numbers or dates.

As text, `9.50` would sort after `10.00`. So a word among amounts, or a date in an unknown spelling, is an error.
Where text may well be meant, there is a warning instead: under a heading such as `code`, for whole numbers among many
words or beside `4a`, and for what no type of ours holds, such as `Jan 2026` or `1.5 kg`.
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
from lemmasql.sql.row_ids import ROW_ID, with_row_ids
from lemmasql.syntax import types
from lemmasql.syntax.tree import Column

# No date or amount is written at greater length. On a long text, the patterns below would take quadratic time.
LONGEST_FIGURE = 200
YEAR = r"(\d\d|\d{4})"
NAMED_MONTH = r"(?i:jan|ene|f[eé][bv]|m[aä][ryi]|a[pvb]r|ju[nli]|a[uog]|se[pt]|o[ckut]t|nov|d[eéi][cz])[^\d\s]{0,7}"
DAYS = [
    *(f"({DAY}{mark}{MONTH}|{MONTH}{mark}{DAY}){mark}{YEAR}" for mark in ("-", "/", r"\. ?")),
    rf"(\d{{4}}\.|{YEAR}[-/年]) ?{MONTH}[-/.月] ?{DAY}日?|\d\d\.(0\d|1[0-2])\.[0-3]\d|\d{{4}}-\d\d-\d\d",
    rf"{DAY}(st|nd|rd|th| de)?[-/. ]*{NAMED_MONTH}( de)?[-/., ]*{YEAR}",
    rf"{NAMED_MONTH}[-/ ]{DAY}(st|nd|rd|th)?[-/., ]+{YEAR}",
]
DATE = (
    rf"([A-Za-z]+, )?({'|'.join(DAYS)})\.?([T, ]+\d\d?:\d\d.{{0,30}})?"
    rf"|\w+ {NAMED_MONTH} +{DAY} \d\d:.* \d{{4}}|\d{{8}}T\d{{6}}Z?"
)
SIGNS = f"[-+(){spell.MINUS}{spell.CURRENCIES}%{SPACES}]*"
NUMBER = rf"{SIGNS}(\d+([.,{spell.GROUP_MARKS}]\d{{3}})*([.,]\d*)?|[.,]\d+){spell.EXPONENT}{SIGNS}"
FRACTION = r"\W*[\d., ]*[.,]\d+\W*"
CODE = r"0\d+|\+[\d ]{7,}|\d+[eE]\d+|\d{39,}"
VERSION = r"\d+(\.\d+){2,}"
SHORT_CODE = r"\S{1,3}|[\w./-]*\d[\w./-]*"
CODE_HEADING = r"(.*_)?(version|ver|build|tag|section|code|sku|id|key|ref|zip|postcode)"
# Part of a date, or a fraction with a unit.
UNTYPED = (
    rf"{NAMED_MONTH}[-/ ]{YEAR}|{DAY}[-. ]+{NAMED_MONTH}|{MONTH}/(19|20)\d\d|{DAY}\.{MONTH}\."
    r"|-?[\d.,]*[.,]\d+ ?[A-Za-z]{2,3}|[A-Z]{3} -?[\d.,]*[.,]\d+"
)


def is_date(text: str) -> bool:
    """`DATE` takes milliseconds to compile, so small patterns settle the usual cases first."""
    if len(text) > LONGEST_FIGURE:
        return False
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return True
    may_be = re.search(r"\d\D+\d+\D+\d|\d.*[^\W\d]{3}|[^\W\d]{3}\D*[-/ ]\d|\dT\d", text)
    return bool(may_be and re.fullmatch(DATE, text))


def _is_figure(text: str) -> bool:
    if len(text) > LONGEST_FIGURE or not re.search(r"\d", text):
        return False
    may_be_untyped = re.search(r"\W", text)
    return bool(re.fullmatch(NUMBER, text) or is_date(text) or (may_be_untyped and re.fullmatch(UNTYPED, text)))


def check_lookalikes(plan: Plan, table: str, rows: int) -> bool:
    """Returns whether some file would look suspect on its own, so that the verdict rests on the files that it is with.

    Only a column with a number or date in its sample, or in the middle of the table, is counted in full.
    """
    connection = plan.scans[0].request.workspace.connection
    texts = {
        column: cells
        for column, cells in zip(plan.columns, plan.cells, strict=True)
        if column.type.kind == "text" and all(c.field.written and "mixed" not in c.field.conventions for c in cells)
    }
    names = plan.names
    middle = f"SELECT {', '.join(map(names.__getitem__, texts))} FROM {table} LIMIT {SAMPLED_ROWS} OFFSET {rows // 2}"
    seen = zip(*connection.execute(middle).fetchall(), strict=True) if texts else ()
    has_lookalikes = False
    for (column, cells), values in zip(texts.items(), seen, strict=False):
        if any(map(_is_figure, {*filter(None, values), *(text for cell in cells for text in cell.texts)})):
            numbered = with_row_ids(table, list(names.values()))
            found = f"SELECT trim({names[column]}, {sql.string(SPACES)}), {plan.file}, {ROW_ID} FROM {numbered}"
            filled = f"(FROM ({found}) AS found(cell, file, position) WHERE cell <> '')"
            has_lookalikes |= _check(column, cells, filled)
    return has_lookalikes


def _check(column: Column, cells: list[Cell], values: str) -> bool:
    request, is_quoted = cells[0].scan.request, cells[0].field.quoted
    connection = request.workspace.connection
    patterns = (spell.MISSING, DATE, NUMBER, FRACTION, CODE, UNTYPED)
    counts = ", ".join(f"count(nullif({matches('cell', pattern)}, false))" for pattern in patterns)
    by_file = connection.execute(f"SELECT count(*), {counts} FROM {values} GROUP BY file").fetchall()
    is_code = re.fullmatch(CODE_HEADING, column.name)

    def likeness(rows: int, missing: int, dates: int, numbers: int, fractions: int, codes: int, untyped: int) -> str:
        half = (rows - missing) / 2
        if dates > half:
            return "dates"
        if numbers > half and (fractions > half or not (codes or is_quoted)):
            return "numbers"
        return "dates or amounts" if untyped > half and not is_code else ""

    if not any(likeness(*counted) for counted in by_file):  # then the files together look like text too
        return False
    rows, missing, _, numbers, fractions, _, _ = totals = list(map(sum, zip(*by_file, strict=True)))
    filled, kind = rows - missing, likeness(*totals)

    def first_unlike(*patterns: str) -> tuple[Cell, str]:
        """The first value that fails the earliest of the patterns that any value fails."""
        order = ", ".join(matches("cell", pattern) for pattern in patterns)
        [(text, file, _)] = connection.execute(f"FROM {values} ORDER BY {order}, position LIMIT 1").fetchall()
        return cells[file], text

    if kind == "dates":
        cell, text = first_unlike(DATE, spell.ISO_TIMESTAMP.pattern)
        # `2.0.1` shows that `1.2.10` is no date, and `40-11-12` that `20-11-12` is none.
        is_other = re.fullmatch(rf"{VERSION}|\d\d-\d\d-\d\d", text) and not re.fullmatch(DATE, text)
        if not (is_code or is_other):
            raise faults.misfit(cell, column._replace(type=types.DATE), text, inferred=True)
        kind = "" if is_code else "dates"
    elif kind == "numbers":
        harmless = f"{NUMBER}|{VERSION if fractions else SHORT_CODE}"
        cell, text = first_unlike(harmless, NUMBER, spell.PLAIN.pattern)
        is_word = not re.fullmatch(harmless, text, re.ASCII) or column_name(text) == column.name
        is_slip = filled - numbers <= (max(1, filled // 50) if re.search(r"\d", text) else 1)
        if is_word and not (is_quoted or is_code) and (fractions or is_slip):
            raise faults.misfit(cell, column._replace(type=types.DECIMAL if fractions else types.INT), text, True)
    elif kind:
        cell, text = first_unlike(spell.MISSING)
    if kind:
        message = f"{cell.scan.label}, column `{column.name}` looks like {kind}, but {shown(text)} makes it text"
        message += ", as it is in quotes" if is_quoted and kind == "numbers" else ""
        request.warn("text-column", message, 'declare its type, or accept that `with (mixed: "text")`')
    return True
