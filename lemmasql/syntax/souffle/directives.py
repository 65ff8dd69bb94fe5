"""Lowers `.input`, `.output` and `.printsize`. In a file a record is text, such as `[1, [a, nil]]`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from lemmasql.errors import Span
from lemmasql.syntax.names import invent
from lemmasql.syntax.souffle.boxing import Boxing
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.relations import Relations
from lemmasql.syntax.souffle.schema import PRIMITIVES, Schema
from lemmasql.syntax.souffle.statements import Attribute, Directive
from lemmasql.syntax.souffle.traversal import functor
from lemmasql.syntax.souffle.value_text import NUMBERS, SHAPES_OPTION, Shapes
from lemmasql.syntax.tree import Atom, Column, Const, Declaration, Output, Source, Term, Var
from lemmasql.syntax.types import TEXT

# Soufflé reads these escapes in an option's value after those of every quoted text.
ESCAPES = {'"': '"', "t": "\t", "r": "\r", "n": "\n"}
FIELDS = {
    **NUMBERS,
    "symbol": r'"(?:[^"\\]|\\.)*"|(?:[^\s",\]][^,\]]*)?',
}


def add_input(directive: Directive, schema: Schema, relations: Relations) -> None:
    name, span, options = directive.name, directive.span, _options(directive, ("file",))
    attributes = schema.relation(name, span).attributes
    if schema.has_records(name):
        roots = list(map(schema.root, attributes))
        has_fields = any(map(schema.fields, roots))
        if has_fields and "," in options.get("delimiter", "") and options.get("rfc4180") != "true":
            raise unsupported("reading records between bare commas", span, "use another delimiter, or `rfc4180=true`")
        if any(map(schema.holds_boxes, roots)):
            options = {**options, SHAPES_OPTION: json.dumps(_shapes(roots, schema))}
        name = _add_text_relation(directive, "read", schema, relations)
        row = [value for attribute in attributes for value in _parsed(attribute, schema, span)]
        relations.derive(span, Atom(directive.name, tuple(row)), Atom(name, relations.row(name)))
    location = options.get("filename", options.get("name", directive.name) + ".facts")
    declaration = relations.declarations[name]
    sources = (*declaration.sources, Source("facts", location, options=options, span=span))
    relations.declarations[name] = declaration._replace(is_input=True, sources=sources)


def _shapes(roots: Sequence[str], schema: Schema) -> Shapes:
    """No pattern can check a recursive value, so the reader of the file does, and gives its canonical text."""
    types = {}
    for name in sorted(set(roots).union(*map(schema.contents, roots)) - PRIMITIVES.keys()):
        definition = schema.definitions[name]
        branches = {branch.name: branch.fields for branch in definition.branches} or {"": definition.fields}
        types[name] = {label: list(map(schema.root, fields)) for label, fields in branches.items()}
    return Shapes([root if schema.holds_boxes(root) else None for root in roots], types, schema.bits)


def add_output(directive: Directive, schema: Schema, relations: Relations) -> Output:
    name, span = directive.name, directive.span
    attributes = schema.relation(name, span).attributes
    if directive.action == "printsize":
        return Output(name, options={"IO": "printsize"}, span=span)
    options = _options(directive, ("file", "stdout"))
    if not schema.has_records(name):
        return Output(name, options=options, span=span)
    helper, row = _add_text_relation(directive, "written", schema, relations), relations.row(name)
    values = iter(row)
    writer = _Writer(schema, values, options.get("rfc4180") == "true", span)
    roots = map(schema.root, attributes)
    head = tuple(next(values) if root in PRIMITIVES else writer.text(root) for root in roots)
    relations.derive(span, Atom(helper, head), Atom(name, row))
    return Output(helper, options={"name": name, **options}, span=span)


def _options(directive: Directive, media: Sequence[str]) -> Mapping[str, str]:
    if (medium := directive.options.get("IO", "file")) not in media:
        raise unsupported(
            f"`IO={medium}` in `.{directive.action}`", directive.span, f"use `IO={'` or `IO='.join(media)}`"
        )
    if directive.options.get("delimiter") == "":
        raise invalid("option", "the delimiter is empty", directive.span, 'give one, such as `delimiter=","`')
    escape = re.compile(r'\\(["trn])')
    return {key: escape.sub(lambda found: ESCAPES[found[1]], value) for key, value in directive.options.items()}


def _add_text_relation(directive: Directive, role: str, schema: Schema, relations: Relations) -> str:
    attributes = schema.relations[directive.name].attributes
    columns = tuple(Column(each.name, schema.primitives.get(schema.root(each), TEXT)) for each in attributes)
    name = invent(directive.name, label=f"{role}{len(relations.declarations)}")
    relations.declarations[name] = Declaration(name, columns, False, distinct=True, span=directive.span)
    return name


class _Writer:
    """Builds the text of records from `values`, the columns still to be written."""

    def __init__(self, schema: Schema, values: Iterator[Term], quoted: bool, span: Span) -> None:
        self.schema, self.values, self.quoted, self.span = schema, values, quoted, span

    def text(self, root: str) -> Term:
        if self.quoted and "symbol" in (root, *self.schema.contents(root)):
            raise unsupported("writing a record of symbols with `rfc4180`", self.span, "output its fields as columns")
        if root in PRIMITIVES:
            return functor("write_field", next(self.values), span=self.span)
        if self.schema.is_boxed(root):
            return functor("unescape", next(self.values), span=self.span)
        present = [next(self.values)] if self.schema.has_nil else []
        fields = [self.text(self.schema.root(field)) for field in self.schema.definitions[root].fields]
        record = functor("write_record", *fields, span=self.span) if fields else Const("[]", TEXT, self.span)
        return functor("write_nil", *present, record, span=self.span) if present else record


def _parsed(attribute: Attribute, schema: Schema, span: Span) -> Iterator[Term]:
    """Yields a term for each column. Each matches the record's whole text, and captures only its own field."""
    root, text = schema.root(attribute), Var(attribute.name, span=span)
    if root in PRIMITIVES:
        yield text
        return
    if schema.holds_boxes(root):
        yield from Boxing(schema, span).columns(root, text)
        return
    readers = list(_readers(root, schema))
    for wanted, reader in enumerate(readers):
        groups = iter(["(" if index == wanted else "(?:" for index in range(len(readers))])
        pattern = rf"(?s)^\s*{_pattern(root, schema, groups)}\s*$"
        yield functor(schema.sized(f"read_{reader}"), text, Const(pattern, TEXT, span), span=span)


def _readers(root: str, schema: Schema) -> Iterator[str]:
    yield root if root in PRIMITIVES else "presence"
    for field in () if root in PRIMITIVES else schema.definitions[root].fields:
        yield from _readers(schema.root(field), schema)


def _pattern(root: str, schema: Schema, groups: Iterator[str]) -> str:
    group = next(groups)
    if root in PRIMITIVES:
        return f"{group}{FIELDS[root]})"
    fields = [_pattern(schema.root(field), schema, groups) for field in schema.definitions[root].fields]
    return rf"(?:nil|{group}\[)\s*" + r"\s*,\s*".join(fields) + r"\s*\])"
