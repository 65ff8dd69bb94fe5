"""Splits text into tokens as a C preprocessor does. pcpp's own lexer takes `0b1` for two, and joins lines too late."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

from lemmasql.errors import Document, Span
from lemmasql.syntax.souffle.source import Verbatim

# The groups have the names that pcpp gives to kinds of token. A number runs on through letters and full stops.
# An escaped quote starts no text, or each one in a text that has no end would search the rest of the line again.
TOKEN = re.compile(
    r"""(?P<CPP_WS>[ \t\f\v\r]+|\n) | \\(?P<CPP_LINECONT>[ \t]+)\n
    | (?P<CPP_COMMENT1>/\*[\s\S]*?\*/) | (?P<ENDLESS_COMMENT>/\*[\s\S]*) | (?P<CPP_COMMENT2>//.*)
    | (?P<CPP_STRING>L?(?<!\\)"(?:[^"\\\n]++|\\.)*+") | (?P<CPP_CHAR>L?(?<!\\)'(?:[^'\\\n]++|\\.)*+')
    | (?P<CPP_ID>[A-Za-z_]\w*) | (?P<CPP_INTEGER>\.?\d(?:[eE][+-]|[\w.])*)
    | (?P<CPP_DPOUND>\#\#) | (?P<CPP_COLON>:) | (?P<CPP_QUESTION>\?)
    | (?P<CPP_OTHER><<|>>|[<>=!]=|&&|\|\||\+\+|--|.)""",
    re.ASCII | re.VERBOSE,
)
# A whole line that is no directive, and whose texts and comments end as Soufflé's own lexer would end them.
ORDINARY_LINE = re.compile(r"""(?:[^\n"'/\\#]++|"(?:[^"\\\n]|\\.)*+"|//[^\n\\]*+|/\*(?>[\s\S]*?\*/)|/(?!\*))*+\n""")
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
BUILT_IN_MACROS = frozenset({"__LINE__", "__COUNTER__"})
BLANK = ("CPP_WS", "CPP_LINECONT", "CPP_COMMENT1", "CPP_COMMENT2")


@dataclass(slots=True)
class Token:
    """Its `source` is its span, which pcpp changes to where a macro is used. `before` and `after` pad it."""

    type: str
    value: str
    lineno: int
    source: Span
    before: str = ""
    after: str = ""
    expanded_from: list[str] = field(init=False)  # pcpp sets this

    def __copy__(self) -> Token:
        token = Token(self.type, self.value, self.lineno, self.source, self.before, self.after)
        if hasattr(self, "expanded_from"):
            token.expanded_from = self.expanded_from
        return token


class Scanner:
    """Reads a document, in which each line that ends in a backslash is joined to the next, even within a name."""

    def __init__(self, document: Document) -> None:
        self.document, self.text = document, document.text.replace("\\\n", "")
        self.joins = [found.start() - 2 * count for count, found in enumerate(re.finditer(r"\\\n", document.text))]
        self.position, self.line, self.counted = 0, 1, 0

    def tokens(self, to_end: bool = False) -> Iterator[Token]:
        """Those up to the end of the line, or with `to_end` all that are left."""
        for found in TOKEN.finditer(self.text, self.position):
            kind: str = found.lastgroup or ""
            yield self._token(kind, found[kind], found.end(), Span)
            if found[0] == "\n" and not to_end:
                return

    def verbatim(self, macros: Set[str]) -> Token | None:
        """One token for all the next lines that the preprocessor would leave alone, as it does most of a program."""
        upcoming = bisect_right(self.joins, self.position)
        end, limit = self.position, self.joins[upcoming] if upcoming < len(self.joins) else len(self.text)
        while line := ORDINARY_LINE.match(self.text, end, limit):
            names = NAME.findall(line[0])
            if not (macros.isdisjoint(names) and BUILT_IN_MACROS.isdisjoint(names)):
                break
            end = line.end()
        return self._token("VERBATIM", self.text[self.position : end], end, Verbatim) if end > self.position else None

    def _token(self, kind: str, value: str, end: int, make_span: type[Span]) -> Token:
        start, self.position = self.position, end
        if self.joins:
            start, end = start + 2 * bisect_right(self.joins, start), end + 2 * bisect_right(self.joins, end - 1)
        self.line, self.counted = self.line + self.document.text.count("\n", self.counted, start), start
        return Token(kind, value, self.line, make_span(self.document, start, end))


def left_open(tokens: list[Token], depth: int = 0) -> int:
    """How many parentheses are open after the tokens, if `depth` were before. A stray `)` is ignored."""
    for token in tokens:
        if token.value == "(":
            depth += 1
        elif token.value == ")" and depth:
            depth -= 1
    return depth


class Lexer:
    """A `Scanner`, in the form that pcpp calls."""

    def input(self, text: str) -> None:
        self.tokens = Scanner(Document("<macro>", text)).tokens(to_end=True)

    def token(self) -> Token | None:
        return next(self.tokens, None)

    def clone(self) -> Lexer:
        return Lexer()
