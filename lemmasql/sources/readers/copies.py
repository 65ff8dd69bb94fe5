"""A clean copy of rows that DuckDB cannot read from their own file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lemmasql.sources.readers.files import LONGEST_ROW, File
from lemmasql.sources.readers.grids import text_columns
from lemmasql.sources.scan import Request

USUAL_ROW = 1 << 21


def quoted_line(cells: Iterable[str | None]) -> str:
    return ",".join(["" if cell is None else '"' + cell.replace('"', '""') + '"' for cell in cells])


def clean_copy(
    request: Request, lines: Iterable[str], names: Sequence[str], dialect: str = "delim=',', quote='\"', escape='\"'"
) -> str:
    """Write the lines, and return the SQL that reads them."""
    path, longest = request.workspace.new_file(), USUAL_ROW
    with path.open("wb") as copy:
        for line in lines:
            longest = max(longest, copy.write(line.encode() + b"\n") + 1)
    if longest > LONGEST_ROW:
        raise request.fault("long-row", f"{request.label} has a row of more than {LONGEST_ROW >> 20} MB")
    return (
        f"read_csv({File(path, b'').arguments}, header=false, {dialect}, new_line='\\n', allow_quoted_nulls=false, "
        f"max_line_size={longest}, {text_columns(names)})"
    )
