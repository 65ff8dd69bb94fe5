"""Builds the LALR parsers of both dialects, and runs them so that they go on past errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser
from platformdirs import user_cache_path

from lemmasql.errors import Diagnostic, Document, RuleError, Span
from lemmasql.syntax.files import package_folder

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
    """Where the parser stopped, and the terminals that it would have accepted there."""

    error: UnexpectedInput
    accepted: Set[str]
    document: Document
    resumed_at: int  # where it last started again after an error, or 0


class Recovery(NamedTuple):
    """How a dialect goes on after an error."""

    keyword: str  # a terminal that starts a statement, and can stand nowhere else
    production: str  # one that gives a whole statement
    diagnose: Callable[[Failure], tuple[Diagnostic | None, int]]  # the error to report, and where to start again
    next_statement: Callable[[str, int], int]


@cache
def load_parser(name: str, start: tuple[str, ...], builder: Transformer[Any, Any] | None = None) -> Lark:
    """The parser of grammar/NAME.lark. Its tables are cached on disk, as building them outlasts a small job."""
    tables: str | bool = False
    with suppress(OSError):
        # Lark's own default is the shared temporary folder, where another user could plant a pickle.
        tables = str(user_cache_path("lemmasql", ensure_exists=True) / f"{name}.parser")
    text = (package_folder("lemmasql.grammar") / f"{name}.lark").read_text(encoding="utf-8")
    return Lark(text, parser="lalr", start=list(start), transformer=builder, cache=tables)


def parse_with_recovery(lark: Lark, document: Document, start: str, recovery: Recovery) -> tuple[Any, list[Diagnostic]]:
    """Returns what the `start` production gives for the well-formed statements, and the errors in the others.

    After an error, the parser drops the unfinished statement and skips ahead to the next, so no text is parsed twice.
    Each token's `value` is set to the document, which is how a builder that all threads share finds its spans.
    """
    parser, end = lark.parse_interactive(document.text, start), len(document.text)
    errors: list[Diagnostic] = []
    position, token = 0, Token("", "", 0, end_pos=0)
    while True:
        try:
            for token in parser.iter_parse():
                token.value = document
            return parser.feed_eof(token), errors  # type: ignore[no-untyped-call]
        except UnexpectedInput as error:
            accepted = parser.accepts()  # type: ignore[no-untyped-call]
            problem, resume = recovery.diagnose(Failure(error, accepted, document, position))
        except (RuleError, RecursionError) as error:  # the builder has refused a phrase
            too_deep = Diagnostic("limit", f"{document.name} nests too deeply", span_of(token), "split the rule")
            problem = error.diagnostics[0] if isinstance(error, RuleError) else too_deep
            resume = recovery.next_statement(document.text, max(position, problem.span.start))
        errors += [problem] if problem else []
        if start == "goal":
            return None, errors
        is_stuck_at_end = position == end  # as in a component that is never closed
        if len(errors) >= MOST_ERRORS:
            resume = end
        position = resume if resume > position else recovery.next_statement(document.text, position + 1)
        parser.lexer_thread.state.line_ctr.char_pos = position  # type: ignore[union-attr]
        errors += _drop_unfinished(parser, recovery, is_stuck_at_end)


def span_of(token: Token) -> Span:
    return Span(token.value, token.start_pos or 0, token.end_pos or 0)


def _drop_unfinished(parser: InteractiveParser, recovery: Recovery, leaves_block: bool) -> list[Diagnostic]:
    """Unwinds the parser's stack to the nearest place at which a statement can start.

    The last whole statement may not have been built yet, as that takes a token of lookahead. We feed the keyword as
    that token, and return any error that building the statement brings to light.
    """
    state, problems = parser.parser_state, Problems()
    with problems, suppress(UnexpectedToken, RecursionError):
        parser.feed_token(Token(recovery.keyword, ""))
    while recovery.production not in parser.choices() or (leaves_block and len(state.state_stack) > 2):  # type: ignore[no-untyped-call]
        del state.state_stack[-1], state.value_stack[-1]
    return problems.found


def describe_syntax_error(failure: Failure, words: Mapping[str, str]) -> Diagnostic:
    """`words` names terminals for people, and leaves out those not worth suggesting."""
    error, accepted, document, _ = failure
    if not isinstance(error, UnexpectedToken):
        start = error.pos_in_stream or 0
        character = document.text[start : start + 1]
        if character == '"':
            quotes = '"""' if document.text.startswith('"""', start) else '"'
            span = Span(document, start, start + len(quotes))
            return Diagnostic("syntax", "this text has no end", span, f"close it with `{quotes}`")
        shown = character if character.isprintable() else ascii(character)
        remedy = "remove it, or put the text in double quotes"
        return Diagnostic("syntax", f"unexpected character `{shown}`", Span(document, start, start + 1), remedy)
    expected = list(dict.fromkeys(word for name, word in words.items() if name in accepted))[:MOST_ALTERNATIVES]
    remedy = "expected " + " or ".join(filter(None, [", ".join(expected[:-1]), *expected[-1:]])) if expected else ""
    start, end = error.token.start_pos or 0, error.token.end_pos or 0
    if error.token.type == "$END":
        return Diagnostic("syntax", "the text ends too early", Span(document, end, end), remedy)
    return Diagnostic("syntax", f"unexpected `{error.token[:40]}`", Span(document, start, end), remedy)
