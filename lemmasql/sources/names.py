"""Match a source's headings to columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from unicodedata import normalize

from lemmasql.errors import DataError, Diagnostic, counted, did_you_mean
from lemmasql.sources.scan import Field, Scan, listed
from lemmasql.syntax.tree import Column

RESERVED = {"not", "true", "false", "null"}


def column_name(heading: str, position: int = 0) -> str:
    """A name that a rule can write.

    >>> [column_name(heading, 3) for heading in (" Unit Price (€)", "orderID", "2023", "")]
    ['unit_price', 'order_id', 'column_2023', 'column_4']
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", heading))
    name = "_".join(re.findall(r"[^\W_]+", spaced.lower())) or str(position + 1)
    return f"column_{name}" if name[0].isdigit() or name in RESERVED else name


@lru_cache(maxsize=1 << 14)
def name_key(heading: str) -> str:
    return column_name(heading).replace("_", "") if re.search(r"[^\W_]", heading) else heading.strip()


def fields_for(scan: Scan, columns: Sequence[Column]) -> list[Field]:
    if not scan.positional:
        return [_field_named(scan, column) for column in columns]
    if len(scan.fields) != len(columns):
        message = f"{scan.label} has {counted(len(scan.fields), 'column')}, not {len(columns)}"
        raise DataError(Diagnostic("missing-column", message, scan.span, "with no header, columns match by position"))
    return scan.fields


def _field_named(scan: Scan, column: Column) -> Field:
    alike = [field for field in scan.fields if name_key(field.name) == name_key(column.name)]
    found = alike if scan.sparse else [field for field in alike if field.name == column.name] or alike
    if len(found) == 1:
        return found[0]
    if found:
        message = f"{scan.label} has several columns that could be `{column.name}`: {listed([f.name for f in found])}"
        raise DataError(Diagnostic("ambiguous-column", message, scan.span, "rename all but one of them"))
    headings = [field.name for field in scan.fields if field.name]
    suggestion = did_you_mean(column.name, headings)
    if scan.sparse and not suggestion and (column.type.nullable or not headings):
        return Field(column.name, "NULL::VARCHAR")
    if scan.has_blank_rows and not suggestion:
        suggestion = "if it has no header, add `with (header: false)` to match columns by position"
    notes = (f"its columns are {listed(headings)}",) if headings else ()
    raise DataError(
        Diagnostic("missing-column", f"{scan.label} has no column `{column.name}`", scan.span, suggestion, notes)
    )
