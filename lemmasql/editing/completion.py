"""What could be typed at the cursor. The statement there is unfinished, so only its words can say."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from lemmasql.editing.descriptions import Summary, built_in_functions, spelt, summarise
from lemmasql.editing.examination import Examination
from lemmasql.editing.symbols import LISTS_RELATIONS, NAMES_TYPES, Kind
from lemmasql.editing.words import Word, Words
from lemmasql.errors import Document, Span
from lemmasql.syntax.definitions import BUILT_IN
from lemmasql.syntax.souffle.schema import PRIMITIVES

# These match, backwards from the cursor, the part of a name that has been typed.
TYPED = {"lemmasql": re.compile(r"\w*\$?"), "souffle": re.compile(r"(?:[\w?]|\.(?=[\w?]))*@?")}
LONGEST_NAME = 500


class Completion(NamedTuple):
    """`text` takes the place of the `typed` part of a name. The likeliest completions come first."""

    label: str
    text: str
    typed: Span
    summary: Summary


class Call(NamedTuple):
    """The relation or function in whose arguments the cursor is, and the position of that argument."""

    summary: Summary
    position: int


def _cursor(document: Document, start: int, end: int, dialect: str) -> Word | None:
    """The word that a name would be, if one stood in place of this part of the text."""
    words = Words(Document(document.name, f"{document.text[:start]}x {document.text[end:]}"), dialect)
    return None if words.is_prose(start + 1) else words.at(start)


def completions(document: Document, offset: int, examination: Examination) -> list[Completion]:
    dialect = examination.program.dialect
    found = TYPED[dialect].match(document.text[max(0, offset - LONGEST_NAME) : offset][::-1])
    typed = Span(document, offset - (found.end() if found else 0), offset)
    if typed.text[:1].isdigit() or not (cursor := _cursor(document, typed.start, offset, dialect)):
        return []
    offered = dict(_offers(cursor, typed.text, examination))
    return [Completion(text.removesuffix(": "), text, typed, summary) for text, summary in offered.items()]


def _offers(cursor: Word, typed: str, examination: Examination) -> Iterator[tuple[str, Summary]]:
    symbols, dialect = examination.symbols, examination.program.dialect

    def defined(kind: Kind, prefix: str = "") -> Iterator[tuple[str, Summary]]:
        return ((prefix + symbol.name, summarise(symbol, examination)) for symbol in symbols if symbol.kind == kind)

    def relations() -> Iterator[tuple[str, Summary]]:
        yield from ((name, summarise(symbol, examination)) for name, symbol in symbols.relations.items())
        yield from defined("relation") if cursor.component or cursor.document.name != str(examination.main) else ()

    if typed.startswith("$"):
        yield "$today", Summary("parameter", "param today: date.")
        yield from defined("parameter", "$")
    elif typed.startswith("@"):
        yield from defined("function", "@")
    elif cursor.keyword in (".comp", ".init"):
        yield from defined("component") if cursor.follows("=", ":", ",", "<") else ()
    elif cursor.keyword in NAMES_TYPES and cursor.follows(":", "<:", "|", *(["="] if "type" in cursor.keyword else [])):
        yield from defined("type")
        yield from (
            (name, Summary("type", name)) for name in (PRIMITIVES if dialect == "souffle" else (*BUILT_IN, "list"))
        )
    elif cursor.keyword in LISTS_RELATIONS - {".decl"}:
        yield from () if cursor.bracket else relations()
    elif cursor.keyword not in NAMES_TYPES - {"function"}:
        is_argument = _called(cursor, examination) is not None
        yield from _named_columns(cursor, examination) if dialect == "lemmasql" else ()
        yield from () if is_argument or cursor.keyword == "function" else relations()
        if cursor.first is not cursor:
            others = (word for word in cursor.statement() if word is not cursor and symbols.is_variable(word))
            yield from ((word.text, Summary("variable", word.text)) for word in others)
            own = dict(defined("function", "@" if dialect == "souffle" else ""))
            functions = own | {name: each for name, each in built_in_functions(dialect).items() if name not in own}
            yield from (offer for offer in functions.items() if is_argument or offer[0] not in symbols.relations)


def _named_columns(cursor: Word, examination: Examination) -> Iterator[tuple[str, Summary]]:
    if not (cursor.callee and cursor.follows("(", ",")):
        return
    named = [word for word in cursor.callee.arguments() if word.precedes(":") and word is not cursor]
    unnamed = cursor.position - sum(word.start < cursor.start for word in named)  # these fill the first columns
    for relation in examination.symbols.meanings(cursor.callee):
        for column in list(relation.columns.values())[unnamed:]:
            if all(word.name != column.name for word in named):
                yield spelt(column.name) + ("" if cursor.precedes(":") else ": "), summarise(column, examination)


def _called(cursor: Word, examination: Examination) -> Summary | None:
    if not cursor.callee:
        return None
    for symbol in examination.symbols.meanings(cursor.callee):
        return summarise(symbol, examination)
    return built_in_functions(examination.program.dialect).get(cursor.callee.text)


def call_around(document: Document, offset: int, examination: Examination) -> Call | None:
    cursor, summary = _cursor(document, offset, offset, examination.program.dialect), None
    while cursor and not (summary := _called(cursor, examination)):
        cursor = cursor.bracket
    if not (cursor and summary):
        return None
    position, start = cursor.position, cursor
    while start.before and not (start.follows("(", ",") and start.bracket is cursor.bracket):
        start = start.before
    names = [parameter.partition(": ")[0] for parameter in summary.parameters]
    return Call(summary, names.index(start.text) if start.precedes(":") and start.text in names else position)
