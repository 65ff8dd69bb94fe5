"""Program text that knows where each of its characters came from."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from lemmasql.errors import Document, Span


class Verbatim(Span):
    """Text that the preprocessor left as it was, so that each of its characters still has a place of its own."""


class Text(NamedTuple):
    """What the parser reads. After the preprocessor, the piece at each of `starts` stands for one of `origins`."""

    document: Document
    starts: Sequence[int] = ()
    origins: Sequence[Span] = ()

    def span(self, start: int, end: int) -> Span:
        if not self.starts:
            return Span(self.document, start, end)
        piece = bisect_right(self.starts, start) - 1
        origin = self.origins[piece]
        if isinstance(origin, Verbatim):
            shift = origin.start - self.starts[piece]
            if end + shift <= origin.end:
                return Span(origin.document, start + shift, end + shift)
            origin = Span(origin.document, start + shift, origin.end)
        return origin if end <= start + 1 else join(origin, self.span(end - 1, end))


def join(first: Span, last: Span) -> Span:
    return first.to(last) if first.document is last.document and first.start <= last.start else first
