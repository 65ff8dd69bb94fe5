"""What an editor shows of a symbol."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from lemmasql.analysis.comments import comment_above
from lemmasql.analysis.functions import AGGREGATE_ARITIES, FUNCTION_NAMES, OVERLOADS
from lemmasql.editing.examination import Examination
from lemmasql.editing.symbols import Kind, Symbol
from lemmasql.editing.words import Word
from lemmasql.errors import Span
from lemmasql.syntax import types
from lemmasql.syntax.constants import quote
from lemmasql.syntax.intervals import without_time
from lemmasql.syntax.names import written
from lemmasql.syntax.passwords import hide_passwords
from lemmasql.syntax.souffle.schema import PRIMITIVES, WIDE_PRIMITIVES
from lemmasql.syntax.tree import Column
from lemmasql.syntax.walk import occurrences

LONGEST_SIGNATURE = 2000
DEEPEST_OUTLINE = 20  # the libraries at both ends of the protocol recurse through it
OPERATORS = {"and", "or", "not", "in", "div", "mod", "negate", "is_null"}  # functions that nobody writes as calls
SOUFFLE_FUNCTIONS = {
    "as": "(value, Type)",
    "autoinc": "(): number",
    "cat": "(symbol, ...): symbol",
    "contains": "(part: symbol, whole: symbol)",
    "match": "(pattern: symbol, symbol)",
    "max": "(value, value, ...)",
    "min": "(value, value, ...)",
    "ord": "(value): number",
    "range": "(start, end, step)",
    "strlen": "(symbol): number",
    "substr": "(symbol, start: number, length: number): symbol",
    "to_float": "(value): float",
    "to_number": "(value): number",
    "to_string": "(value): symbol",
    "to_unsigned": "(value): unsigned",
}
SOUFFLE_TYPES = {type: name for primitives in (PRIMITIVES, WIDE_PRIMITIVES) for name, type in primitives.items()}
UNREAD = "Its columns are those of its source, which has not been read."


class Summary(NamedTuple):
    """`signature` is in the program's dialect. It has the `parameters`, which are a relation's columns."""

    kind: Kind
    signature: str
    comment: str = ""
    parameters: tuple[str, ...] = ()


def spelt(column: str) -> str:
    """As our own dialect has to write it before a colon."""
    return column if re.fullmatch(r"(?!(?:not|null|true|false)\Z)[^\W\d]\w*", column) else quote(column)


def summarise(symbol: Symbol, examination: Examination) -> Summary:
    first = next(iter(symbol.definitions), None)
    if symbol.kind == "column" and symbol.owner:
        return Summary("column", _column(symbol, examination), f"A column of {symbol.owner.name}.")
    comment = _comment(first, examination) if first else ""
    if symbol.kind != "relation":
        return Summary(symbol.kind, _written(first) if first else symbol.name, comment)
    relation = examination.logic.relations.get(symbol.name) if examination.program.dialect == "lemmasql" else None
    if relation and relation.is_opaque:
        return Summary("relation", f"{symbol.name}(...)", f"{comment} {UNREAD}".strip())
    if examination.program.dialect == "souffle" and not symbol.columns:  # a macro has declared it
        names = (name for name, each in examination.symbols.relations.items() if each is symbol)
        relation = examination.logic.relations.get(next(names, ""))
    if relation:
        columns = tuple(_typed_column(own, examination) for own in without_time(relation.columns))
    else:
        columns = tuple(_column(column, examination) for column in symbol.columns.values())
    return Summary("relation", f"{symbol.name}({', '.join(columns)})", comment, columns)


def _typed(name: str, type: types.Type, examination: Examination) -> str:
    """A type is left out if no value has reached the column, or an error has kept it from being inferred."""
    shown = SOUFFLE_TYPES.get(type, type) if examination.program.dialect == "souffle" else type
    return name if type.kind in ("null", "unknown") else f"{name}: {shown}"


def _typed_column(column: Column, examination: Examination) -> str:
    name = column.name if examination.program.dialect == "souffle" else spelt(column.name)
    return _typed(name, column.type, examination)


def _column(column: Symbol, examination: Examination) -> str:
    relation = examination.logic.relations.get(column.owner.name if column.owner else "")
    for own in relation.columns if relation and examination.program.dialect == "lemmasql" else ():
        if own.name == column.name:
            return _typed_column(own, examination)
    for word in column.declarations[:1]:
        if word.precedes(":") and word.after and word.after.after and word.keyword in ("input", ".decl"):
            return f"{word.text}: {word.after.after.text}"
    return spelt(column.name)


def _written(word: Word) -> str:
    """The statement that defines a name. That of a component is only its header."""
    first, *_, last = word.first or word, *word.statement()
    return hide_passwords(first.span.to(last.span).text[:LONGEST_SIGNATURE].removesuffix("{").strip(), remember=False)


def _comment(word: Word, examination: Examination) -> str:
    comment = comment_above((word.first or word).span, examination.program.dialect)
    return hide_passwords(f"%{comment}", remember=False)[1:]


def summarise_variable(word: Word, examination: Examination) -> Summary:
    rules = (rule for relation in examination.logic.relations.values() for rule in relation.rules)
    own = tuple(rule for rule in rules if _is_within(word.span, rule.origin.span))
    typed = (var.type for var in occurrences(own) if written(var.name) == word.text and var.span.start == word.start)
    return Summary("variable", _typed(word.text, next(typed, types.UNKNOWN), examination))


def _is_within(inner: Span, outer: Span) -> bool:
    return outer.start <= inner.start < outer.end and inner.document.name == outer.document.name


@cache
def built_in_functions(dialect: str) -> dict[str, Summary]:
    if dialect == "souffle":
        return {name: Summary("function", name + form) for name, form in SOUFFLE_FUNCTIONS.items()}
    names = sorted(name for name in {*FUNCTION_NAMES, *AGGREGATE_ARITIES} - OPERATORS if name.isidentifier())
    return {
        name: Summary("function", "\n".join(_forms(name)), "An aggregate." if name in AGGREGATE_ARITIES else "")
        for name in names
    }


def _forms(name: str) -> Iterator[str]:
    if name in AGGREGATE_ARITIES:
        yield from (f"{name}({', '.join('XY'[:arity])})" for arity in AGGREGATE_ARITIES[name])
    elif name not in OVERLOADS:  # its types depend on those of its arguments
        yield f"{name}(...)"
    for signature in OVERLOADS.get(name, ()):
        if types.BOUND not in signature.parameters or len(OVERLOADS[name]) == 1:
            yield f"{name}({', '.join(map(str, signature.parameters))}): {signature.result}"


class Section(NamedTuple):
    """An entry of a file's outline. `name` is where its name stands, within its whole `extent`."""

    kind: Kind
    title: str
    detail: str
    name: Span
    extent: Span
    parts: list[Section]


