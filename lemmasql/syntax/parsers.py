"""Builds the LALR parsers, and words their errors."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from lark import Lark, Transformer, UnexpectedInput, UnexpectedToken
from platformdirs import user_cache_path

from lemmasql.errors import Diagnostic, Document, Span

MOST_ALTERNATIVES = 6


def package_folder(name: str) -> Path:
    return Path(import_module(name).__path__[0])


@cache
def load_parser(name: str, start: tuple[str, ...], builder: Transformer[Any, Any] | None = None) -> Lark:
    """The parser of grammar/NAME.lark. Its tables take longer to build than a small program takes to run."""
    tables: str | bool = False
    with suppress(OSError):
        # Lark's own default is the shared temporary folder, where another user could plant a pickle.
        tables = str(user_cache_path("lemmasql", ensure_exists=True) / f"{name}.parser")
    text = (package_folder("lemmasql.grammar") / f"{name}.lark").read_text(encoding="utf-8")
    return Lark(text, parser="lalr", start=list(start), transformer=builder, cache=tables)


def describe_syntax_error(error: UnexpectedInput, document: Document, words: Mapping[str, str]) -> Diagnostic:
    """`words` names terminals for people, and leaves out those not worth suggesting."""
    if not isinstance(error, UnexpectedToken):
        start = error.pos_in_stream or 0
        character = document.text[start : start + 1]
        if character == '"':
            return Diagnostic("syntax", "this text has no end", Span(document, start, start + 1), 'close it with `"`')
        shown = character if character.isprintable() else ascii(character)
        remedy = "remove it, or put the text in double quotes"
        return Diagnostic("syntax", f"unexpected character `{shown}`", Span(document, start, start + 1), remedy)
    accepted = error.accepts or error.expected
    expected = list(dict.fromkeys(word for name, word in words.items() if name in accepted))[:MOST_ALTERNATIVES]
    remedy = "expected " + " or ".join(filter(None, [", ".join(expected[:-1]), *expected[-1:]])) if expected else ""
    start, end = error.token.start_pos or 0, error.token.end_pos or 0
    if error.token.type == "$END":
        return Diagnostic("syntax", "the text ends too early", Span(document, end, end), remedy)
    return Diagnostic("syntax", f"unexpected `{error.token[:40]}`", Span(document, start, end), remedy)
