"""Write rows to an Excel workbook, with every value as it is.

XlsxWriter makes the workbook and its header. DuckDB writes the rows as XML, many times faster than Python can.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from duckdb import DuckDBPyConnection as Connection
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_col_to_name

from lemmasql.errors import DataError, Diagnostic
from lemmasql.sql import text as sql

MOST_ROWS = 1_048_575  # under the header
LONGEST_TEXT = 32_767
MOST_DIGITS = 15
WIDEST_COLUMN = 60
BATCH = 10_000
DAYS = "BETWEEN '1900-03-01' AND '9999-12-31'"  # Excel wrongly counts 29 February 1900
STYLES = {"date": "yyyy-mm-dd", "timestamp": "yyyy-mm-dd hh:mm:ss"}  # cells refer to these as styles 1 and 2
SHEET = "xl/worksheets/sheet1.xml"
NOT_IN_XML = r"[\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]"
ROWS = "lemmasql_sheet"


def write_workbook(connection: Connection, query: str, target: Path, path: Path) -> None:
    connection.execute(f"CREATE OR REPLACE TEMP TABLE {ROWS} AS FROM ({query}) LIMIT {MOST_ROWS + 1}")
    names = connection.table(ROWS).columns
    lengths = ", ".join(f"coalesce(max(length({sql.name(name)}::VARCHAR)), 0)" for name in names)
    [(count, *longest)] = connection.execute(f"SELECT count(*), {lengths} FROM {ROWS}").fetchall()
    widths = dict(zip(names, longest, strict=True))
    if count > MOST_ROWS:
        raise _too_much(f"{target} would have more than the {MOST_ROWS:,} rows that a sheet holds")
    for name in (name for name in names if widths[name] > LONGEST_TEXT):
        raise _too_much(f"{target}, column `{name}` has a text too long for a cell, which holds {LONGEST_TEXT:,}")
    is_huge = count * (6 * sum(longest) + 99 * len(names)) >= 2**31
    with ZipFile(_frame(target.stem, widths)) as frame, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as book:
        for part in (part for part in frame.namelist() if part != SHEET):
            book.writestr(part, frame.read(part))
        with book.open(SHEET, "w", force_zip64=is_huge) as sheet:
            size = f'<dimension ref="A1:{xl_col_to_name(len(names) - 1)}{count + 1}"/>'
            text = re.sub(rb"<dimension [^>]*>", size.encode(), frame.read(SHEET))
            sheet.write(text[: text.index(b"</row>")] + b"</row>")
            sheet.writelines(_rows(connection))
            sheet.write(text[text.index(b"</sheetData>") :])
    connection.execute(f"DROP TABLE {ROWS}")


def _frame(title: str, widths: Mapping[str, int]) -> BytesIO:
    """A workbook with the header. Its second row, which we replace, only makes XlsxWriter write the styles."""
    with Workbook(content := BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet(re.sub(r"[][:*?/\\']", "_", title)[:31] or None)
        sheet.freeze_panes(1, 0)
        for index, (name, width) in enumerate(widths.items()):
            sheet.set_column(index, index, min(max(width, len(name)) + 2, WIDEST_COLUMN))
            sheet.write_string(0, index, name)
        for index, format in enumerate(STYLES.values()):
            sheet.write_blank(1, index, None, book.add_format({"num_format": format}))
    return content


def _rows(connection: Connection) -> Iterator[bytes]:
    kinds = [type.id for type in connection.table(ROWS).types]
    cells = (
        f"""'<c r="{xl_col_to_name(index)}' || number || '"' || {_cell(f"c{index}", kind)} || '</c>'"""
        for index, kind in enumerate(kinds)
    )
    names = ", ".join(f"c{index}" for index in range(len(kinds)))
    result = connection.execute(
        f"""SELECT encode(concat('<row r="', number, '">', {", ".join(cells)}, '</row>')) """
        f"FROM (SELECT *, row_number() OVER () + 1 FROM {ROWS}) AS sheet({names}, number) ORDER BY number"
    )
    while rows := result.fetchmany(BATCH):
        yield b"".join(row for (row,) in rows)


def _cell(value: str, kind: str) -> str:
    """The rest of a cell's tag, and its content. What a cell would round is written as text."""
    content = _escaped(value) if kind == "varchar" else value
    text = f"""' t="inlineStr"><is><t xml:space="preserve">' || {content} || '</t></is>'"""
    match kind:
        case "boolean":
            return f"""' t="b"><v>' || {value}::INTEGER || '</v>'"""
        case "date" | "timestamp":
            is_held = f"{value}::DATE {DAYS} AND {value} = date_trunc('second', {value})"
            style, number = f' s="{list(STYLES).index(kind) + 1}"', f"(epoch({value}) / 86400 + 25569)"
        case "float" | "double":
            is_held, style, number = f"abs({value}) < 1e307", "", value
        case _ if kind == "decimal" or kind.endswith(("int", "integer")):
            written = f"if(contains({value}::VARCHAR, '.'), rtrim({value}::VARCHAR, '0'), {value}::VARCHAR)"
            is_held, style, number = f"strlen(replace(ltrim({written}, '-0.'), '.', '')) <= {MOST_DIGITS}", "", value
        case _:
            return text
    return f"CASE WHEN {is_held} THEN '{style}><v>' || {number} || '</v>' ELSE {text} END"


def _escaped(text: str) -> str:
    """A workbook spells a control character as `_x000D_`, and so text of that form needs an escape too."""
    marked = rf"regexp_replace({text}, '_(x[0-9a-fA-F]{{4}})', '_x005F_\1', 'g')"
    spelt = f"if(regexp_matches(letter, '{NOT_IN_XML}'), printf('_x%04X_', unicode(letter)), letter)"
    letters = f"array_to_string([{spelt} FOR letter IN string_split({marked}, '')], '')"
    plain = f"CASE WHEN regexp_matches({text}, '{NOT_IN_XML}|_x') THEN {letters} ELSE {text} END"
    return f"replace(replace(replace({plain}, '&', '&amp;'), '<', '&lt;'), '>', '&gt;')"


def _too_much(message: str) -> DataError:
    return DataError(Diagnostic("unwritable-output", message, help="write it as csv or parquet"))
