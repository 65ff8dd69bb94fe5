"""Splits a rule file into words, and finds their brackets and statements.

The parser drops a statement that has an error, and sees neither the body of a macro nor what an `#if` leaves out. An
editor has to work in all of those, so this reads any text, and asks only that its brackets mostly match.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from lemmasql.errors import Document, Span
from lemmasql.syntax.constants import LONG_TEXT, unquote

TEXT = r'"(?:[^"\\\n]|\\.)*"?'
# Group 1 is a word. Whatever else matches is a comment, or the message of an `#error`.
PATTERNS = {
    "lemmasql": rf'[%#].*|({LONG_TEXT}|{TEXT}|[“„][^“”"\n]*[”“"]?|\d\w*\.\d\w*|\$\w*|\w+|:-|\.+|\S)',
    "souffle": r"//.*|/\*[\s\S]*?(?:\*/|\Z)|#[ \t]*(?:error|warning)[ \t](?:(?!/\*).)*|"
    rf"({TEXT}|(?<![\w?])\.[a-z_]+(?![\w(.])|#[ \t]*(?:include[ \t]*<.*?(?:>|(?=\n)|\Z)|\w+)|choice-domain"
    r"|\d+(?:\.\d+)+|[\w?]+(?:\.[A-Za-z_?][\w?]*)*|:-|<:|\S)",
}
NAME = re.compile(r"(?:[^\W\d]|\?|\$\w)[\w?.]*")
REST_OF_DIRECTIVE = re.compile(r"(?:\\\n|.)*")
# After one of these, a statement cannot be at its end.
CONNECTIVES = frozenset([*",;:=|<>([{!+-*/%^@$", ":-", "<:", "..", "choice-domain"])
OPENERS = frozenset({"input", "output", "include", "use", "param", "never", "warn", "function", "type"})
WORD_OPERATORS = {"min", "max", "sum", "mean", "band", "bor", "bxor", "bnot", "bshl", "bshr", "bshru"}
WORD_OPERATORS |= {"land", "lor", "lxor", "lnot"}
KEYWORDS = {*OPENERS, *WORD_OPERATORS, "not", "from", "with", "key", "during", "in", "at", "as", "per", "div", "mod"}


@dataclass(eq=False, repr=False, slots=True)
class Word:
    """A name, text, number or sign. Soufflé's `graph.node` is one word.

    `first` is the first word of its statement, and `bracket` the innermost one that is open around it. The braces of a
    component are no bracket: the words between them have it as their `component`.
    """

    text: str
    document: Document
    start: int
    before: Word | None
    after: Word | None = None
    first: Word | None = None
    bracket: Word | None = None
    component: Word | None = None
    closer: Word | None = None  # of a bracket, or of the component that it names
    in_body: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def span(self) -> Span:
        return Span(self.document, self.start, self.end)

    @property
    def is_name(self) -> bool:
        return NAME.fullmatch(self.text) is not None

    @property
    def name(self) -> str:
        """What it spells: a text without its quotes, or the last part of a dotted name."""
        if len(self.text) > 1 and self.text[0] == self.text[-1] == '"':
            return unquote(self.text)
        return self.text.rpartition(".")[2].removeprefix("$")

    @property
    def keyword(self) -> str:
        """The first word of its statement."""
        return self.first.text if self.first else ""

    @property
    def callee(self) -> Word | None:
        """The name in whose parentheses it stands."""
        name = self.bracket.before if self.bracket and self.bracket.text == "(" else None
        return name if name and name.is_name else None

    @property
    def position(self) -> int:
        """How many commas come before it in its bracket."""
        position, word = 0, self.before
        while word and word is not self.bracket:
            if word.text == "," and word.bracket is self.bracket:
                position += 1
            word = word.before
        return position

    def arguments(self) -> list[Word]:
        """Of the arguments in the parentheses after it, those that start with a name or a text: each by that word."""
        bracket, found = self.after, []
        word = bracket.after if bracket and bracket.text == "(" else None
        while word and bracket and word is not bracket.closer and word.first is self.first:
            if word.bracket is bracket and word.follows("(", ",") and (word.is_name or word.text[0] == '"'):
                found.append(word)
            word = word.after
        return found

    def follows(self, *texts: str) -> bool:
        return self.before is not None and self.before.text in texts

    def precedes(self, *texts: str) -> bool:
        return self.after is not None and self.after.text in texts

    def statement(self) -> Iterator[Word]:
        """The words of its statement. The lines of the preprocessor inside that are statements of their own."""
        word = self.first
        while word and (word.first is self.first or word.keyword.startswith("#")):
            if word.first is self.first:
                yield word
            word = word.after


class Words:
    def __init__(self, document: Document, dialect: str) -> None:
        self.document, self.dialect = document, dialect
        self.all: list[Word] = []
        self.comments: list[tuple[int, int]] = []
        self.named: dict[str, list[Word]] = defaultdict(list)
        self._read()
        self._starts = [word.start for word in self.all]

    def _read(self) -> None:
        structure, word, directive_end = _Structure(), None, -1
        macro = structure
        for found in re.finditer(PATTERNS[self.dialect], self.document.text):
            if found[1] is None:
                self.comments.append(found.span())
                continue
            word = Word(found[1], self.document, found.start(), word)
            if word.before:
                word.before.after = word
            if word.text[0] == "#" and word.start > directive_end:
                macro, directive_end = _Structure(), _end_of_directive(word)
            if word.start < directive_end:
                macro.add_to_statement(word)
            else:
                structure.add(word)
            self.all.append(word)
            if word.text not in CONNECTIVES:
                self.named[word.name].append(word)

    def ending_before(self, offset: int) -> Word | None:
        """The last word that starts before the offset."""
        position = bisect_right(self._starts, offset - 1)
        return self.all[position - 1] if position else None

    def at(self, offset: int) -> Word | None:
        """The name or text that the cursor is in, or just after."""
        for word in (self.ending_before(offset + 1), self.ending_before(offset)):
            if word and offset <= word.end and (word.is_name or word.text[0] == '"'):
                return word
        return None

    def is_prose(self, offset: int) -> bool:
        """Whether the cursor is in a comment or a text."""
        if (word := self.ending_before(offset)) and word.text[0] in '"“„':
            is_closed = len(word.text) > 1 and word.text[-1] in '"”“'
            if offset < word.end or (offset == word.end and not is_closed):
                return True
        return any(start < offset <= end for start, end in self.comments)


def words_of(document: Document, dialect: str) -> Words:
    """Those of each file's latest text are kept, since an edit leaves the other files of a program as they were."""
    latest = _latest(document.name, dialect)
    if not latest or latest[0].document != document:
        latest[:] = [Words(document, dialect)]
    return latest[0]


