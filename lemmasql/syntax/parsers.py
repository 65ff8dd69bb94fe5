"""Runs the parser of either dialect so that it goes on past errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from lemmasql.errors import NOWHERE, Diagnostic, Document, RuleError, Span
from lemmasql.syntax.lalr import END, STRAY, Grammar, Parser, Token, UnexpectedToken, make_token

MOST_ALTERNATIVES = 6
MOST_ERRORS = 200  # in one file; past this, it is probably no rule file at all


class Problems:
    """Gathers independent errors. `with problems:` notes one that its block raises, and carries on."""

    def __init__(self) -> None:
        self.found: list[Diagnostic] = []
        self.muted: Set[str] = frozenset()  # codes of errors that may merely follow from those found so far

    def note(self, *diagnostics: Diagnostic) -> None:
        self.found += [diagnostic for diagnostic in diagnostics if diagnostic.code not in self.muted]

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, RuleError):
            self.note(*error.diagnostics)
        return isinstance(error, RuleError)


class Failure(NamedTuple):
    """The token at which the parser stopped, and the terminals that it would have accepted there."""

    token: Token
    accepted: Set[str]
    resumed_at: int  # where it last started again after an error, or 0


class Recovery(NamedTuple):
    """How a dialect goes on after an error."""

    keyword: str  # a terminal that starts a statement, and can stand nowhere else
    production: str  # one that gives a whole statement
    diagnose: Callable[[Failure], tuple[Diagnostic | None, int]]  # the error to report, and where to start again
    next_statement: Callable[[str, int], int]


load_grammar = cache(Grammar)


def parse_with_recovery(
    grammar: Grammar,
    document: Document,
    start: str,
    recovery: Recovery,
    make_parser: Callable[[Grammar, Document, str], Parser] = Parser,
) -> tuple[Any, list[Diagnostic]]:
    """Returns what the `start` production gives for the well-formed statements, and the errors in the others.

    After an error, the parser drops the unfinished statement and skips ahead to the next, so no text is parsed twice.
    """
    parser, position, end = make_parser(grammar, document, start), 0, len(document.text)
    errors: list[Diagnostic] = []
    while True:
        try:
            return parser.run(), errors
        except UnexpectedToken as error:
            accepted = {symbol for symbol in parser.choices if symbol.isupper() and parser.accepts(symbol)}
            problem, resume = recovery.diagnose(Failure(error.token, accepted, position))
        except (RuleError, RecursionError) as error:  # the builder has refused a phrase
            too_deep = Diagnostic("limit", f"{document.name} nests too deeply", parser.token.span, "split the rule")
            problem = error.diagnostics[0] if isinstance(error, RuleError) else too_deep
            resume = recovery.next_statement(document.text, max(position, problem.span.start))
        errors += [problem] if problem else []
        if start == "goal":
            return None, errors
        is_stuck_at_end = position == end  # as in a component that is never closed
        if len(errors) >= MOST_ERRORS:
            resume = end
        position = resume if resume > position else recovery.next_statement(document.text, position + 1)
        parser.position = position
        errors += _drop_unfinished(parser, recovery, is_stuck_at_end)


def _drop_unfinished(parser: Parser, recovery: Recovery, leaves_block: bool) -> list[Diagnostic]:
    """Unwinds the parser's stack to the nearest place at which a statement can start.

    The last whole statement may not have been built yet, as that takes a token of lookahead. We feed the keyword as
    that token, and return any error that building the statement brings to light.
    """
    problems = Problems()
    with problems, suppress(UnexpectedToken, RecursionError):
        parser.feed(make_token(recovery.keyword, NOWHERE))
    while recovery.production not in parser.choices or (leaves_block and len(parser.stack) > 2):
        del parser.stack[-1], parser.values[-1]
    return problems.found


def describe_syntax_error(failure: Failure, words: Mapping[str, str]) -> Diagnostic:
    """`words` names terminals for people, and leaves out those not worth suggesting."""
    token, accepted, _ = failure
    document, start, end = token.span
    if token.type == STRAY:
        if token == '"':
            quotes = '"""' if document.text.startswith('"""', start) else '"'
            span = Span(document, start, start + len(quotes))
            return Diagnostic("syntax", "this text has no end", span, f"close it with `{quotes}`")
        shown = token if token.isprintable() else ascii(token)
        remedy = "remove it, or put the text in double quotes"
        return Diagnostic("syntax", f"unexpected character `{shown}`", token.span, remedy)
    expected = list(dict.fromkeys(word for name, word in words.items() if name in accepted))[:MOST_ALTERNATIVES]
    remedy = "expected " + " or ".join(filter(None, [", ".join(expected[:-1]), *expected[-1:]])) if expected else ""
    if token.type == END:
        return Diagnostic("syntax", "the text ends too early", Span(document, end, end), remedy)
    return Diagnostic("syntax", f"unexpected `{token[:40]}`", token.span, remedy)
