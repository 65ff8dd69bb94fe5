"""Soufflé matches ECMAScript patterns, and DuckDB has RE2's. The expressions here tell where those agree."""

from __future__ import annotations

import re
import warnings

from lemmasql.errors import Span
from lemmasql.syntax.souffle.problems import unsupported
from lemmasql.syntax.tree import Call, Const, Term
from lemmasql.syntax.types import INT32, TEXT

# Back-references, look-ahead, escapes that the two read differently, `[]`, and a repeat of a repeat.
FOREIGN = (
    r"(?s)^(?:[^\\\[]|\\.|\[(?:[^\\\]]|\\.)*\])*?"
    r"(?:(?:\[(?:[^\\\]]|\\.)*)?\\[0-9aceg-mo-quyzAC-CE-RT-VX-Z]|\(\?[=!]|\[\^?\]|[*+?}][*+{]|\{[0-9,]*[0-9]{4})"
)
# Soufflé rejects a stray `{` and `(?i)`, which RE2 allows. Both reject unbalanced parentheses and stray repeats.
WELL_FORMED = r"(?s)(?:[^\\\[{(]|\\.|\[(?:\[:[a-z]+:\]|[^\\\]]|\\.)*\]|\{[0-9]+(?:,[0-9]*)?\}|\((?:\?:)?)*"
FLAGS = r"(?s)^(?:[^\\\[]|\\.|\[(?:[^\\\]]|\\.)*\])*?\(\?[^:]"


def lower_match(function: str, pattern: Term, text: Term, span: Span) -> Call:
    """As in Soufflé, neither `match` nor `!match` holds of a malformed pattern, and patterns see bytes."""
    if not isinstance(pattern, Const):
        return Call(f"souffle.{function}", (pattern, text), span=span)
    source = str(pattern.value).encode(errors="surrogateescape").decode("latin-1")
    if re.search(FOREIGN, source):
        remedy = "write it without back-references, look-ahead, repeated repeats or unusual escapes"
        raise unsupported("this pattern", pattern.span, remedy)
    if not _is_well_formed(source):
        return Call("!=", (Const(0, INT32), Const(0, INT32)), span=span)
    return Call(f"souffle.{function}_constant", (Const(source, TEXT, pattern.span), text), span=span)


def _is_well_formed(pattern: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(re.sub(r"\[:[a-z]+:\]", "a", pattern))
    except re.error:
        return False
    return bool(re.fullmatch(WELL_FORMED, pattern)) and not re.search(FLAGS, pattern)
