"""Write rows to an Excel workbook, with every value as it is."""

from __future__ import annotations

import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from duckdb import DuckDBPyConnection as Connection
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import Worksheet

from lemmasql.errors import DataError, Diagnostic

MOST_ROWS = 1_048_575  # under the header
LONGEST_TEXT = 32_767
MOST_DIGITS = 15
FIRST_DAY = date(1900, 3, 1)  # Excel's calendar is wrong before it
BATCH = 10_000


def write_workbook(result: Connection, target: Path, path: Path) -> None:
    try:
        with TemporaryDirectory() as parts, Workbook(path, {"constant_memory": True, "tmpdir": parts}) as book:
            book.use_zip64()
            _fill(book, result, target)
    except FileCreateError as error:
        raise error.args[0] from None


def _fill(book: Workbook, result: Connection, target: Path) -> None:
    sheet = book.add_worksheet(re.sub(r"[][:*?/\\']", "_", target.stem)[:31] or None)
    styles = {
        date: book.add_format({"num_format": "yyyy-mm-dd"}),
        datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    names = [column[0] for column in result.description]
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(names) - 1, 20)
    number, rows = 0, [tuple(names)]
    while rows:
        for row in rows:
            if number > MOST_ROWS:
                raise _too_much(f"{target} would have more than the {MOST_ROWS:,} rows that a sheet holds")
            for index, value in enumerate(row):
                if isinstance(value, bool):
                    sheet.write_boolean(number, index, value)
                elif isinstance(value, int | float | Decimal) and _is_held(value):
                    sheet.write_number(number, index, value)
                elif isinstance(value, date) and _is_held(value):
                    sheet.write_datetime(number, index, value, styles[type(value)])
                elif value is not None:
                    text = format(value, "f") if isinstance(value, Decimal) else str(value)
                    if len(text) > LONGEST_TEXT:
                        raise _too_much(f"{target}, row {number + 1}, column `{names[index]}` is too long for a cell")
                    _write_text(sheet, number, index, text)
            number += 1
        rows = result.fetchmany(BATCH)


def _write_text(sheet: Worksheet, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would pass it on as markup
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)


def _is_held(value: int | float | Decimal | date) -> bool:
    """What a cell would round is written as text."""
    if isinstance(value, datetime):
        return value.date() >= FIRST_DAY and not value.microsecond
    if isinstance(value, date):
        return value >= FIRST_DAY
    if isinstance(value, float):
        return abs(value) < 1e307
    return len(Decimal(value).as_tuple().digits) <= MOST_DIGITS


def _too_much(message: str) -> DataError:
    return DataError(Diagnostic("unwritable-output", message, help="write it as csv or parquet"))
