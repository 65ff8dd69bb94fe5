"""Lets goals and facts name Soufflé's relations, such as `VarPointsTo` or `basic.Subtype`.

Goals and facts are always in our own dialect, whose grammar would read the first as a variable, and the second as
two statements.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from lemmasql.errors import Document, Span
from lemmasql.syntax.lalr import STRAY, Grammar, Parser, Token, make_token

# The group `call` is set if arguments follow the name, and `alone` if the end of a statement does.
NAME = r"((?:[^\W\d]|\?)[\w?]*+(?:\.(?:[^\W\d]|\?)[\w?]*+)*+)(?:(?P<call>\s*\()|(?P<alone>\s*(?:\.|\Z)))?"


def is_foreign(name: str) -> bool:
    """
    >>> [name for name in ("edge", "Edge", "main.edge", "_edge", "is?") if is_foreign(name)]
    ['Edge', 'main.edge', '_edge', 'is?']
    """
    return not name.isidentifier() or name[0].isupper() or name[0] == "_"


class ForeignNameParser(Parser):
    """Reads a foreign name that `is_relation` accepts as a plain name, wherever it can be no value."""

    def __init__(self, grammar: Grammar, document: Document, start: str, is_relation: Callable[[str], bool]) -> None:
        super().__init__(grammar, document, start)
        self._is_relation, self._match_name = is_relation, re.compile(NAME).match

    def _read(self) -> Token | None:
        text = self.document.text
        if "NAME" in self.choices and (scanned := self.grammar.scan(text, self.position)):
            found = self._match_name(text, scanned.start(1))
            if found and is_foreign(found[1]) and self._is_relation(found[1]):
                starts_statement = self.token.type in (STRAY, "END")
                if found["call"] or (starts_statement and found["alone"] is not None):
                    self.position = found.end(1)
                    return make_token("NAME", Span(self.document, *found.span(1)))
        return super()._read()
