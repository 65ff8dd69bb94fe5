"""Runs `#include`, `#define` and `#if` through pcpp, corrected to agree with mcpp, which is what Soufflé uses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from io import StringIO
from itertools import accumulate
from pathlib import Path
from typing import Any, NoReturn

from pcpp import Action, OutputDirective, Preprocessor
from pcpp.evaluator import Value

from lemmasql.errors import Diagnostic, Document, Span
from lemmasql.syntax.files import Files, relative_path
from lemmasql.syntax.parsers import Problems
from lemmasql.syntax.souffle.c_conditions import holds
from lemmasql.syntax.souffle.c_lexer import BLANK, Lexer, Scanner, Token, left_open
from lemmasql.syntax.souffle.flags import WIDE_WORDS, only_macros
from lemmasql.syntax.souffle.problems import invalid
from lemmasql.syntax.souffle.source import Text

DEEPEST_INCLUDE = 50
MOST_INCLUDES = 10_000
MOST_EXPANDED_TOKENS = 300_000


def preprocess(
    document: Document,
    path: Path | None,
    includes: Sequence[Path],
    macros: Sequence[str],
    files: Files,
    problems: Problems,
) -> Text:
    """Each of `macros` is `NAME` or `NAME=VALUE`."""
    preprocessor, tokens = _Preprocessor(document, files, problems), list[Any]()
    try:
        with problems:
            for folder in includes:
                preprocessor.add_path(str(folder))
            for macro in [f"RAM_DOMAIN_SIZE={64 if WIDE_WORDS in macros else 32}", *only_macros(macros)]:
                preprocessor.define(macro.replace("=", " ", 1) if "=" in macro else f"{macro} 1")
            preprocessor.parse(document.text, str(path or "rules"))
            tokens += iter(preprocessor.token, None)
    except RecursionError:
        preprocessor.report("macros are nested too deeply", "flatten them")
    except (IndexError, AttributeError, TypeError):  # pcpp's answer to a directive that lacks its operand
        preprocessor.report("this directive is malformed", "write it as in C")
    pieces = [f"{token.before}{token.value}{token.after}" for token in tokens]
    starts = [0, *accumulate(map(len, pieces))][:-1]
    return Text(Document(document.name, "".join(pieces)), starts, [token.source for token in tokens])


class _Preprocessor(Preprocessor):  # type: ignore[misc]
    """`place` is the directive that is being run, and `opened` the file that is about to be read."""

    hides_parentheses = False  # whether a macro opens one that it does not close

    def __init__(self, document: Document, files: Files, problems: Problems) -> None:
        super().__init__(Lexer())
        self.files, self.problems, self.evaluator = files, problems, self.evaluate
        self.opened, self.place, self.expanded = document, Span(document, 0, 0), 0

    def report(self, message: str, remedy: str, code: str = "macro", span: Span | None = None) -> None:
        self.problems.note(Diagnostic(code, message, span or self.place, remedy))

    def group_lines(self, input: str, abssource: str) -> Iterator[list[Token]]:
        """pcpp runs each directive before it asks for more lines, so `self.macros` are those that apply to them."""
        # `input` has had its trigraphs replaced, which Soufflé does not do.
        scanner = Scanner(Document(self.opened.name, self.opened.text.replace("\r\n", "\n").lstrip("\ufeff") + "\n"))
        depth, may_be_called = 0, False
        while scanner.position < len(scanner.text):
            # The arguments of a macro may go on in the next lines, or only start there.
            in_call = depth or may_be_called or self.hides_parentheses
            if not in_call and (verbatim := scanner.verbatim(self.macros.keys())):
                yield [verbatim]
                continue
            line = list(scanner.tokens())
            if (words := [token for token in line if token.type not in BLANK]) and words[0].value != "#":
                depth, may_be_called = left_open(words, depth), words[-1].type == "CPP_ID" or words[-1].value == ")"
            yield line

    def define(self, tokens: Any) -> None:
        super().define(tokens)
        self.hides_parentheses |= bool(left_open(self.tokenize(tokens) if isinstance(tokens, str) else tokens))
        macro = None if isinstance(tokens, str) else self.macros.get(tokens[0].value)
        if macro and macro.arglist is None and any(token.value == "##" for token in macro.value):
            # pcpp pastes tokens only in a macro that has parameters, so we expand a copy with an empty list of them.
            super().define([tokens[0], *self.tokenize("()"), *macro.value])
            macro.value = self.macro_expand_args(self.macros[macro.name], [])
            self.macros[macro.name] = macro

    def evaluate(self, tokens: list[Any], **hooks: Any) -> Any:
        try:
            return Value(int(holds([token.value for token in tokens if token.type not in self.t_WS])))
        except ValueError as error:
            self.report(f"this condition has no value: {error}", "write it as in C")
            return Value(0)

    def expand_macros(self, tokens: list[Any], expanding_from: Sequence[str] = ()) -> list[Any]:
        if expanding_from:
            self.expanded += len(tokens) + 1
        if self.expanded > MOST_EXPANDED_TOKENS:
            message = f"macros expand to more than {MOST_EXPANDED_TOKENS:,} tokens"
            raise invalid("macro", message, self.place, "move the data to a facts file")
        expansion: list[Any] = super().expand_macros(tokens, list(expanding_from))
        if expanding_from and expansion:  # an expansion stays apart from its neighbours: `F(1)2` is not `12`
            expansion[0], expansion[-1] = copy(expansion[0]), copy(expansion[-1])
            expansion[0].before = expansion[-1].after = " "
        return expansion

    def on_directive_handle(self, directive: Any, *context: Any) -> Any:
        self.place = directive.source
        return super().on_directive_handle(directive, *context)

    def on_directive_unknown(self, directive: Any, tokens: list[Any], *context: Any) -> bool:
        if directive.value == "error":
            message = "#error " + "".join(token.value for token in tokens)
            self.report(message, "define the macros that the program needs")
        elif directive.value not in ("pragma", "warning", "line") and not directive.value.isdigit():
            self.report(f"unknown directive `#{directive.value}`", "a comment starts with `//` in Soufflé's dialect")
        return True

    def on_file_open(self, is_system_include: bool, includepath: str) -> StringIO:
        if not self.files.exists(Path(includepath)):
            raise FileNotFoundError  # pcpp tries the next folder
        if self.include_depth > DEEPEST_INCLUDE or len(self.include_times) > MOST_INCLUDES:
            raise invalid("include", "files include each other without end", self.place, "add `#pragma once`")
        self.opened = self.files.read(Path(relative_path(includepath)), self.place)
        return StringIO(self.opened.text)

    def on_include_not_found(self, is_malformed: bool, is_system: bool, folder: str, name: str) -> NoReturn:
        remedy = "give its path in double quotes, relative to this file or to an include folder"
        self.report(f"cannot find `{name}`", remedy, "include")
        raise OutputDirective(Action.IgnoreAndRemove)

    def on_error(self, file: object, line: int, message: str) -> None:
        self.report(
            message.strip(), "write directives and macros as in C", span=file if isinstance(file, Span) else None
        )
