"""Rows as HTML, and columns as declarations."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from html import escape

from lemmasql.errors import counted
from lemmasql.syntax import types
from lemmasql.syntax.show import show_value
from lemmasql.syntax.tree import Column, Row, Value

MOST_SHOWN = 50
# Without these classes, a notebook sets the text between two dollar signs as mathematics.
PLAIN_TEXT = "tex2jax_ignore mathjax_ignore"


def declared(column: Column) -> str:
    """A decimal is left to take its digits from the data, since tomorrow's may have more."""
    type = types.TEXT.or_null() if column.type == types.NULL else column.type
    return f"{column.name}: {type._replace(precision=0)}"


def html_table(columns: Sequence[str], rows: Sequence[Row], total: int) -> str:
    """`rows` are the first of `total`."""
    if not columns:
        return f"<code>{'true' if total else 'false'}</code>"
    header = "".join(f"<th>{escape(name)}</th>" for name in columns)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    size = f"the first {len(rows)} of " * (len(rows) < total) + counted(total, "row")
    return f'<table class="{PLAIN_TEXT}"><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table><p>{size}</p>'


def _cell(value: Value) -> str:
    side = "right" if type(value) in (int, float, Decimal) else "left"
    content = "<i>null</i>" if value is None else escape(value if isinstance(value, str) else show_value(value))
    return f'<td style="text-align: {side}; white-space: pre-wrap">{content}</td>'
