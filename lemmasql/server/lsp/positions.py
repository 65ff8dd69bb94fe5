"""Converts between our offsets, which count characters, and the protocol's lines and columns.

The client chooses the unit of a column. pygls' own conversions also end a line at a form feed or at U+2028, which no
editor does.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path

from lsprotocol import types

from lemmasql.errors import Document, Span

# For each of the protocol's encodings: Python's name for it, and the bytes in one of its units.
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
BYTE_ORDER_MARK = "\ufeff"


@lru_cache(128)
def _line_starts(text: str) -> list[int]:
    return [0, *(found.end() for found in re.finditer("\n", text))]


class Positions:
    def __init__(self, encoding: str) -> None:
        self.codec, self.unit = CODECS[encoding]
        # The files whose text, in the editor, starts with a byte order mark. Our documents lack it.
        self.marked: set[Path] = set()

    def width(self, text: str) -> int:
        return len(text.encode(self.codec, "surrogatepass")) // self.unit

    def margin(self, document: Document, line: int) -> int:
        """The column at which our text of a line starts."""
        return self.width(BYTE_ORDER_MARK) if line == 0 and Path(document.name) in self.marked else 0

    def position(self, document: Document, offset: int) -> types.Position:
        starts = _line_starts(document.text)
        line = bisect_right(starts, offset) - 1
        return types.Position(line, self.margin(document, line) + self.width(document.text[starts[line] : offset]))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span.document, span.start), self.position(span.document, span.end))

    def offset(self, document: Document, position: types.Position) -> int:
        """A position past the end of its line, or of the text, means that end."""
        text, starts = document.text, _line_starts(document.text)
        if position.line >= len(starts):
            return len(text)
        start, column = starts[position.line], max(0, position.character - self.margin(document, position.line))
        line = text[start : start + column].partition("\n")[0]
        return start + bisect_right(range(1, len(line) + 1), column, key=lambda n: self.width(line[:n]))