def outline(path: str, examination: Examination) -> list[Section]:
    """What a file declares, and the first rule of each relation that it does not. Components hold their members."""
    entries: list[tuple[Word, Symbol]] = []
    for symbol in examination.symbols:
        words = [word for word in (*symbol.declarations, *symbol.heads) if word.document.name == path]
        firsts = {word.component: word for word in reversed(words)}
        entries += [(word, symbol) for word in firsts.values()]
    top: list[Section] = []
    members: dict[Word | None, tuple[list[Section], int]] = {}  # where those of each component go, and how deep that is
    for word, symbol in sorted(entries, key=lambda entry: entry[0].start):
        summary = summarise(symbol, examination)
        *_, last = word, *word.statement()
        extent = (word.first or word).span.to((word.closer or last).span)
        detail = ", ".join(summary.parameters)
        siblings, depth = members.get(word.component, (top, 0))
        siblings.append(section := Section(symbol.kind, symbol.name, detail, word.span, extent, []))
        members[word] = (section.parts, depth + 1) if depth < DEEPEST_OUTLINE else (siblings, depth)
        if word in symbol.declarations and symbol.kind == "relation":
            columns = word.arguments()
            section.parts.extend(Section("column", each.name, "", each.span, each.span, []) for each in columns)
    return top
