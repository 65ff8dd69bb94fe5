"""Compares the answers to a goal with the rows that a story lists."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from lemmasql.api import Database
from lemmasql.errors import MOST_SHOWN, NOWHERE, Diagnostic, Error, RuleError, Span, counted
from lemmasql.results import Result
from lemmasql.stories.reading import TEXT, Step, without_comments
from lemmasql.syntax.intervals import ALWAYS, VALID
from lemmasql.syntax.parse import parse_goal
from lemmasql.syntax.show import show_value
from lemmasql.syntax.tree import Atom, Call, Const, Term, Var

Values = tuple[Any, ...]


class Mismatch(Error):
    """What happened is not what the story says."""


@contextmanager
def placed(span: Span, name: str) -> Iterator[None]:
    """Moves errors from the text called `name`, or from nowhere, to the span of the story that this text came from."""

    def moved(found: Span) -> Span:
        if found.document.name != name:
            return span if found is NOWHERE else found
        return Span(span.document, min(span.start + found.start, span.end), min(span.start + found.end, span.end))

    try:
        yield
    except Error as error:
        error.diagnostics = tuple(problem._replace(span=moved(problem.span)) for problem in error.diagnostics)
        raise


def expect(db: Database, step: Step) -> None:
    goal, *lines = _lines(step.rest) or [step.rest]
    while lines and without_comments(goal.text).endswith((",", ";")):
        goal = goal.to(lines.pop(0))
    name = without_comments(goal.text)
    with placed(goal, "<query>"):
        result = db.relation(name) if db.relations().get(name) else db.query(goal.text)
    if lines:
        _compare(result, [_row(line, result.columns) for line in lines], goal)
    elif result.columns:
        remedy = "list them below it, indented, or say that there are none with `expect not ...`"
        raise RuleError(
            Diagnostic(
                "story", "this has columns, but no rows are listed", goal, remedy, _signed("+", result.rows(), result)
            )
        )
    elif not result:
        raise Mismatch(Diagnostic("expectation", "this does not hold", goal))


def _lines(span: Span) -> list[Span]:
    found = re.finditer(r"(?m)^[^\S\n]*([^\s%#].*)", span.text)
    return [Span(span.document, span.start + line.start(1), span.start + line.end(1)) for line in found]


def _row(line: Span, columns: Sequence[str]) -> Values:
    """An open end is null, as in SQL."""
    text = re.sub(rf"({TEXT})|\.\.\.|…", lambda found: found[1] or "null", without_comments(line.text))
    remedy = f'give a value for each of ({", ".join(columns)}), with commas between, as in `acme, "Bolt Ltd", 12.50`'
    try:
        match parse_goal(f"row({text})")[0]:
            case (Atom(args=terms),) if word := next((term for term in terms if isinstance(term, Var)), None):
                remedy = f'a row holds only values, so put text with a capital in quotes: "{word.name}"'
            case (Atom(args=terms, columns=()),) if len(terms) == len(columns):
                return tuple(map(_value, terms))
    except (RuleError, ValueError):
        pass
    raise RuleError(Diagnostic("story", f"this is not a row of {counted(len(columns), 'value')}", line, remedy))


def _value(term: Term) -> Any:
    match term:
        case Const():
            return term.value
        case Call("[]"):
            return list(map(_value, term.args))
        case Call("{}", args):
            return dict(zip(map(_value, args[::2]), map(_value, args[1::2]), strict=True))
    raise ValueError(term)


def _compare(result: Result, listed: list[Values], goal: Span) -> None:
    found = result.rows()
    expected_keys, found_keys = set(map(_key, listed)), set(map(_key, found))
    missing = [row for row in listed if _key(row) not in found_keys]
    extra = [row for row in found if _key(row) not in expected_keys]
    if missing or extra:
        message = f"{counted(len(missing), 'row')} missing (-), {len(extra):,} unexpected (+)"
        notes = (f"  {', '.join(result.columns)}", *_signed("-", missing, result), *_signed("+", extra, result))
        raise Mismatch(Diagnostic("expectation", message, goal, notes=notes))


def _key(value: Any) -> object:
    """Values are alike if they are written alike, or as 1 and 1.00 are, or a date and its midnight."""
    match value:
        case list() | tuple():
            return tuple(map(_key, value))
        case dict():
            return frozenset((name, _key(part)) for name, part in value.items())
        case bool():
            return bool, value
        case float():
            return Decimal(repr(value))
        case datetime():
            return None if value in ALWAYS else value
        case date():
            return datetime.combine(value, time())
    return value


def _signed(sign: str, rows: list[Values], result: Result) -> tuple[str, ...]:
    """As a story would list them."""

    def shown(column: str, value: Any) -> str:
        is_open = value is None or (isinstance(value, datetime) and value in ALWAYS)
        return "..." if is_open and (value or column in (end.name for end in VALID)) else show_value(value)

    more = [f"{sign} and {len(rows) - MOST_SHOWN:,} more"] if len(rows) > MOST_SHOWN else []
    return (*(f"{sign} {', '.join(map(shown, result.columns, row))}" for row in rows[:MOST_SHOWN]), *more)
