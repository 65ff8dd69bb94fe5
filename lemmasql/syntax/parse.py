"""Parses rule files, in either dialect, and goals."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lemmasql.errors import Diagnostic, Document, RuleError, Span, did_you_mean, raise_any
from lemmasql.syntax.builder import Builder, Include, Statement, TypedText
from lemmasql.syntax.collector import collector_paused
from lemmasql.syntax.constants import LONG_TEXT
from lemmasql.syntax.definitions import Definition, with_definitions
from lemmasql.syntax.files import DISK, Files, package_folder
from lemmasql.syntax.foreign_names import ForeignNameParser
from lemmasql.syntax.lalr import Parser
from lemmasql.syntax.limits import excess
from lemmasql.syntax.parsers import Problems, Recovery, load_grammar, parse_with_recovery
from lemmasql.syntax.passwords import hide_passwords
from lemmasql.syntax.syntax_errors import diagnose, next_statement
from lemmasql.syntax.tree import Body, Constraint, Declaration, Function, Parameter, Program, Rule

T = TypeVar("T")

BUILDER = Builder()
RECOVERY = Recovery("USE", "rule", diagnose, next_statement)
DEEPEST_INCLUDE = 50
# Group 1 is a directive that only Soufflé has. Texts and comments are matched only to be stepped over. A text
# need not end, since to look for an end from each of its escaped quotes would take quadratic time.
SOUFFLE_MARK = re.compile(
    f"{LONG_TEXT}|"
    r'"(?:[^"\\\n]++|\\.)*+"?|%[^\n]*|'
    r'(?<![\w)])(\.(?:decl|comp|type|init|include|pragma)\s+[^\s(:]|#\s*include\s*["<])|#[^\n]*'
)
SURROGATE = "[\ud800-\udfff]"  # what Python makes of an argument that is not UTF-8


class Parsed(NamedTuple):
    """The statements that are well formed, and the errors in the others."""

    program: Program
    diagnostics: tuple[Diagnostic, ...]


def parse(
    rules: str | Path,
    includes: Sequence[Path] = (),
    macros: Sequence[str] = (),
    files: Files = DISK,
    typed: bool = False,
    foreign_names: Collection[str] = (),
) -> Program:
    """As `read_program`, but raises all the errors together."""
    program, diagnostics = read_program(rules, includes, macros, files, typed, foreign_names)
    raise_any(diagnostics)
    return program


@collector_paused()
def read_program(
    rules: str | Path,
    includes: Sequence[Path] = (),
    macros: Sequence[str] = (),
    files: Files = DISK,
    typed: bool = False,
    foreign_names: Collection[str] = (),
) -> Parsed:
    """Parses the text of some rules, or their file if given a `Path`, and goes on past errors.

    `includes` are the folders in which Soufflé's dialect looks for included files, and each of its `macros` is `NAME`
    or `NAME=VALUE`. Text that was `typed` at a prompt may give a time of day without a date. It may name
    the Soufflé relations in `foreign_names`, even in our own dialect.

    >>> program, [error] = read_program("a(1).\\nb(2 3).\\nc(X) :- a(X).")
    >>> [rule.head.relation for rule in program.rules], error.span.line
    (['a', 'c'], 2)
    """
    program, problems, path = Program(), Problems(), rules if isinstance(rules, Path) else None
    with problems:
        if isinstance(rules, Path):
            document = files.read(rules)
        else:
            document = Document("<rules>", hide_passwords(rules.removeprefix("\ufeff")))
        if any(found[1] for found in SOUFFLE_MARK.finditer(document.text)):
            from lemmasql.syntax.souffle.program import read_souffle

            program = read_souffle(document, path, includes, macros, files, problems)
        else:
            reader = _Reader(files, problems, foreign_names)
            program = reader.program(TypedText(*document) if typed else document, path)
    return Parsed(program, tuple(dict.fromkeys(problems.found)))


def parse_goal(text: str) -> tuple[Body, Span]:
    """A goal may name the relations of either dialect. It reads the same whatever relations there are."""
    span, problems = Span(Document("<query>", text), 0, len(text)), Problems()
    body: Body = _parse(span.document, "goal", problems, is_relation=lambda _: True)
    raise_any(problems.found[:1])
    if problem := excess(body, span):
        raise RuleError(problem)
    return body, span


class _Reader:
    """Reads a file of the native dialect, with the files that it includes. Each file counts once."""

    def __init__(self, files: Files, problems: Problems, foreign_names: Collection[str] = ()) -> None:
        self.files, self.problems, self.seen = files, problems, set[Path]()
        self.is_relation = foreign_names.__contains__ if foreign_names else None

    def program(self, document: Document, path: Path | None) -> Program:
        self.seen.update([path.resolve()] if path else [])
        statements = list(self.statements(document, path.parent if path else Path(), 0))

        def all_of(kind: type[T]) -> tuple[T, ...]:
            return tuple(statement for statement in statements if isinstance(statement, kind))

        outputs = tuple(output for line in all_of(list) for output in line)
        program = Program(all_of(Rule), all_of(Declaration), outputs, all_of(Parameter), all_of(Constraint))
        return with_definitions(program._replace(functions=all_of(Function)), all_of(Definition), self.problems)

    def statements(self, document: Document, folder: Path, level: int) -> Iterator[Statement]:
        for statement in _parse(document, "program", self.problems, self.is_relation):
            if isinstance(statement, Declaration):
                yield statement._replace(sources=tuple(source._replace(folder=folder) for source in statement.sources))
            elif isinstance(statement, Include):
                with self.problems:
                    yield from self.included(statement, folder, level)
            else:
                yield statement

    def included(self, include: Include, folder: Path, level: int) -> Iterator[Statement]:
        if level == DEEPEST_INCLUDE:
            message = f"includes nest more than {DEEPEST_INCLUDE} deep"
            raise RuleError(Diagnostic("limit", message, include.span, "include the files from the first one"))
        path = _library(include) if include.is_library else folder / include.location
        document = self.files.read(path, include.span)
        if path.resolve() not in self.seen:
            self.seen.add(path.resolve())
            for statement in self.statements(document, path.parent, level + 1):
                yield _marked(statement, include.location) if include.is_library else statement


def _marked(statement: Statement, library: str) -> Statement:
    if isinstance(statement, Rule) and not statement.origin.library:
        return Rule(statement.head, statement.body, statement.origin._replace(library=library), statement.valid)
    return statement


def _library(use: Include) -> Path:
    files = sorted(package_folder("lemmasql.rules").glob("*/*.dl"))
    known = {path.stem: path for path in files if path.stem == path.parent.name}
    if use.location not in known:
        remedy = did_you_mean(use.location, known, f"the libraries are: {', '.join(known)}")
        raise RuleError(Diagnostic("unknown-library", f"there is no library `{use.location}`", use.span, remedy))
    return known[use.location]


def _parse(document: Document, start: str, problems: Problems, is_relation: Callable[[str], bool] | None) -> Any:
    make_parser = partial(ForeignNameParser, is_relation=is_relation) if is_relation else Parser
    result, errors = parse_with_recovery(load_grammar("lemmasql", BUILDER), document, start, RECOVERY, make_parser)
    if not document.text.isascii() and (found := re.search(SURROGATE, document.text)):
        span = Span(document, *found.span())
        errors = [error for error in errors if not re.search(SURROGATE, error.span.text)]
        problems.note(Diagnostic("encoding", "this character is not UTF-8", span, "type it again, or remove it"))
    problems.note(*errors)
    return result or ()
