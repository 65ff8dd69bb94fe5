"""Sheets of Excel workbooks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlsxwriter.utility import xl_range, xl_rowcol_to_cell

from lemmasql.errors import did_you_mean
from lemmasql.sources.conversion.totals import check_label
from lemmasql.sources.names import keys_of, name_key
from lemmasql.sources.options import FOR_GRIDS, check_options
from lemmasql.sources.readers import grids
from lemmasql.sources.readers.excel_xml import counts_from_1904, uncalculated
from lemmasql.sources.readers.files import File, clean_copy, numbered_names, quoted_line
from lemmasql.sources.readers.grids import Layout, Record
from lemmasql.sources.scan import Request, Scan, listed, shown

Rows = list[list[Any]]
Merges = list[tuple[tuple[int, int], tuple[int, int]]]
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")  # in a text cell, this may be a fraction or a whole number


class Table(NamedTuple):
    rows: range
    columns: set[int]  # those that the input reads


def scan_spreadsheet(request: Request, file: File) -> Scan:
    check_options(request, FOR_GRIDS | {"sheet", "merged"})
    try:
        with file.binary() as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheet = _choose_sheet(request, book)
            valueless = uncalculated(stream, sheet.name)
            if request.options.get("dates") == "excel" and counts_from_1904(stream):
                request = request._replace(options={**request.options, "dates": "excel-1904"})
    except (CalamineError, BadZipFile, LookupError, SyntaxError) as error:
        if "Cell limit" in str(error):
            message = f"a sheet of {request.label} spans more than 100 million cells"
            raise request.fault("limit", message, "delete any stray cells below or beside the table") from None
        raise request.unreadable(error, "unpack an archive; save a workbook as .xlsx, with no password") from None
    request = request._replace(label=f"{request.label}, sheet {shown(sheet.name)}")
    rows = _without_footer(request, _rows(sheet))
    head = _head(request, rows)
    layout = grids.find_layout(request, head)
    table = Table(range(layout.start, len(rows)), _columns_read(request, layout))
    for place in (place for place in valueless if place[0] in table.rows and place[1] in table.columns):
        message = f"{request.label}, cell {xl_rowcol_to_cell(*place)} has a formula that was never calculated"
        raise request.fault("bad-value", message, "open the workbook in a spreadsheet, recalculate, and save it")
    _fill_merged(request, _merges(request, file, sheet), rows, table)
    names = numbered_names(len(layout.headings))
    floats = {name_key(column.name) for column in request.columns or () if column.type.kind == "float"}
    keeps_noise = [name_key(heading or name) in floats for heading, name in zip(layout.headings, names, strict=True)]
    point = request.options.get("decimal", ".")

    def texts() -> Iterator[list[str | None]]:
        for row in rows:
            yield [
                _number(cell, keep).replace(".", point) if type(cell) is float else _text(cell)
                for cell, keep in zip(row, keeps_noise, strict=False)
            ]

    relation = clean_copy(request, map(quoted_line, islice(texts(), layout.start, None)), names)
    sample = [Record(0, [cell or "" for cell in row]) for row in islice(texts(), len(head))]
    fields = grids.grid_fields(request, layout, names, sample)
    scan = Scan(request, relation, fields, lambda row: f"row {layout.start + row}")
    scan.positional, scan.is_grid = not layout.has_header, True
    scan.prefers_point = not any(map(THOUSANDS.fullmatch, {c for row in rows for c in row if type(c) is str}))
    return scan


def filled_sheets(book: CalamineWorkbook) -> list[CalamineSheet]:
    """The sheets that are visible and not empty."""
    wanted = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    sheets = (_sheet(book, entry.name) for entry in book.sheets_metadata if (entry.typ, entry.visible) == wanted)
    return [sheet for sheet in sheets if sheet.height]


def _choose_sheet(request: Request, book: CalamineWorkbook) -> CalamineSheet:
    """The sheet that is named, or else the only one that could be meant."""
    if (named := request.options.get("sheet")) is not None:
        if named not in book.sheet_names:
            help = did_you_mean(named, book.sheet_names, f"its sheets are {listed(book.sheet_names)}")
            raise request.fault("missing-sheet", f"{request.label} has no sheet {shown(named)}", help)
        return _sheet(book, named)
    if not (sheets := filled_sheets(book)):
        raise request.fault("empty-file", f"{request.label} is empty")
    fits = [grids.best_header(request, _head(request, _rows(sheet, grids.head_size(request))))[0] for sheet in sheets]
    best = [sheet for sheet, fit in zip(sheets, fits, strict=True) if fit == max(fits)]
    if len(best) > 1:
        message = f"{request.label} has several sheets that could be meant: {listed([sheet.name for sheet in best])}"
        longest = max(best, key=lambda sheet: sheet.height)
        raise request.fault("ambiguous-sheet", message, f'name one: `with (sheet: "{longest.name}")`')
    return best[0]


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _rows(sheet: CalamineSheet, most: int | None = None) -> Rows:
    return sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True, empty_as_none=True)


def _record(number: int, row: list[Any]) -> Record:
    return Record(number, [_text(cell) or "" for cell in row])


def _head(request: Request, rows: Rows) -> list[Record]:
    return [_record(number, row) for number, row in enumerate(rows[: grids.head_size(request)], 1)]


def _without_footer(request: Request, rows: Rows) -> Rows:
    footer = int(request.options.get("footer", 0))
    filled = (index for index in reversed(range(len(rows))) if any(cell not in (None, "") for cell in rows[index]))
    last = list(islice(filled, max(3, footer)))
    if len(last) > 2:
        check_label(request, _record(0, rows[last[0]]).cells)
    return rows[: min(last[:footer], default=0)] if footer else rows


def _columns_read(request: Request, layout: Layout) -> set[int]:
    wanted = keys_of(request.columns)
    reads_all = request.columns is None or not layout.has_header
    return {index for index, heading in enumerate(layout.headings) if reads_all or name_key(heading) in wanted}


def _merges(request: Request, file: File, sheet: CalamineSheet) -> Merges:
    try:
        return sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        with file.binary() as stream:
            if re.search(rb'number-rows-spanned="(?!1")', ZipFile(stream).read("content.xml")):
                message = f"{request.label} is in an .ods file with merged cells, which cannot be read"
                raise request.fault("unreadable-data", message, "save it as an .xlsx workbook") from None
        return []


def _fill_merged(request: Request, merges: Merges, rows: Rows, table: Table) -> None:
    """Copies a label that is merged down to each of its rows. A merged number may be their total instead."""
    option = request.options.get("merged")
    for (top, column), (bottom, right) in merges:
        if top == bottom or top not in table.rows or column not in table.columns:
            continue
        is_number = type(rows[top][column]) in (int, float)
        if is_number and not option:
            message = (
                f"{request.label}, cells {xl_range(top, column, bottom, right)} merge one number over several rows"
            )
            help = 'add `with (merged: "repeat")` to give it to each row, or `with (merged: "once")` for only the first'
            raise request.fault("ambiguous-value", message, help)
        if not is_number or option == "repeat":
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]


def _number(number: float, keeps_noise: bool = False) -> str:
    """Excel shows 15 digits of a fraction, and those after them are noise from binary arithmetic."""
    if number.is_integer() and abs(number) <= 2**53:
        return str(int(number))
    text = repr(number) if keeps_noise else format(number, ".15g")
    return format(Decimal(text), "f") if "e-0" in text else text


def _text(cell: object) -> str | None:
    if cell is None or type(cell) is str:
        return cell
    match cell:
        case bool():
            return str(cell).lower()
        case float():
            return _number(cell)
        case CellError():
            return cell.value
        case timedelta():
            hours, rest = divmod(abs(cell), timedelta(hours=1))
            return f"{'-' if cell.days < 0 else ''}{hours:02}{str(rest)[1:]}"
    return str(cell)
