"""Program text that knows where each of its characters came from."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from lemmasql.errors import Document, Span


class Text(NamedTuple):
    """What the parser reads. After the preprocessor, the piece at each of `starts` stands for one of `origins`."""

    document: Document
    starts: Sequence[int] = ()
    origins: Sequence[Span] = ()

    def span(self, start: int, end: int) -> Span:
        if not self.starts:
            return Span(self.document, start, end)
        first, last = (self.origins[bisect_right(self.starts, at) - 1] for at in (start, max(start, end - 1)))
        return join(first, last)


def join(first: Span, last: Span) -> Span:
    return first.to(last) if first.document is last.document and first.start <= last.start else first
