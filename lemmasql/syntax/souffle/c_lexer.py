"""Splits text into tokens as a C preprocessor does. pcpp's own lexer takes `0b1` for two, and joins lines too late."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from types import SimpleNamespace

from lemmasql.errors import Document, Span

# The groups have the names that pcpp gives to kinds of token. A number runs on through letters and full stops.
TOKEN = re.compile(
    r"""(?P<CPP_WS>[ \t\f\v\r]+|\n) | \\(?P<CPP_LINECONT>[ \t]+)\n
    | (?P<CPP_COMMENT1>/\*[\s\S]*?\*/) | (?P<ENDLESS_COMMENT>/\*[\s\S]*) | (?P<CPP_COMMENT2>//.*)
    | (?P<CPP_STRING>L?"(?:[^"\\\n]|\\.)*") | (?P<CPP_CHAR>L?'(?:[^'\\\n]|\\.)*')
    | (?P<CPP_ID>[A-Za-z_]\w*) | (?P<CPP_INTEGER>\.?\d(?:[eE][+-]|[\w.])*)
    | (?P<CPP_DPOUND>\#\#) | (?P<CPP_COLON>:) | (?P<CPP_QUESTION>\?)
    | (?P<CPP_OTHER><<|>>|[<>=!]=|&&|\|\||\+\+|--|.)""",
    re.ASCII | re.VERBOSE,
)


def tokenize(document: Document) -> Iterator[SimpleNamespace]:
    """First joins each line that ends in a backslash to the next, even within a comment or a name.

    A token's `source` is its span, which pcpp changes to where a macro is used. `before` and `after` pad it.
    """
    joins = [found.start() - 2 * count for count, found in enumerate(re.finditer(r"\\\n", document.text))]
    line, counted = 1, 0
    for found in TOKEN.finditer(document.text.replace("\\\n", "")):
        start, last = (position + 2 * bisect_right(joins, position) for position in (found.start(), found.end() - 1))
        line, counted = line + document.text.count("\n", counted, start), start
        kind, span = str(found.lastgroup), Span(document, start, last + 1)
        yield SimpleNamespace(type=kind, value=found[kind], lineno=line, source=span, before="", after="")


class Lexer:
    """`tokenize`, in the form that pcpp calls."""

    def input(self, text: str) -> None:
        self.tokens = tokenize(Document("<macro>", text))

    def token(self) -> SimpleNamespace | None:
        return next(self.tokens, None)

    def clone(self) -> Lexer:
        return Lexer()
