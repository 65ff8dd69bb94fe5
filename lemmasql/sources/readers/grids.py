"""Find the table among the rows of a delimited file or a sheet."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lemmasql.sources.conversion.lookalikes import NUMBER, is_date
from lemmasql.sources.conversion.spellings import MISSING
from lemmasql.sources.names import keys_of, name_key
from lemmasql.sources.scan import SAMPLED_ROWS, Field, Request, shown
from lemmasql.sql import text as sql
from lemmasql.syntax.types import UNKNOWN

HEADER_WITHIN = 50
MOST_COLUMNS = 5000
LOOKS_LIKE_DATA = r"(?!(19|20)\d\d$)[-+]?\d[-\d.,/: ]*"
MOST_SUBHEADERS = 3


class Record(NamedTuple):
    line: int
    cells: list[str]
    text: str = ""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones at the end."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width


class Layout(NamedTuple):
    """`start` and `header` are the positions of the first row and of the header. With no header, headings are empty."""

    start: int
    headings: list[str]
    header: int | None = None

    @property
    def has_header(self) -> bool:
        return self.header is not None


def head_size(request: Request) -> int:
    """How many records it takes to find the header and sample the rows."""
    return int(request.options.get("skip", 0)) + HEADER_WITHIN + SAMPLED_ROWS


def best_header(request: Request, records: Sequence[Record]) -> tuple[int, int]:
    """Finds the first record that names the most declared columns. Returns how many it names, and its position."""
    wanted = keys_of(request.columns)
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
        return Layout(skip, ["" for _ in range(width)])
    if first is None:
        help = "even with no rows, it needs a header that names its columns"
        raise request.fault("empty-file", f"{request.label} is empty", help)
    if "skip" not in request.options:
        named, index = best_header(request, records[first:])
        index = index if named or request.columns else _first_wide_row(records[first:])
        if named or not request.columns:
            _check_titles(request, records, first + index)
        first += index
    start = first + 1 + int(request.options.get("subheaders", 0))
    header, rows = records[first], records[start:]
    if not request.options.keys() & {"header", "subheaders"}:
        _check_single_header(request, header, rows)
    width = max(record.width for record in (header, *rows) if record.width <= len(header.cells))
    if width > MOST_COLUMNS:
        message = f"{request.label} has {width:,} columns, and the limit is {MOST_COLUMNS:,}"
        raise request.fault("limit", message, "delete any stray cells beside the table, or split it")
    return Layout(start, [cell.strip() for cell in header.cells[:width]], first)


def _first_wide_row(records: Sequence[Record]) -> int:
    """With no names to look for, the header comes after any lone cells, and any narrow rows above an empty row."""
    widths = Counter(record.width for record in records if len(record.filled) > 1)
    usual = widths.most_common(1)[0][0] if widths else 1
    top = records[:HEADER_WITHIN]
    wide = next((index for index, record in enumerate(top) if record.width >= usual), 0)
    gap = max((index + 1 for index in range(wide) if not top[index].filled), default=0)
    return next((index for index in range(gap, wide) if top[index].width > 1), wide)


def _kind(request: Request, cell: str) -> str:
    if (cell := cell.strip()) in ("", request.options.get("null")) or re.fullmatch(MISSING, cell):
        return ""
    return "date" if is_date(cell) else "number" if re.fullmatch(NUMBER, cell) else "word"


def _columns(request: Request, rows: Sequence[Record], width: int) -> list[list[str]]:
    """The kinds of the first cells of each column."""
    table = [row.cells for row in rows[:HEADER_WITHIN] if row.filled]
    return [[_kind(request, "".join(cells[index : index + 1])) for cells in table] for index in range(width)]


def _check_titles(request: Request, records: Sequence[Record], skipped: int) -> None:
    """The rows above the header are left out only if none of them could be a row of the table, or its true header."""
    titles, header, rows = records[:skipped], records[skipped], records[skipped + 1 :]
    filled = [title for title in titles if title.filled and not re.fullmatch("sep=.", title.text)]
    is_guessed = request.columns is None and (filled or "header" not in request.options)
    if is_guessed and (value := next((c for c in header.filled if re.fullmatch(LOOKS_LIKE_DATA, c.strip())), None)):
        message = f"{request.label}, line {header.line} should name the columns, but holds {shown(value)}"
        help = "add `with (header: false)` if there is no header, or `with (skip: N)` for the N rows above it"
        raise request.fault("no-header", message, help)
    if not filled:
        return
    is_set_off, columns = not titles[-1].filled, [set(kinds) for kinds in _columns(request, rows, header.width)]
    declared = {name_key(column.name): column.type for column in request.columns or ()}
    types = [declared.get(name_key(heading), UNKNOWN) for heading in header.cells]

    def could_be_row(title: Record) -> bool:
        if title.filled[0].endswith(":"):  # as in `Account:,12345`
            return False
        if len(title.filled) == 1 and (is_set_off or len(title.cells) < header.width):
            return False
        if len(title.filled) == header.width and not (is_set_off and rows):
            return True
        for cell, seen, type in zip(title.cells, columns, types, strict=False):
            kind, holds_anything = _kind(request, cell), seen <= {"word", ""} or type.kind == "text"
            may_be_empty = "" in seen or type.nullable or 2 * len(title.filled) > header.width
            if not (kind in seen or (holds_anything and not is_set_off) if kind else may_be_empty):
                return False
        return True

    # A header that no declaration confirms must stand over figures, after an empty row, or under a single phrase.
    is_over_figures = any(seen - {""} and "word" not in seen for seen in columns)
    is_prose = ", " in header.text  # as in `Cobalt, Inc`, which needs both signs
    is_under_phrase = len(filled) == 1 and " " in filled[0].filled[0].strip() and not is_prose
    is_evident = request.columns or is_under_phrase or is_over_figures + is_set_off > is_prose
    if doubtful := [title.line for title in filled if not is_evident or could_be_row(title)]:
        message = f"line {header.line} looks like the header, but line {doubtful[0]} may be part of the table"
        help = f"add `with (skip: {skipped})` if all above it is a title; if not, quote fields that hold the delimiter"
        raise request.fault("ambiguous-header", f"{request.label}, {message}", help + ", or add `with (header: false)`")


def _check_single_header(request: Request, header: Record, rows: Sequence[Record]) -> None:
    """Further rows of headings or units would be read as data, and turn the numbers under them into text."""
    table, columns = [row for row in rows if row.filled], _columns(request, rows, header.width)
    has_gaps = len(header.filled) < len(header.cells) - 1
    for count in range(MOST_SUBHEADERS, 0, -1):
        below = [(kinds[:count], list(filter(None, kinds[count:]))) for kinds in columns]
        tops = [top for top, rest in below if rest and "word" not in rest]
        headed = [(top, len(rest)) for top, rest in below if top[-1:] == ["word"] and rest and "word" not in rest]
        is_clear = (len(headed) > 1 and sum(size for _, size in headed) > 2) or (
            not request.columns and any(size > 1 and (has_gaps or top.count("word") > 1) for top, size in headed)
        )
        if is_clear and all(set(top) <= {"word", ""} for top in tops):
            message = f"{request.label}, line {table[0].line} looks like a second header row, with words over numbers"
            option = f"subheaders: {rows.index(table[count - 1]) + 1}"
            help = f"add `with ({option})` to leave such rows out, or `with (header: true)` to keep them"
            raise request.fault("two-headers", message, help)


def grid_fields(request: Request, layout: Layout, names: Sequence[str], records: Sequence[Record]) -> list[Field]:
    width = len(layout.headings)
    rows = [r.cells for r in records[layout.start :][:SAMPLED_ROWS] if r.width <= width <= len(r.cells)]
    samples = [list(dict.fromkeys(row[index] for row in rows if row[index])) for index in range(width)]
    return [
        Field(heading, sql.name(name), samples=texts, conventions=dict(request.options))
        for heading, name, texts in zip(layout.headings, names, samples, strict=True)
    ]
