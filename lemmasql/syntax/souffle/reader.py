"""Parses a text into statements, and follows its `.include` directives."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lemmasql.errors import Diagnostic
from lemmasql.syntax.files import Files, relative_path
from lemmasql.syntax.lalr import END, Token
from lemmasql.syntax.parsers import (
    Failure,
    Problems,
    Recovery,
    describe_syntax_error,
    load_grammar,
    parse_with_recovery,
)
from lemmasql.syntax.souffle.clauses import ClauseReader
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.source import Text
from lemmasql.syntax.souffle.statements import (
    Attribute,
    Branch,
    Component,
    Directive,
    FunctorType,
    Instance,
    Override,
    Pragma,
    Reference,
    Relation,
    Statement,
    TypeDefinition,
)

DEEPEST_BLOCK = 50
MOST_INCLUDES = 1000
REPRESENTATIONS = frozenset({"brie", "btree", "btree_delete", "eqrel"})
NO_LATTICES = "keep a minimum or maximum with a subsumptive clause"
WORDS = {
    "DOT": "`.`",
    "COMMA": "`,`",
    "RPAR": "`)`",
    "RSQB": "`]`",
    "RBRACE": "`}`",
    "COLON": "`:`",
    "LPAR": "`(`",
    "EQUAL": "`=`",
    "LBRACE": "`{`",
    "IDENT": "a name",
    "NUMBER": "a number",
    "STRING": "a quoted text",
    "_DECL": "a directive such as `.decl`",
}
# Group 1 matches where a statement starts: after a full stop that ends a line, or at a directive that starts one.
# Texts and comments are matched only to be stepped over.
STATEMENT_START = re.compile(
    r'(?<!\\)"(?:[^"\\\n]++|\\.)*+"|//.*|/\*[\s\S]*?(?:\*/|\Z)'
    r"|(\.(?=[ \t\r]*(?:$|/[/*]|\}))(?!\s*\.plan\b)"
    r"|^[ \t]*(?=\.(?:decl|type|comp|init|input|output|printsize|include)\s|\}[ \t\r]*$))",
    re.MULTILINE,
)


def read_statements(
    text: Text, path: Path | None, includes: Sequence[Path], files: Files, problems: Problems
) -> list[Statement]:
    return _Reader(text, path or Path("rules"), _Inclusion(includes, files), problems).file(0)


def _diagnose(failure: Failure) -> tuple[Diagnostic | None, int]:
    token, accepted, resumed_at = failure
    problem = describe_syntax_error(failure, WORDS)
    if resumed_at and "_DECL" in accepted and token.type in ("RBRACE", END):
        # A brace is unmatched, which is likely to be because we skipped its partner after an earlier error.
        return None, problem.span.end
    if token.type == END:
        return problem, len(token.document.text)
    return problem, _next_statement(token.document.text, problem.span.start)


def _next_statement(text: str, position: int) -> int:
    return next((found.end() for found in STATEMENT_START.finditer(text, position) if found[1] is not None), len(text))


RECOVERY = Recovery("_DECL", "clause", _diagnose, _next_statement)


class _Inclusion:
    """What the files reached by `.include` share."""

    def __init__(self, folders: Sequence[Path], files: Files) -> None:
        self.folders, self.files = folders, files
        self.entered: set[Path] = set()
        self.count = 0


class _Reader(ClauseReader):
    def __init__(self, text: Text, path: Path, inclusion: _Inclusion, problems: Problems) -> None:
        super().__init__(text)
        self.path = path
        self.inclusion = inclusion
        self.problems = problems

    def file(self, depth: int) -> list[Statement]:
        tree, errors = parse_with_recovery(load_grammar("souffle"), self.text.document, "program", RECOVERY)
        self.problems.note(*(error._replace(span=self.text.span(*error.span[1:])) for error in errors))
        source = self.text.document.text
        last_errors = {source.rfind("\n", 0, error.span.start) + 1: error.span.start for error in errors}  # by line
        self.suspect = {position for line in last_errors.items() for position in range(*line)}
        return self.block(tree, depth)

    def block(self, tree: Any, depth: int) -> list[Statement]:
        statements: list[Statement] = []
        for node in tree.children:
            if node.data == "once":
                if self.path.resolve() in self.inclusion.entered:
                    break
                self.inclusion.entered.add(self.path.resolve())
            if not self.is_cut_short(node):
                with self.problems:
                    statements += self.statements(node, depth)
        return statements

    def is_cut_short(self, node: Any) -> bool:
        """What precedes a syntax error on its line may only look whole, as `.type T` does in `.type T : number`."""
        parts = node.parts() if self.suspect and node.data != "component" else ()
        return any(isinstance(part, Token) and part.start in self.suspect for part in parts)

    def statements(self, node: Any, depth: int) -> Iterator[Statement]:
        match node.data, node.children:
            case "clause" | "subsumption", _:
                yield from self.clauses(node)
            case "relation", [names, attributes, qualifiers, *choice]:
                keys = choice[0].children[1:] if choice else ()
                for name in names.children:
                    yield from self.relation(name, attributes, qualifiers, keys)
            case "directive", [action, *parts]:
                options = dict(self.option(part) for part in parts if part.data == "option")
                names = [part for part in parts if part.data == "name"]
                yield from (Directive(action[1:], self.name(name), options, self.span(name)) for name in names)
            case "component", [header, *bases, members]:
                name, parameters, span = self.reference(header)
                if depth > DEEPEST_BLOCK:
                    raise unsupported(f"nesting over {DEEPEST_BLOCK} components", span, "flatten them")
                block = tuple(self.block(members, depth + 1))
                yield Component(name, parameters, tuple(map(self.reference, bases)), block, span)
            case "init", [name, component]:
                yield Instance(str(name), self.reference(component), self.span(name))
            case "override", [name]:
                yield Override(str(name), self.span(name))
            case "pragma", [_, name, *_]:
                yield Pragma(self.string(name))
            case "include", [name]:
                yield from self.include(name, depth)
            case "lattice", [name, *_]:
                raise unsupported("a lattice", self.span(name), NO_LATTICES)
            case "debug_delta", [name, *_]:
                raise unsupported("`debug_delta`", self.span(name), "`lemmasql explain --analyze` shows the rounds")
            case "functor", [name, *parts]:
                types = [
                    Attribute("", self.name(part), self.span(part)) for part in parts if not isinstance(part, Token)
                ]
                yield FunctorType(str(name), tuple(types[:-1]), types[-1])
            case "once", _:
                pass
            case _:
                yield self.type_definition(node)

    def type_definition(self, node: Any) -> TypeDefinition:
        token, *parts = node.children
        name, span = str(token), self.span(token)
        match node.data:
            case "subtype" | "union":
                return TypeDefinition(name, node.data, span, tuple(map(self.name, parts)))
            case "record_type":
                return TypeDefinition(name, "record", span, fields=self.attributes(parts[0]))
            case "sum_type":
                pairs = (part.children for part in parts)
                branches = (Branch(str(label), self.attributes(fields), self.span(label)) for label, fields in pairs)
                return TypeDefinition(name, "sum", span, branches=tuple(branches))
        return TypeDefinition(name, "subtype", span, (node.data.removesuffix("_type"),))

    def relation(self, name: Token, attributes: Any, qualifiers: Any, keys: Sequence[Any]) -> Iterator[Statement]:
        seen: set[str] = set()
        for word in qualifiers.children:
            if word in seen or (word in REPRESENTATIONS and seen & REPRESENTATIONS):
                raise invalid("qualifier", f"`{word}` repeats or contradicts a qualifier", self.span(word), "remove it")
            seen.add(str(word))
            if word in ("input", "output", "printsize"):
                yield Directive(str(word), str(name), {}, self.span(name))
        tokens = ([key] if isinstance(key, Token) else key.children for key in keys)
        choices = tuple(tuple((str(token), self.span(token)) for token in key) for key in tokens)
        yield Relation(str(name), self.attributes(attributes), frozenset(seen), self.span(name), choices)

    def attributes(self, node: Any) -> tuple[Attribute, ...]:
        found: dict[str, Attribute] = {}
        for name, type, *lattice in (attribute.children for attribute in node.children):
            if lattice:
                raise unsupported("a lattice", self.span(name), NO_LATTICES)
            if name in found:
                raise invalid("duplicate", f"two attributes are named `{name}`", self.span(name), "rename one")
            found[name] = Attribute(str(name), self.name(type), self.span(type))
        return tuple(found.values())

    def option(self, node: Any) -> tuple[str, str]:
        key, _, value = node.children
        return str(key), self.string(value) if value.type == "STRING" else str(value)

    def reference(self, node: Any) -> Reference:
        name, *arguments = node.children
        return Reference(str(name), tuple(map(str, arguments)), self.span(name))

    def include(self, token: Token, depth: int) -> list[Statement]:
        name, span = self.string(token), self.span(token)
        self.inclusion.count += 1
        if depth > DEEPEST_BLOCK or self.inclusion.count > MOST_INCLUDES:
            raise invalid("include", "files include each other without end", span, "start the file with `.once`")
        for folder in (self.path.parent, *self.inclusion.folders):
            if self.inclusion.files.exists(folder / name):
                path = Path(relative_path(folder / name))
                text = Text(self.inclusion.files.read(path, span))
                return _Reader(text, path, self.inclusion, self.problems).file(depth + 1)
        remedy = "give its path relative to this file or to an include folder"
        raise invalid("include", f"cannot find `{name}`", span, remedy)
