"""Explains a syntax error in the native dialect. It knows common typos, and habits from other languages."""

from __future__ import annotations

import re

from lemmasql.errors import Diagnostic, Document, Span
from lemmasql.syntax.constants import LONG_TEXT
from lemmasql.syntax.lalr import END, STRAY
from lemmasql.syntax.parsers import Failure, describe_syntax_error

TERMINAL_WORDS = {
    "END": "`.`",
    "COMMA": "`,`",
    "CLOSE": "`)`",
    "CLOSE_BRACE": "`}`",
    "CLOSE_LIST": "`]`",
    "_IF": "`:-`",
    "COLON": "`:`",
    "ELLIPSIS": "`...`",
    "FROM": "`from`",
    "NAME": "a lowercase name",
    "VARIABLE": "a variable",
    "NUMBER": "a number",
    "STRING": 'a "text"',
    "COMPARISON": "an operator",
}
# Each pattern is tried where it covers the place at which parsing stopped.
HABITS = {
    r"==": "write `=`",
    r"<>": "write `!=`",
    r"<-|:=|: -": "write `:-` between a head and its body",
    r"=>": "write `>=`",
    r"//|/\*": "a comment starts with `%` or `#`",
    r"\\\+|~": "write `not`",
    r"\bis\b": "write `=`",
    r"(?i:\band\b)|&&?": "write `,` between conditions",
    r"(?i:\bor\b)|\|\|?": "write `;` between alternatives, and `concat(A, B)` to join texts",
    r"['‘‚«»][^'’‘»«\n]*['’‘»«]": "put the text in double quotes",  # noqa: RUF001
    r"[–—−]": "a word processor has changed this: write `-`",  # noqa: RUF001
    r"\0": "the file may be UTF-16 with no byte-order mark: save it as UTF-8",
    r"\?-": "ask with `lemmasql query`, or name results with `output`",
    r"\b[A-Z]\w*\(": "the name of a relation or function starts with a lowercase letter",
    r"\b(input|output|include|use|param)(?=\s*[(.:])\s*.": "this word is reserved: give the relation another name",
    r"\*\*|\^": "write `pow(X, Y)`",
}
LONGEST_HABIT = 200
# The patterns are compiled when first used, since most runs have no syntax error.
# Group 1 is part of a token rather than of a comment. Texts are matched whole, so that a `%` in one is no comment.
LAST_TOKEN = rf'[%#][^\n]*|({LONG_TEXT}|"(?:[^"\\\n]++|\\.)*+"|\S)'
STATEMENT_START = r"(input|output|include|use|param|never|warn)\b"
REMAINDER = r" *% *(\d+|[A-Z]\w*) *[.,)=!<>]"
STATEMENT_END = r"\.[ \t\r]*(?:[%#][^\n]*)?\n"


def diagnose(failure: Failure) -> tuple[Diagnostic, int]:
    """Returns the error, and where the next statement starts."""
    token, accepted, resumed_at = failure
    document = token.document
    problem, text = describe_syntax_error(failure, TERMINAL_WORDS), document.text
    start = problem.span.start
    if token.type != STRAY and "END" in accepted and not _habit(document, start):
        is_last = token.type == END
        end = start if is_last else _end_of_previous(text, resumed_at, start)
        if is_last or (text[start - 1] == "\n" and text[start].isalpha()) or _matches(STATEMENT_START, text, start):
            message, remedy = "a full stop is missing", "end the statement with `.`"
            if "COMMA" in accepted and not is_last:
                remedy += ", or go on with `,`"
            if _matches(REMAINDER, text, end):
                remedy = "`%` starts a comment: for a remainder, write `mod`"
            return Diagnostic("syntax", message, Span(document, end, end), remedy), len(text) if is_last else start
        if "COMMA" in accepted and text[start].isalpha():
            remedy = "write `,` to go on, or `.` to end the statement"
            problem = Diagnostic("syntax", "a comma or full stop is missing", Span(document, end, end), remedy)
    return _habit(document, start) or problem, next_statement(text, max(start, resumed_at))


def next_statement(text: str, position: int) -> int:
    found = re.compile(STATEMENT_END).search(text, position)
    return found.end() if found else len(text)


def _matches(pattern: str, text: str, position: int) -> bool:
    return re.compile(pattern).match(text, position) is not None


def _end_of_previous(text: str, first: int, position: int) -> int:
    tokens = re.compile(LAST_TOKEN).finditer(text, first, position)
    return max((found.end() for found in tokens if found[1]), default=position)


def _habit(document: Document, position: int) -> Diagnostic | None:
    window = max(0, position - LONGEST_HABIT), position + LONGEST_HABIT
    for pattern, remedy in HABITS.items():
        for found in re.compile(pattern).finditer(document.text, *window):
            if found.start() <= position < found.end():
                span = Span(document, *found.span(found.lastindex or 0))
                return Diagnostic("syntax", f"unexpected `{span.text.replace(chr(0), 'NUL')}`", span, remedy)
    return None
