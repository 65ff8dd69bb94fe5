"""Program text that knows where each of its characters came from."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lemmasql.errors import Document, Span
from lemmasql.syntax.souffle.problems import invalid

PREPROCESSED = re.compile(r"(^|\*/)[ \t\ufeff]*#|\\\r?$|RAM_DOMAIN_SIZE|__FILE__|__LINE__", re.MULTILINE)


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


def prepare(document: Document, path: Path | None, includes: Sequence[Path], macros: Sequence[str]) -> Text:
    if not macros and not PREPROCESSED.search(document.text):
        return Text(document)
    from lemmasql.syntax.souffle.preprocessor import preprocess

    return preprocess(document, path, includes, macros)


def read_included(path: Path, directive: Span) -> Document:
    try:
        return Document(str(path), path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise invalid("include", f"cannot read {path}: {cause}", directive, "include a readable UTF-8 file") from None
