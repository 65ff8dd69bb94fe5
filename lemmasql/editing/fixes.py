"""Turns a "did you mean" into an edit. An error's place may be wider than the misspelt word, or lie beside it."""

from __future__ import annotations

import re

from lemmasql.editing.descriptions import spelt
from lemmasql.editing.renaming import Edit
from lemmasql.editing.symbols import Symbols, relation_of_column
from lemmasql.editing.words import Word
from lemmasql.errors import Diagnostic, Span, Suggestion
from lemmasql.syntax.constants import quote


def correction(problem: Diagnostic, symbols: Symbols) -> Edit | None:
    span, help = problem.span, problem.help
    words = symbols.files.get(span.document.name)
    if not (isinstance(help, Suggestion) and words and (first := words.ending_before(span.start + 1))):
        return None
    # Of several words that fit, one in the error's place is the likeliest.
    for word in sorted(first.statement(), key=lambda word: not _is_in(word, span)):
        if edit := _corrected(word, problem, help, symbols):
            return edit
    return None


def _is_in(word: Word, span: Span) -> bool:
    return word.start < span.end and span.start < word.end


def _corrected(word: Word, problem: Diagnostic, help: Suggestion, symbols: Symbols) -> Edit | None:
    if problem.code == "missing-file":  # the suggestion is for the last part of the path
        is_path = word.text[0] == '"' and re.split(r"[/\\]", word.name)[-1] == help.given
        return Edit(word.span, quote(word.name.removesuffix(help.given) + help.meant)) if is_path else None
    if problem.code == "unknown-column":
        relation = relation_of_column(word)
        fits = relation and word.name == help.given and (_is_in(word, problem.span) or _is_in(relation, problem.span))
        return Edit(word.span, spelt(help.meant) if symbols.dialect == "lemmasql" else help.meant) if fits else None
    is_near = _is_in(word, problem.span) or (word.keyword == ".type" and not word.precedes(":", "{"))
    if not is_near or any(word in symbol.declarations for symbol in symbols.meanings(word)):
        return None
    if problem.code == "type":  # only the field of a record has a suggestion, and its name is a value
        is_field = word.name == help.given and word.precedes(":", "]")
        is_plain = word.is_name and spelt(help.meant) == help.meant and help.meant[0].islower()
        return Edit(word.span, help.meant if is_plain else quote(help.meant)) if is_field else None
    if word.text.removeprefix("$") != help.given:
        return None
    return Edit(word.span._replace(start=word.end - len(help.given)), _as_written_in(word, help.meant, symbols))


def _as_written_in(word: Word, name: str, symbols: Symbols) -> str:
    """A component names what it declares or inherits without an instance, or all instances would share one's."""
    if not word.component or "." in word.text:
        return name
    bare = name.rpartition(".")[2]
    homes = (each.component for symbol in symbols if symbol.name == bare for each in symbol.declarations)
    has_base = any(each.text == ":" for each in word.component.statement())
    return bare if has_base or word.component in homes else name
