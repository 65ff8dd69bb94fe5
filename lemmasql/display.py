"""Values, rows and columns as people read and type them. The command line and the servers share these."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from html import escape

from lemmasql.analysis.functions import AGGREGATE_ARITIES, FUNCTION_NAMES
from lemmasql.engine.database import memory_bytes as memory_bytes
from lemmasql.errors import counted
from lemmasql.syntax import types
from lemmasql.syntax.intervals import instant as instant
from lemmasql.syntax.intervals import now, today_at
from lemmasql.syntax.passwords import hide_passwords as hide_passwords
from lemmasql.syntax.show import printable as printable
from lemmasql.syntax.show import show_value as show_value
from lemmasql.syntax.tree import Column
from lemmasql.syntax.tree import Row as Row
from lemmasql.syntax.tree import Value as Value

MOST_SHOWN = 50
TEXT_OR_SPACE = re.compile(r'("(?:[^"\\]++|\\.)*+")|(?:\s|%[^\n]*\n|#[^\n]*\n|//[^\n]*\n)+')
# Without these classes, a notebook sets the text between two dollar signs as mathematics.
PLAIN_TEXT = "tex2jax_ignore mathjax_ignore"


def read_time(given: str) -> datetime:
    """`now`, a clock time today in the local zone, or a date or time, which is in UTC unless it has an offset.

    Raises `ValueError` for any other text.
    """
    if re.fullmatch(r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?", given):
        return today_at(given)
    return now() if given == "now" else instant(datetime.fromisoformat(given))


def function_names() -> list[str]:
    return sorted(filter(str.isidentifier, {*FUNCTION_NAMES, *AGGREGATE_ARITIES}))


def one_line(source: str) -> str:
    """The source without its comments and line breaks."""
    return TEXT_OR_SPACE.sub(lambda found: found[1] or " ", source).strip() if "\n" in source else source


def declared(column: Column) -> str:
    """A decimal is left to take its digits from the data, since tomorrow's may have more."""
    type = types.TEXT.or_null() if column.type == types.NULL else column.type
    if column.locator:
        return f"{column.name}: {column.locator}{'?' if type.nullable else ''}"
    return f"{column.name}: {types.with_digits(type)}"


def html_table(columns: Sequence[str], rows: Sequence[Row], total: int) -> str:
    """`rows` are the first of `total`."""
    if not columns:
        return f"<code>{'true' if total else 'false'}</code>"
    header = "".join(f"<th>{escape(name)}</th>" for name in columns)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    size = (f"the first {len(rows)} of " if len(rows) < total else "") + counted(total, "row")
    return f'<table class="{PLAIN_TEXT}"><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table><p>{size}</p>'


def _cell(value: Value) -> str:
    side = "right" if type(value) in (int, float, Decimal) else "left"
    content = "<i>null</i>" if value is None else escape(value if isinstance(value, str) else show_value(value))
    return f'<td style="text-align: {side}; white-space: pre-wrap">{content}</td>'
