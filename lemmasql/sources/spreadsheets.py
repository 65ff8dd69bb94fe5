"""Sheets of Excel workbooks."""

from __future__ import annotations

import re
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from lemmasql.errors import did_you_mean
from lemmasql.sources import grids
from lemmasql.sources.copies import clean_copy, quoted_line
from lemmasql.sources.files import File
from lemmasql.sources.grids import Record
from lemmasql.sources.names import name_key
from lemmasql.sources.options import FOR_GRIDS, check_options
from lemmasql.sources.scan import SAMPLED_ROWS, Request, Scan, listed, shown

Rows = list[list[Any]]
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")  # or a fraction, when it is typed as text


def scan_spreadsheet(request: Request, file: File) -> Scan:
    check_options(request, FOR_GRIDS | {"sheet"})
    try:
        with file.binary() as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheet, rows = _choose_sheet(request, book)
    except CalamineError as error:
        raise request.unreadable(error, "save it again as an .xlsx workbook with no password") from None
    request = request._replace(label=f"{request.label}, sheet {shown(sheet)}")
    rows = _without_footer(request, rows)
    head = _head(request, rows)
    layout = grids.find_layout(request, head)
    names = grids.numbered_names(len(layout.headings))
    floats = {name_key(column.name) for column in request.columns or () if column.type.kind == "float"}
    digits = [0 if name_key(heading) in floats else 15 for heading in layout.headings]
    point = request.options.get("decimal", ".")
    cells = [[_text(*pair, point) for pair in zip(row, digits, strict=False)] for row in rows]
    relation = clean_copy(request, map(quoted_line, cells[layout.start :]), names)
    sample = [Record(0, [cell or "" for cell in row]) for row in cells[: len(head)]]
    fields = grids.grid_fields(request, layout, names, sample)
    scan = Scan(request.label, relation, fields, lambda row: f"row {layout.start + row}", span=request.span)
    scan.positional, scan.has_blank_rows = not layout.has_header, True
    scan.prefers_point = not any(isinstance(c, str) and THOUSANDS.fullmatch(c) for row in rows for c in row)
    return scan


def _choose_sheet(request: Request, book: CalamineWorkbook) -> tuple[str, Rows]:
    """The one that is named, or else the only one that could be meant."""

    def read(name: str) -> Rows:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        return sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)

    if (named := request.options.get("sheet")) is not None:
        if named not in book.sheet_names:
            help = did_you_mean(named, book.sheet_names, f"its sheets are {listed(book.sheet_names)}")
            raise request.fault("missing-sheet", f"{request.label} has no sheet {shown(named)}", help)
        return named, read(named)
    sheets = {
        sheet.name: rows
        for sheet in book.sheets_metadata
        if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        and (rows := read(sheet.name))
    }
    fit = {name: grids.best_header(request, _head(request, rows))[0] for name, rows in sheets.items()}
    best = [name for name in sheets if fit[name] == max(fit.values())]
    if len(best) > 1:
        message = f"{request.label} has several sheets that could be meant: {listed(best)}"
        longest = max(best, key=lambda name: len(sheets[name]))
        raise request.fault("ambiguous-sheet", message, f'name one: `with (sheet: "{longest}")`')
    if not best:
        raise request.fault("empty-file", f"{request.label} is empty")
    return best[0], sheets[best[0]]


def _record(number: int, row: list[Any]) -> Record:
    return Record(number, [_text(cell) or "" for cell in row])


def _head(request: Request, rows: Rows) -> list[Record]:
    wanted = int(request.options.get("skip", 0)) + grids.HEADER_WITHIN + SAMPLED_ROWS
    return [_record(number, row) for number, row in enumerate(rows[:wanted], 1)]


def _without_footer(request: Request, rows: Rows) -> Rows:
    filled = [index for index, row in enumerate(rows) if any(cell not in (None, "") for cell in row)]
    if len(filled) > 2:
        grids.check_footer(request, _record(0, rows[filled[-1]]))
    footer = int(request.options.get("footer", 0))
    return rows[: min(filled[-footer:], default=0)] if footer else rows


def _text(cell: object, digits: int = 15, point: str = ".") -> str | None:
    """Excel shows 15 digits of a number, and those after them are noise from binary arithmetic."""
    match cell:
        case None:
            return None
        case bool():
            return str(cell).lower()
        case float():
            return (format(cell, f".{digits}g") if digits else repr(cell)).replace(".", point)
        case CellError():
            return cell.value
    return str(cell)
