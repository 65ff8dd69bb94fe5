"""Long texts as passages, which are indexed and quoted one by one."""

from __future__ import annotations

import re
from collections.abc import Iterator

LONGEST_PASSAGE = 600  # characters
SENTENCE_END = re.compile(r"(?<=[^\d][.!?])\s+|(?<=[\u3002\uff01\uff1f\n])")  # the `1.` of a list ends nothing


def passages(text: str, longest: int = LONGEST_PASSAGE) -> list[str]:
    """Splits the text between sentences, into passages of about equal length. Each is on one line.

    >>> passages("One two three. Four five. Six seven eight nine.", 30)
    ['One two three. Four five.', 'Six seven eight nine.']
    """
    whole = " ".join(text.split())
    if len(whole) <= longest:
        return [whole]
    even_length = len(whole) / -(-len(whole) // longest)
    found = [""]
    for sentence in _sentences(text, longest):
        if found[-1] and (len(found[-1]) >= even_length or len(found[-1]) + 1 + len(sentence) > longest):
            found.append(sentence)
        else:
            found[-1] = f"{found[-1]} {sentence}".lstrip()
    return found


def _sentences(text: str, longest: int) -> Iterator[str]:
    """A sentence that is too long is split between words or, where it has no spaces, anywhere."""
    piece = re.compile(rf"\S.{{0,{longest - 1}}}(?= |$)|\S{{{longest}}}")
    for sentence in SENTENCE_END.split(text):
        yield from piece.findall(" ".join(sentence.split()))
