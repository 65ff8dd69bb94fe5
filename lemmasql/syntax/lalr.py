"""Runs the LALR tables that Lark has made of a grammar, and gives what Lark's own parser would.

A parser is in one state at a time, and keeps the states that led there on a stack. For the next token, the state's
table says either to *shift* it onto the stack, or first to *reduce*: to take the parts of a production off the stack,
and put one value there in their place.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from lemmasql.errors import Document, Span
from lemmasql.syntax.files import package_folder

END = "$END"  # the terminal that follows the last token
STRAY = ""  # the type of a character that starts no terminal


class Token(str):
    __slots__ = ("document", "end", "start", "type")

    type: str
    document: Document
    start: int
    end: int

    @property
    def span(self) -> Span:
        return Span(self.document, self.start, self.end)


def make_token(type: str, span: Span) -> Token:
    token = Token(span.text)
    token.type, (token.document, token.start, token.end) = type, span
    return token


class Tree:
    """What a production gives where there is no builder. Each of its `children` is a tree or a token."""

    __slots__ = ("children", "data")

    def __init__(self, data: str, *children: Any) -> None:
        self.data, self.children = data, children

    def parts(self) -> list[Tree | Token]:
        """Itself and all that is in it, level by level."""
        parts: list[Tree | Token] = [self]
        for part in parts:  # the loop also visits the parts that it appends
            parts += part.children if isinstance(part, Tree) else ()
        return parts


class UnexpectedToken(Exception):
    def __init__(self, token: Token) -> None:
        self.token = token


class Terminal(NamedTuple):
    """Its `keywords` are the words that its pattern matches, and that are terminals of their own where those fit."""

    name: str
    pattern: str
    keywords: dict[str, str]


class Production(NamedTuple):
    """`shape` says how its parts become the arguments of `build`: `+` keeps a part, `-` drops it, `*` spreads its
    list, and `0` adds a None for an optional part that is absent. With no `build`, it gives the list of them.
    """

    symbol: str
    size: int
    shape: str
    passes_one_on: bool  # a single argument is the result
    build: Callable[..., Any] | None


class Grammar:
    """The tables of grammar/NAME.lark. A `builder` has a method for each production, which takes its parts.

    Each of `states` has, for a symbol, the number of the next state or the production to reduce by.
    """

    def __init__(self, name: str, builder: object = None) -> None:
        tables = json.loads((package_folder("lemmasql.grammar") / f"{name}.tables.json").read_bytes())
        productions = []
        for symbol, method, shape, passes_one_on in tables["productions"]:
            build = None if symbol.startswith("_") else getattr(builder, method, partial(Tree, method))
            productions.append(Production(symbol, len(shape.replace("0", "")), shape, passes_one_on, build))
        self.states: list[dict[str, Any]] = []
        for actions, reductions in tables["states"]:
            for number, symbols in reductions:
                actions |= dict.fromkeys(symbols.split(), productions[number])
            self.states.append(actions)
        self.starts = {start: (first, last) for start, first, last in tables["starts"]}
        self.terminals = [Terminal(*terminal) for terminal in tables["terminals"]]
        self.keywords = {terminal.name: terminal.keywords for terminal in self.terminals if terminal.keywords}
        self._ignored = f"(?:{'|'.join(tables['ignored'])})*+"
        self._scanners: dict[tuple[str, ...], re.Pattern[str]] = {}
        self.risen = cache(self._risen)
        self.scan = self.scanner(self.terminals).match

    def _risen(self, below: int, state: int, terminal: str) -> int:
        """The state once a value has passed unchanged through all the productions that it can, as a plain term does
        through each level of precedence.
        """
        while type(action := self.states[state].get(terminal)) is Production:
            if not action.passes_one_on or action.shape != "+":
                break
            state = self.states[below][action.symbol]
        return state

    def scanner(self, terminals: list[Terminal]) -> re.Pattern[str]:
        """Matches what is ignored, and then the first terminal that fits, which gives its name to the last group."""
        names = tuple(terminal.name for terminal in terminals)
        if names not in self._scanners:
            covered = {name for terminal in terminals for name in terminal.keywords.values()}
            # With its group at the end, `re` can rule out a choice by looking at one character.
            choices = [f"(?:{pattern})(?P<{name}>)" for name, pattern, _ in terminals if name not in covered]
            self._scanners[names] = re.compile(f"{self._ignored}()(?:{'|'.join([*choices, ''])})")
        return self._scanners[names]


class Parser:
    """Parses a document from its `position` on. After an error, both that and the stack may be changed to go on."""

    def __init__(self, grammar: Grammar, document: Document, start: str) -> None:
        self.grammar, self.document, self.position = grammar, document, 0
        first, self.final_state = grammar.starts[start]
        self.stack: list[int] = [first]
        self.values: list[Any] = []
        self.token = make_token(STRAY, Span(document, 0, 0))  # the last one that was read

    @property
    def choices(self) -> dict[str, Any]:
        return self.grammar.states[self.stack[-1]]

    def run(self) -> Any:
        """Raises `UnexpectedToken`, or whatever the builder raises."""
        while (token := self._read()) is not None:
            self.token = token
            self.feed(token)
        self.feed(make_token(END, self.token.span))
        return self.values[-1]

    def _read(self) -> Token | None:
        """The next token, out of the terminals that can stand here. So `in` is a name wherever it can be no operator.

        Nearly always that is also the first of all terminals to match, which spares us a pattern for each state.
        """
        grammar, text = self.grammar, self.document.text
        choices = grammar.states[self.stack[-1]]
        found: Any = grammar.scan(text, self.position)
        start, type = found.start(1), found.lastgroup
        if type is None and start == len(text):
            return None
        if type not in choices:
            unexpected = Span(self.document, start, max(found.end(), start + 1))
            found = grammar.scanner([each for each in grammar.terminals if each.name in choices]).match(text, start)
            if found.lastgroup is None:
                keyword = grammar.keywords.get(type, {}).get(unexpected.text)
                raise UnexpectedToken(make_token(keyword or type or STRAY, unexpected))
            type = found.lastgroup
        self.position = end = found.end()
        token = Token(text[start:end])
        if type in grammar.keywords and (keyword := grammar.keywords[type].get(token)) in choices:
            type = keyword
        token.type, token.document, token.start, token.end = type, self.document, start, end
        return token

    def feed(self, token: Token) -> None:
        states, stack, values, terminal = self.grammar.states, self.stack, self.values, token.type
        while type(action := states[stack[-1]].get(terminal)) is Production:
            symbol, size, shape, passes_one_on, build = action
            if passes_one_on and shape == "+":
                stack[-1] = self.grammar.risen(stack[-2], stack[-1], terminal)
                continue
            parts = []
            if size:
                parts = values[-size:]
                del stack[-size:], values[-size:]
            if shape.strip("+"):
                parts = _arranged(parts, shape)
            values.append(parts[0] if passes_one_on and len(parts) == 1 else build(*parts) if build else parts)
            stack.append(states[stack[-1]][symbol])
            if terminal == END and stack[-1] == self.final_state:
                return
        if action is None:
            raise UnexpectedToken(token)
        stack.append(action)
        values.append(token)

    def accepts(self, terminal: str) -> bool:
        """A state may list a terminal that fits only in other surroundings, which shows once it has reduced."""
        states, stack = self.grammar.states, list(self.stack)
        while type(action := states[stack[-1]].get(terminal)) is Production:
            del stack[len(stack) - action.size :]
            stack.append(states[stack[-1]][action.symbol])
            if terminal == END and stack[-1] == self.final_state:
                return True
        return action is not None


def _arranged(parts: list[Any], shape: str) -> list[Any]:
    arranged: list[Any] = []
    remaining = iter(parts)
    for fate in shape:
        part: Any = None if fate == "0" else next(remaining)
        if fate == "*" and not arranged:
            arranged = part  # a repetition grows at its end, so copying it each time would take quadratic time
        elif fate == "*":
            arranged += part
        elif fate != "-":
            arranged.append(part)
    return arranged
