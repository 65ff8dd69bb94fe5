"""Find the table among the rows of a delimited file or a sheet."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lemmasql.sources.conversion.spellings import MISSING
from lemmasql.sources.names import name_key
from lemmasql.sources.options import conventions
from lemmasql.sources.scan import SAMPLED_ROWS, Field, Request, shown
from lemmasql.sql import text as sql

HEADER_WITHIN = 50
MOST_COLUMNS = 5000
LOOKS_LIKE_DATA = r"(?!(19|20)\d\d$)[-+]?\d[-\d.,/: ]*"
LOOKS_LIKE_TOTAL = r"(?i)(grand )?totals?:?"


class Record(NamedTuple):
    line: int
    cells: list[str]
    text: str = ""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    @property
    def width(self) -> int:
        """Less the empty cells at its end."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width


class Layout(NamedTuple):
    """`start` records come before the rows. `headings` are empty where there is no header."""

    start: int
    headings: list[str]
    has_header: bool


def head_size(request: Request) -> int:
    """How many records it takes to find the header and sample the rows."""
    return int(request.options.get("skip", 0)) + HEADER_WITHIN + SAMPLED_ROWS


def best_header(request: Request, records: Sequence[Record]) -> tuple[int, int]:
    """The most declared columns that one of the first records names, and the first that names so many."""
    wanted = {name_key(column.name) for column in request.columns or ()}
    best = (0, 0)
    for index, record in enumerate(records[:HEADER_WITHIN] if wanted else ()):
        best = max(best, (len(wanted.intersection(map(name_key, record.filled))), -index))
        if best[0] == len(wanted):
            break
    return best[0], -best[1]


def find_layout(request: Request, records: Sequence[Record]) -> Layout:
    skip = int(request.options.get("skip", 0))
    first = next((index for index in range(skip, len(records)) if records[index].filled), None)
    if request.options.get("header") == "false":
        width = len(request.columns or ()) if first is None else len(records[first].cells)
        return Layout(skip, [""] * width, has_header=False)
    if first is None:
        help = "even with no rows, it needs a header that names its columns"
        raise request.fault("empty-file", f"{request.label} is empty", help)
    if "skip" not in request.options:
        named, index = best_header(request, records[first:])
        first += index if named or request.columns else _title_rows(request, records[first:])
    header, rows = records[first], records[first + 1 :]
    if request.columns is None and "header" not in request.options:
        _check_single_header(request, header, rows)
    width = max(record.width for record in (header, *rows) if record.width <= len(header.cells))
    if width > MOST_COLUMNS:
        message = f"{request.label} has {width:,} columns, and the limit is {MOST_COLUMNS:,}"
        raise request.fault("limit", message, "delete any stray cells beside the table, or split it")
    return Layout(first + 1, [cell.strip() for cell in header.cells[:width]], has_header=True)


def _title_rows(request: Request, records: Sequence[Record]) -> int:
    """With no names to look for, a title is a lone cell, or a narrow row that an empty row sets off."""
    widths = Counter(record.width for record in records if len(record.filled) > 1)
    usual = widths.most_common(1)[0][0] if widths else 1
    top = records[:HEADER_WITHIN]
    wide = next((index for index, record in enumerate(top) if record.width >= usual), 0)
    gap = max((index + 1 for index in range(wide) if not top[index].filled), default=0)
    index = next((index for index in range(gap, wide) if top[index].width > 1), wide)
    header = records[index]
    is_doubtful = index or "header" not in request.options
    if is_doubtful and (value := next((c for c in header.filled if re.fullmatch(LOOKS_LIKE_DATA, c)), None)):
        message = f"{request.label}, line {header.line} should name the columns, but holds {shown(value)}"
        help = "add `with (header: false)` if there is no header, or `with (skip: N)` for the N rows above it"
        raise request.fault("no-header", message, help)
    return index


def _check_single_header(request: Request, header: Record, rows: Sequence[Record]) -> None:
    """A second row of headings or units would turn every column that it stands over into text."""
    table = [row for row in rows[:HEADER_WITHIN] if row.filled]
    numeric = [
        first
        for first, *rest in zip(*(row.cells for row in table), strict=False)
        if len(rest) > 1 and all(re.fullmatch(LOOKS_LIKE_DATA, cell) for cell in rest)
    ]
    words = [cell for cell in numeric if cell.strip() and not re.fullmatch(MISSING, cell)]
    has_gaps = len(header.filled) < len(header.cells) - 1
    if words and (has_gaps or len(words) > 1) and not any(re.search(r"\d", cell) for cell in numeric):
        message = f"{request.label}, line {table[0].line} looks like a second header row: it has {shown(words[0])}"
        help = "remove it, add `with (skip: N)` to make it the header, or `with (header: true)` to keep it as a row"
        raise request.fault("two-headers", message, help)


def check_footer(request: Request, last: Record) -> None:
    if "footer" not in request.options and re.fullmatch(LOOKS_LIKE_TOTAL, "".join(last.filled[:1]).strip()):
        message = f"the last row of {request.label} starts with {shown(last.filled[0])}, and looks like a total"
        help = "add `with (footer: 1)` to leave it out, or `with (footer: 0)` to keep it"
        raise request.fault("total-row", message, help)


def grid_fields(request: Request, layout: Layout, names: Sequence[str], records: Sequence[Record]) -> list[Field]:
    width = len(layout.headings)
    rows = [r.cells for r in records[layout.start :][:SAMPLED_ROWS] if r.width <= width <= len(r.cells)]
    return [
        Field(
            heading,
            sql.name(name),
            witnesses=list(dict.fromkeys(row[index] for row in rows if row[index])),
            conventions=conventions(request.options),
        )
        for index, (heading, name) in enumerate(zip(layout.headings, names, strict=True))
    ]


def numbered_names(width: int) -> list[str]:
    return [f"column_{number}" for number in range(1, width + 1)]


def text_columns(names: Sequence[str]) -> str:
    """The options that keep read_csv from guessing."""
    return "auto_detect=false, columns={" + ", ".join(f"{sql.string(name)}: 'VARCHAR'" for name in names) + "}"