@lru_cache(512)
def _latest(_name: str, _dialect: str) -> list[Words]:
    return []


def _end_of_directive(word: Word) -> int:
    found = REST_OF_DIRECTIVE.match(word.document.text, word.start)
    return found.end() if found else word.end


class _Structure:
    """Follows the statements and brackets, one word at a time."""

    def __init__(self) -> None:
        self.first: Word | None = None
        self.last: Word | None = None
        self.brackets: list[Word] = []
        self.components: list[Word] = []
        self.in_body = False

    def add(self, word: Word) -> None:
        if self.starts_statement(word):
            self.first, self.brackets, self.in_body = None, [], False
        word.component = self.components[-1] if self.components else None
        if word.text == "{" and self.first and self.first.text == ".comp" and self.first.after:
            word.first, self.components, self.first = self.first, [*self.components, self.first.after], None
        elif word.text == "}" and self.components and not any(bracket.text == "{" for bracket in self.brackets):
            word.first = self.components.pop().closer = word
            self.first, self.brackets = None, []
        else:
            self.add_to_statement(word)
        self.last = word

    def add_to_statement(self, word: Word) -> None:
        word.first = self.first = self.first or word
        word.in_body = self.in_body = self.in_body or word.text == ":-"
        if word.text in (")", "]", "}") and self.brackets:  # any of them will do, as an interval is `[From, To)`
            self.brackets.pop().closer = word
        word.bracket = self.brackets[-1] if self.brackets else None
        if word.text in ("(", "[", "{"):
            self.brackets.append(word)

    def starts_statement(self, word: Word) -> bool:
        if not (self.first and self.last) or (word.text[0] == "." and word.text[1:2].isalpha()):
            return True
        if self.last.text == ".":
            return True
        text = word.document.text
        is_atom = word.is_name and text[word.end : word.end + 1] == "("
        if self.first.text[0] == ".":  # Soufflé ends a directive with no sign
            goes_on = self.brackets or self.first is self.last or self.last.text in CONNECTIVES - {">"}
            return is_atom and not goes_on
        # The full stop may be yet to be typed.
        if text[word.start - 1] != "\n" or self.last.text in CONNECTIVES or self.last.text in KEYWORDS:
            return False
        return not self.brackets if word.text in OPENERS else is_atom and word.text not in KEYWORDS
