"""The encoding of a file that is not UTF-8."""

from __future__ import annotations

import re

import chardet

WESTERN = "cp1252"
WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
RIVALS = ("cp1250", "cp1251", "cp1253", "cp1254", "cp1257", "cp850", "mac-roman", "cp932", "gb18030", "cp949")
SURE = (WESTERN, *WIDE)
TELLING_WORD = rb"[a-zA-Z]{0,9}[\x80-\xff][a-zA-Z\x80-\xff]*"


def likely_encoding(data: bytes) -> str | None:
    """Callers decode only with an encoding that is in `SURE`. Any other is a suggestion for an error message."""
    if b"\0" in data:
        return chardet.detect(data, include_encodings=WIDE, no_match_encoding=None, compat_names=False)["encoding"]
    words = b" ".join(dict.fromkeys(re.findall(TELLING_WORD, data)))
    guesses = chardet.detect_all(words, True, include_encodings=(WESTERN, *RIVALS), compat_names=False)
    as_western = words.decode(WESTERN, "ignore")
    alike = [g["confidence"] for g in guesses if words.decode(g["encoding"] or WESTERN, "replace") == as_western]
    # A few names can look as Czech as they do Danish, so only a clear lead counts against Windows-1252.
    if 0.8 * guesses[0]["confidence"] - max(alike, default=0) > 0.01:
        return guesses[0]["encoding"]
    has_utf8 = not words.decode("utf-8", "ignore").isascii()  # a stray byte must not garble the rest
    return None if has_utf8 or re.search(rb"[\x80-\xff]{4}", words) else WESTERN


def doubtful_word(data: bytes) -> tuple[str, str, str] | None:
    """Finds a word that another Latin code page reads differently. Returns our reading, that page, and its reading."""
    for word in dict.fromkeys(re.findall(TELLING_WORD, data)):
        for rival in ("cp1250", "cp1254", "cp1257"):
            western, other = word.decode(WESTERN, "replace"), word.decode(rival, "replace")
            if other != western and other.isalpha() and len(word) > 1:  # a lone `£` is no word
                return western, rival, other
    return None
