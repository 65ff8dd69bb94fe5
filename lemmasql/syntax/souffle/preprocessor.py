"""`#include`, `#define` and `#if`, through pcpp."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from io import StringIO
from itertools import accumulate
from pathlib import Path
from typing import Any, NoReturn

from pcpp import Preprocessor

from lemmasql.errors import Document, Span
from lemmasql.syntax.files import Files, relative_path
from lemmasql.syntax.parsers import Problems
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
    preprocessor = _Preprocessor(document, files)
    try:
        for folder in includes:
            preprocessor.add_path(str(folder))
        for macro in ["RAM_DOMAIN_SIZE=32", *macros]:
            preprocessor.define(macro.replace("=", " ", 1) if "=" in macro else f"{macro} 1")
        preprocessor.parse(document.text, str(path or "rules"))
        tokens = [token for token in iter(preprocessor.token, None) if token.type != preprocessor.t_LINECONT]
    except RecursionError:
        raise invalid("macro", "macros are nested too deeply", preprocessor.place, "flatten them") from None
    except (IndexError, AttributeError, TypeError):  # pcpp's answer to a directive that lacks its operand
        raise invalid("macro", "this directive is malformed", preprocessor.place, "write it as in C") from None
    pieces = [str(token.value) for token in tokens]
    starts = [0, *accumulate(map(len, pieces))][:-1]
    return Text(Document(document.name, "".join(pieces)), starts, [token.source for token in tokens])


class _Preprocessor(Preprocessor):  # type: ignore[misc]
    """A token's `source` is its span. pcpp gives an expansion the source of the macro's name, where it is used."""

    def __init__(self, document: Document, files: Files) -> None:
        super().__init__()
        self.files = files
        self.opened = document
        self.place = Span(document, 0, 0)
        self.expanded = 0

    def group_lines(self, input: str, abssource: str) -> Iterator[list[Any]]:
        # `input` has had its trigraphs replaced, which Soufflé does not do.
        return self._lines(Document(self.opened.name, self.opened.text.replace("\r\n", "\n").lstrip("\ufeff") + "\n"))

    def _lines(self, document: Document) -> Iterator[list[Any]]:
        lexer = self.lexer.clone()
        lexer.input(document.text)
        lexer.lineno = 1
        line = []
        for token in iter(lexer.token, None):
            token.source = Span(document, token.lexpos, token.lexpos + len(token.value))
            line.append(token)
            if token.type in self.t_WS and token.value == "\n":
                yield line
                line = []
        if line:
            yield line

    def expand_macros(self, tokens: list[Any], expanding_from: Sequence[str] = ()) -> list[Any]:
        if expanding_from:
            self.expanded += len(tokens) + 1
        if self.expanded > MOST_EXPANDED_TOKENS:
            message = f"macros expand to more than {MOST_EXPANDED_TOKENS:,} tokens"
            raise invalid("macro", message, self.place, "move the data to a facts file")
        expansion: list[Any] = super().expand_macros(tokens, list(expanding_from))
        return expansion

    def on_directive_handle(self, directive: Any, *context: Any) -> Any:
        self.place = directive.source
        return super().on_directive_handle(directive, *context)

    def on_directive_unknown(self, directive: Any, tokens: list[Any], *context: Any) -> bool:
        if directive.value == "error":
            message = "#error " + "".join(token.value for token in tokens)
            raise invalid("macro", message, self.place, "define the macros that the program needs")
        if directive.value not in ("pragma", "warning", "line") and not directive.value.isdigit():
            remedy = "a comment starts with `//` in Soufflé's dialect"
            raise invalid("macro", f"unknown directive `#{directive.value}`", self.place, remedy)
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
        raise invalid("include", f"cannot find `{name}`", self.place, remedy)

    def on_error(self, file: object, line: int, message: str) -> NoReturn:
        place = file if isinstance(file, Span) else self.place
        raise invalid("macro", message.strip(), place, "write directives and macros as in C")
