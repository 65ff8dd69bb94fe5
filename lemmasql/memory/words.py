"""Texts as terms, names and tokens."""

from __future__ import annotations

import re
import threading
import unicodedata
from functools import lru_cache
from hashlib import blake2b

import Stemmer

MOST_CUES = 8
COMPARED = 2000  # the characters of a text whose words are compared by meaning
STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being between both but by can could d
    did didn do does doesn doing don during each else ever for from had has have having he her here hers herself him
    himself his how i if in into is isn it its itself just ll m many me might more most much must my myself no nor not
    now of on once only or other our ours ourselves own re s same shall she should so some such t than that the their
    theirs them themselves then there these they this those through to too until ve very was wasn we were what when
    where whether which while who whom whose why will with would you your yours yourself
    """.split()  # noqa: SIM905
)
UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
LETTER = rf"(?:[^\W_{UNSPACED}]|[\u064b-\u065f\u0900-\u0963\u0966-\u0dff])"  # some scripts write vowels as marks
WORD = re.compile(rf"([{UNSPACED}]+)|{LETTER}+(?:[-_./]{LETTER}+)*")
ASCII_WORD = re.compile(r"[a-zA-Z0-9]+(?:[-_./][a-zA-Z0-9]+)*")  # the same, several times as fast
JOINER = re.compile(r"[-_./]")
ACCENT = re.compile("[\u0300-\u036f]")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f\n])")

_stemmer, _stemming = Stemmer.Stemmer("english"), threading.Lock()


def tokens(text: str) -> int:
    """An estimate: four characters, other than spaces, to a token."""
    return -(-sum(map(len, text.split())) // 4)


def clip(text: str, most: int) -> str:
    """Puts the text on one line, and cuts it at `most` bytes."""
    line = " ".join(text.split())
    data = line.encode()
    return line if len(data) <= most else data[:most].decode(errors="ignore") + "..."


def digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=10).hexdigest()


def code(*parts: object) -> int:
    """A digest that fits an `int` column."""
    return int(digest(*parts)[:15], 16)


def words(text: str) -> list[str]:
    """Splits a text into words, keeping case and dropping accents. An unspaced script gives pairs of characters."""
    if text.isascii():
        return ASCII_WORD.findall(text)
    found: list[str] = []
    for word in WORD.finditer(unicodedata.normalize("NFC", ACCENT.sub("", unicodedata.normalize("NFKD", text)))):
        found += [run[n : n + 2] for n in range(max(1, len(run) - 1))] if (run := word[1]) else [word[0]]
    return found


@lru_cache(maxsize=10_000)
def terms_of_word(word: str) -> tuple[str, ...]:
    """The search terms of a word: its stem, or a compound followed by its parts. A stop word has none."""
    folded = word.casefold()
    if len(parts := JOINER.split(folded)) > 1:
        return (folded, *(term for part in parts if not part.isdigit() for term in terms_of_word(part)))
    if folded in STOP_WORDS:
        return ()
    with _stemming:
        return (_stemmer.stemWord(folded),)


def terms(text: str) -> list[str]:
    """
    >>> terms("The caches of ledger-db use port 8080")
    ['cach', 'ledger-db', 'ledger', 'db', 'use', 'port', '8080']
    """
    return [term for word in words(text) for term in terms_of_word(word)]


def plain_words(text: str) -> list[str]:
    """The words to compare by meaning. Identifiers are left out, as a model finds `svc12` much like `svc13`.

    >>> plain_words("The Puppy chewed ledger-db, svc12 and 8080")
    ['puppy', 'chewed']
    """
    lowered = dict.fromkeys(words(text[:COMPARED].lower()))
    return [word for word in lowered if 2 < len(word) < 30 and word.isalpha() and word not in STOP_WORDS]


def names(text: str) -> list[str]:
    """The words that look like names: those with a capital inside a sentence, and identifiers such as `db_2`."""
    sentences = map(words, SENTENCE_END.split(text))
    return list(
        dict.fromkeys(word for sentence in sentences for n, word in enumerate(sentence) if _is_name(word, n == 0))
    )


@lru_cache(maxsize=10_000)
def _is_name(word: str, is_first: bool) -> bool:
    has_capital = word.lower() != word and not (is_first and word.istitle())
    return bool(terms_of_word(word) and (has_capital or (word[0].isalpha() and re.search(r"[\d_./]", word))))


def cues(text: str) -> list[str]:
    """What a text is about: its first word, which is often its subject, then its names, then its longest words."""
    content = [word for word in words(text) if terms_of_word(word)]
    ordered = [*content[:1], *names(text), *sorted(content, key=len, reverse=True)]
    return list(dict.fromkeys(map(str.casefold, ordered)))[:MOST_CUES]


def phrases(*listed: str) -> re.Pattern[str]:
    """A pattern that finds any of the phrases as whole words, in any letter case."""
    return re.compile(r"(?<![\w-])(?:" + "|".join(listed).replace(" ", r"\s+") + r")(?![\w-])", re.IGNORECASE)


def excerpt(text: str, wanted: frozenset[str], most: int) -> str:
    """The part of the text, within `most` bytes, that starts at the sentence with the most of the wanted terms."""
    step = max(1, most // 16)
    pieces = [
        " ".join(sentence[start : start + step])
        for sentence in map(str.split, SENTENCE_END.split(text))
        for start in range(0, len(sentence), step)
    ]
    best = max(range(len(pieces)), key=lambda n: len(wanted.intersection(terms(pieces[n]))), default=0)
    return ("..." if best else "") + clip(" ".join(pieces[best : best + most]), most)
