"""Rule files and goals to trees, in either dialect."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from lark import UnexpectedInput

from lemmasql.errors import MOST_SHOWN, NOWHERE, Diagnostic, Document, RuleError, Span, did_you_mean, raise_any
from lemmasql.syntax.builder import DOCUMENT, Builder, Include, Statement
from lemmasql.syntax.limits import excess
from lemmasql.syntax.parsers import load_parser, package_folder
from lemmasql.syntax.slips import diagnose, next_statement
from lemmasql.syntax.tree import Body, Constraint, Declaration, Parameter, Program, Rule

T = TypeVar("T")

BUILDER = Builder()
DEEPEST_INCLUDE = 50
# Texts and comments are matched only to be stepped over.
SOUFFLE_MARK = re.compile(
    r'"(?:[^"\\\n]|\\.)*"|%[^\n]*|(?<![\w)])(\.(?:decl|comp|type|init|include|pragma)\s+[^\s(:]|#\s*include\s*["<])|#[^\n]*'
)
SURROGATE = re.compile("[\ud800-\udfff]")  # what Python makes of an argument that is not UTF-8


def parse(rules: str | Path, includes: Sequence[Path] = (), macros: Sequence[str] = ()) -> Program:
    """A `str` is the text of the rules, and a `Path` their file. `includes` and `macros` are for Soufflé's dialect."""
    path = rules if isinstance(rules, Path) else None
    document = read_document(rules) if isinstance(rules, Path) else Document("<rules>", rules.removeprefix("\ufeff"))
    if any(found[1] for found in SOUFFLE_MARK.finditer(document.text)):
        from lemmasql.syntax.souffle import parse_souffle

        return parse_souffle(document, path, includes, macros)
    statements = list(_with_includes(document, path.parent if path else Path(), {path.resolve()} if path else set()))

    def all_of(kind: type[T]) -> tuple[T, ...]:
        return tuple(statement for statement in statements if isinstance(statement, kind))

    outputs = tuple(output for line in all_of(list) for output in line)
    return Program(all_of(Rule), all_of(Declaration), outputs, all_of(Parameter), all_of(Constraint))


def parse_goal(text: str) -> tuple[Body, Span]:
    document = Document("<query>", text)
    try:
        body, span = _parse(document, "goal", text), Span(document, 0, len(text))
    except UnexpectedInput as error:
        raise RuleError(diagnose(error, document, 0)[0]) from None
    if problem := excess(body, span):
        raise RuleError(problem)
    return body, span


class Files:
    """Where rule files come from. A store puts its own copies in place of the disk's."""

    def exists(self, path: Path) -> bool:
        return os.path.isfile(path)

    def read(self, path: Path, named_at: Span) -> Document:
        return _read_from_disk(path, named_at)


DISK = Files()
FILES: ContextVar[Files] = ContextVar("files", default=DISK)


def read_document(path: Path, named_at: Span = NOWHERE) -> Document:
    return FILES.get().read(path, named_at)


def _read_from_disk(path: Path, named_at: Span) -> Document:
    try:
        text = _decoded(path.read_bytes())
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"line {line} of {path} is not UTF-8"
        raise RuleError(Diagnostic("encoding", message, named_at, "save the file as UTF-8")) from None
    except (OSError, ValueError) as error:
        message = f"cannot read {path}: {getattr(error, 'strerror', error)}"
        raise RuleError(Diagnostic("file", message, named_at, "check the path")) from None
    return Document(str(path), re.sub(r"\r\n?", "\n", text))


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        from lemmasql.decoding import SURE, likely_encoding

        if (encoding := likely_encoding(data)) in SURE:
            return data.decode(encoding)
        raise


def _with_includes(document: Document, folder: Path, seen: set[Path], level: int = 0) -> Iterator[Statement]:
    """Each file counts once, however often it is included."""
    for statement in _statements(document):
        if isinstance(statement, Declaration):
            sources = tuple(source._replace(folder=folder) for source in statement.sources)
            yield statement._replace(sources=sources)
        elif not isinstance(statement, Include):
            yield statement
        elif level == DEEPEST_INCLUDE:
            message = f"includes nest more than {DEEPEST_INCLUDE} deep"
            raise RuleError(Diagnostic("limit", message, statement.span, "include the files from the first one"))
        else:
            path = _library(statement) if statement.is_library else folder / statement.location
            included = read_document(path, statement.span)
            if path.resolve() not in seen:
                seen.add(path.resolve())
                statements = _with_includes(included, path.parent, seen, level + 1)
                yield from (
                    (_marked(it, statement.location) for it in statements) if statement.is_library else statements
                )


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


def _statements(document: Document) -> tuple[Statement, ...]:
    """After a syntax error, parsing starts again at the next statement, to report the other errors too."""
    problems: list[Diagnostic] = []
    start: int | None = 0
    statements = ()
    while start is not None and len(problems) < MOST_SHOWN:
        try:
            statements = _parse(document, "program", " " * start + document.text[start:])
            break
        except UnexpectedInput as error:
            problem, start = diagnose(error, document, start)
            problems.append(problem)
        except RuleError as error:
            problems += error.diagnostics
            start = next_statement(document.text, max(start, problems[-1].span.start))
    raise_any(problems)
    return statements


def _parse(document: Document, start: str, text: str) -> Any:
    if found := SURROGATE.search(text):
        span = Span(document, *found.span())
        raise RuleError(Diagnostic("encoding", "this character is not UTF-8", span, "type it again, or remove it"))
    DOCUMENT.set(document)
    try:
        return load_parser("lemmasql", ("program", "goal"), BUILDER).parse(text, start=start)
    except RecursionError:
        raise RuleError(Diagnostic("limit", f"{document.name} nests too deeply", help="split the rule")) from None
