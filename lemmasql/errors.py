"""Errors and warnings, each with its place, cause and remedy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

MOST_SHOWN = 20
WIDEST_EXCERPT = 140


class Document(NamedTuple):
    """A text that spans point into."""

    name: str
    text: str

    def __repr__(self) -> str:
        return f"Document({self.name!r})"


class Span(NamedTuple):
    """Characters `start` to `end` of a document."""

    document: Document
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.document.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.document.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.document.text.rfind("\n", 0, self.start)

    @property
    def place(self) -> str:
        return f"{self.document.name}:{self.line}"

    def to(self, last: Span) -> Span:
        return Span(self.document, self.start, last.end)


NOWHERE = Span(Document("", ""), 0, 0)


class Diagnostic(NamedTuple):
    code: str
    message: str
    span: Span = NOWHERE
    help: str = ""
    notes: tuple[str, ...] = ()
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        lines = [f"{self.severity}[{self.code}]: {self.message}"]
        margin = " " * len(str(self.span.line))
        if self.span is not NOWHERE:
            lines += _excerpt(self.span, margin)
        lines += [f"{margin} {note}" for note in self.notes]
        if self.help:
            lines.append(f"{margin} help: {self.help}")
        return "\n".join(lines)


def _excerpt(span: Span, margin: str) -> list[str]:
    text, offset = span.document.text, span.column - 1
    source = text[span.start - offset :].partition("\n")[0].rstrip("\r").replace("\t", " ")
    skipped = max(0, offset - WIDEST_EXCERPT // 2) if len(source) > WIDEST_EXCERPT else 0
    source, offset = source[skipped : skipped + WIDEST_EXCERPT], offset - skipped
    carets = "^" * max(1, min(span.end - span.start, len(source) - offset))
    return [
        f"{margin}--> {span.place}:{span.column}",
        f"{span.line} | {''.join(c if c.isprintable() else '?' for c in source)}",
        f"{margin} | {' ' * offset}{carets}",
    ]


class Error(Exception):
    """The base of every fault that a user can cause."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = tuple(dict.fromkeys(diagnostics))

    def __str__(self) -> str:
        shown = [str(diagnostic) for diagnostic in self.diagnostics[:MOST_SHOWN]]
        if hidden := len(self.diagnostics) - len(shown):
            shown.append(f"... and {hidden} more")
        return "\n\n".join(shown)


class RuleError(Error):
    """The rules are malformed, unsafe, ill-typed or not stratified."""


class DataError(Error):
    """An input cannot be read as declared, or an output cannot be written."""


class DataWarning(UserWarning):
    """An input was read in the likeliest of several ways. Its one argument is a `Diagnostic`."""


class EvaluationError(Error):
    """A rule faulted on its data, or evaluation passed a limit."""


class ConstraintError(EvaluationError):
    """The body of a `never` holds."""


def in_reading_order(problems: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(dict.fromkeys(problems), key=lambda problem: (problem.span.document.name, problem.span.start)))


class StoreError(Error):
    """A store cannot be opened or written, or does not allow what was asked."""

    @property
    def code(self) -> str:
        return self.diagnostics[0].code


def raise_any(problems: Sequence[Diagnostic]) -> None:
    """Report independent errors in the rules together."""
    if problems:
        raise RuleError(*in_reading_order(problems))


class Suggestion(str):
    """A remedy that an editor can apply, by putting the name that was `meant` in place of the one that was `given`."""

    given: str
    meant: str


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    from difflib import get_close_matches

    spellings = {candidate.lower(): candidate for candidate in known if candidate != name}
    close = get_close_matches(name.lower(), spellings, n=1)
    if not close:
        return otherwise
    suggestion = Suggestion(f"did you mean `{spellings[close[0]]}`?")
    suggestion.given, suggestion.meant = name, spellings[close[0]]
    return suggestion


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
