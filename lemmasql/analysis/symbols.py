"""Where each relation, column and parameter is defined and used, for an editor.

The tree knows where an atom or a declaration starts. The names inside it are found by reading on from there.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.parameters import declared_parameters
from lemmasql.errors import NOWHERE, Document, Span
from lemmasql.syntax.constants import LONG_TEXT, unquote
from lemmasql.syntax.intervals import without_time
from lemmasql.syntax.names import is_hidden, written
from lemmasql.syntax.tree import Atom, Call, Column, Program
from lemmasql.syntax.types import UNKNOWN, Type
from lemmasql.syntax.walk import walk

COMMENTS = {"lemmasql": r"[%#][^\n]*", "souffle": r"//[^\n]*|/\*[\s\S]*?\*/"}
TOKEN = rf'({LONG_TEXT}|"(?:[^"\\\n]|\\.)*"|[\w?]+|\S)'
NAME = re.compile(r"(?:[\w?]+\.|\$)*([\w?]+)")  # without the `$` of a parameter, or the instances before a dot


@dataclass
class Symbol:
    """Each span is just the name, so that a rename can replace it. A column that takes its name from a variable or
    a file has no definition. A relation's first definition is its declaration, if it has one; the rest are heads.
    """

    kind: Literal["relation", "column", "parameter"]
    name: str
    type: Type = UNKNOWN
    columns: dict[str, Symbol] = field(default_factory=dict)
    definitions: list[Span] = field(default_factory=list)
    references: list[Span] = field(default_factory=list)


class Symbols:
    def __init__(self, program: Program, logic: Logic) -> None:
        self._logic, self._tokens = logic, re.compile(f"{COMMENTS[program.dialect]}|{TOKEN}")
        self._seen: set[tuple[int, str, int]] = set()
        self.relations: dict[str, Symbol] = {}
        self.parameters = {name: Symbol("parameter", name, p.type) for name, p in declared_parameters(program).items()}
        for parameter in program.parameters:
            self._note(self.parameters[parameter.name], parameter.span, defines=True)
        for declaration in (declaration for declaration in program.declarations if not is_hidden(declaration.name)):
            self._statement(declaration.name, declaration.span, defines=True)
        for rule in program.rules:  # one that stands for a directive of Soufflé's has a bare name for its head
            self._atom(rule.head, defines=program.dialect == "lemmasql" or rule.head.span.text.endswith(")"))
        for output in program.outputs:
            self._note(self._relation(output.name), output.span)
            if output.columns and program.dialect == "lemmasql":
                self._statement(output.name, output.span, defines=False)
        for node in walk(tuple(statement.body for statement in (*program.rules, *program.constraints))):
            if isinstance(node, Atom) and written(node.relation) in self.relations:
                self._atom(node)
            elif isinstance(node, Call) and node.function[0] == "$" and node.function[1:] in self.parameters:
                self._note(self.parameters[node.function[1:]], node.span)
        if program.dialect == "souffle":
            self._unparsed_uses({declaration.span.document for declaration in program.declarations})

    def __iter__(self) -> Iterator[Symbol]:
        yield from self.parameters.values()
        for relation in self.relations.values():
            yield from (relation, *relation.columns.values())

    def at(self, document: str, offset: int) -> Symbol | None:
        """The symbol whose name the cursor is in, or just after."""
        spans = ((span, symbol) for symbol in self for span in (*symbol.definitions, *symbol.references))
        found = (
            symbol for span, symbol in spans if span.start <= offset <= span.end and span.document.name == document
        )
        return next(found, None)

    def _relation(self, name: str) -> Symbol:
        if (name := written(name)) not in self.relations:
            known = self._logic.relations.get(name)
            columns: tuple[Column, ...] = without_time(known.columns) if known else ()
            symbols = {column.name: Symbol("column", column.name, column.type) for column in columns}
            self.relations[name] = Symbol("relation", name, columns=symbols)
        return self.relations[name]

    def _note(self, symbol: Symbol, span: Span, defines: bool = False) -> None:
        """Takes a span that starts with the name. One that a macro or a rewrite made up may not, and is left out."""
        if symbol.kind != "column":
            found = NAME.search(span.document.text, span.start, span.end)
            if not found or found[1] != symbol.name.rpartition(".")[2]:
                return
            span = Span(span.document, *found.span(1))
        if (key := (id(symbol), span.document.name, span.start)) not in self._seen:
            self._seen.add(key)
            (symbol.definitions if defines else symbol.references).append(span)

    def _atom(self, atom: Atom, defines: bool = False) -> None:
        self._note(relation := self._relation(atom.relation), atom.span, defines)
        for name, span in next(self._lists(atom.span), ("", []))[1] if atom.columns else ():
            is_named = next(self._read(span.document, span.end)).text == ":"
            if is_named and (column := relation.columns.get(name)):
                self._note(column, span, defines and not column.definitions)

    def _statement(self, name: str, span: Span, defines: bool) -> None:
        """An `input`, `.decl` or `output`. Its first list names the columns, and `key` and `during` use them."""
        self._note(relation := self._relation(name), span, defines)
        for keyword, items in self._lists(span):
            is_use = keyword in ("key", "during") and keyword != name
            for text, place in items if is_use or keyword == span.text or self._logic.dialect == "souffle" else ():
                # A record of Soufflé's is held as a column for each field, named `record.field`.
                for column in (column for own, column in relation.columns.items() if text in (own, own.split(".")[0])):
                    self._note(column, place, not is_use and not column.definitions)
            if not defines or self._logic.dialect == "souffle":
                break

    def _unparsed_uses(self, documents: set[Document]) -> None:
        """The tree keeps no atom for Soufflé's subsumptions and directives. A name that is not ambiguous is enough."""
        taken = {(document, start) for _, document, start in self._seen}
        names = [name.rpartition(".")[2] for name in self.relations]
        for document in documents - {NOWHERE.document}:
            tokens, is_directive = list(self._read(document, 0)), False
            for before, token, after in zip(tokens, tokens[1:], [*tokens[2:], NOWHERE], strict=False):
                follows = (
                    before.text in ("input", "output", "printsize", "limitsize")
                    and document.text[before.start - 1] == "."
                )
                is_directive = follows or (is_directive and "," in (before.text, token.text))
                is_new = token.text in self.relations and (document.name, token.start) not in taken
                if is_new and (is_directive or after.text == "(") and names.count(token.text) == 1:
                    self._note(self.relations[token.text], token)

    def _read(self, document: Document, start: int) -> Iterator[Span]:
        return (Span(document, *found.span()) for found in self._tokens.finditer(document.text, start) if found[1])

    def _lists(self, span: Span) -> Iterator[tuple[str, list[tuple[str, Span]]]]:
        """Each bracketed list up to the end of the statement: the word before it, and the first word of each item."""
        depth, previous, keyword, items = 0, "", "", []
        for token in self._read(span.document, span.start):
            text = token.text
            if depth == 1 and previous in ("(", "[", ","):
                items.append((unquote(text) if len(text) > 1 and text[0] == '"' else text, token))
            if depth == 0 and text == ".":
                return
            keyword = previous if depth == 0 else keyword
            depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))
            if depth == 0 and items:
                yield keyword, items
                items = []
            previous = text
