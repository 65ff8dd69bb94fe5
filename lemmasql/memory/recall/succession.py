"""Guesses from wording that a later memory replaced an earlier one. The guess orders and marks, and hides nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lemmasql.memory.recall.questions import Question
from lemmasql.memory.recall.ranking import Scored
from lemmasql.memory.words import names, phrases, terms, terms_of_word

MOST_OLDER, MOST_NEWER = 8, 40  # of the best memories, those that are compared
LEAST_SHARED = 0.5  # of the shorter text's terms
LEAST_SHARED_IF_CHANGED = 0.2
LONGEST_STATEMENT = 25  # terms; two longer texts share many by chance, and must share more
LONGEST_NOTE = 10  # terms, of two texts that are compared by their values alone
MOST_RIVALS = 2  # with more such later texts, they are likelier to be various things said of one subject
LEAST_FIT = 0.85  # of the older one's own score
CLOSE_COSINE = 0.45
CHANGE = phrases(
    "now(?:adays)?", "no longer", "any ?more", "not", "new", "instead", "these days", "currently", "actually", "since",
    "again", "as of", "this (?:morning|week|month|year)",
    r"^(?:we|i) (?:\w+ed|began|bought|chose|gave|made|put|set|took|went)",
    "correction", "updated?", "became", "left", "quit", "sold", "reset", "cut", "got", "turned", "took over",
    "went (?:up|down)", "(?:chang|mov|switch|replac|renam|migrat|relocat|transferr|upgrad|downgrad|rais|lower|increas|"
    "decreas|reduc|extend|postpon|delay|reschedul|cancell?|promot|dropp|stopp|resolv|fix|reopen|revert|revis)ed",
)  # fmt: skip
COPULA = phrases("is", "are", "was", "were")
ADDITION = phrases("also", "too", "as well", "another", "in addition")


class _Statement(NamedTuple):
    hit: Scored
    terms: frozenset[str]
    first: str  # its first term, which is often its subject
    head: frozenset[str]  # its terms before "is", if it has that word
    names: frozenset[str]
    numbers: frozenset[str]  # its terms that have a digit


def newer_first(ranked: Sequence[Scored], question: Question, others: Sequence[Scored]) -> list[Scored]:
    """Puts a memory directly before the best one that it may have replaced, and marks that one.

    It may come from the `others`, which fit the question too little to be shown otherwise.
    """
    pool = {hit.node.id: hit for hit in (*ranked[:MOST_NEWER], *others[:MOST_NEWER])}
    statements = [_read(hit) for hit in pool.values() if hit.node.kind != "episode" and hit.node.op != "triple"]
    asked, ordered = frozenset(question.terms), dict[str, Scored]()
    successors = {older.hit.node.id: _successors(older, statements, asked) for older in statements[:MOST_OLDER]}

    def place(hit: Scored, score: float) -> None:
        if hit.node.id not in ordered:
            later = successors.get(hit.node.id, [])
            for newer in later:
                place(newer, score)
            ordered[hit.node.id] = hit._replace(score=score, replaced_by=later[0].node.id if later else None)

    for hit in ranked:
        place(hit, hit.score)
    return list(ordered.values())


def _read(hit: Scored) -> _Statement:
    found, (head, *rest) = terms(hit.node.text), COPULA.split(hit.node.text, 1)
    numbers = frozenset(term for term in found if any(map(str.isdigit, term)))
    named = frozenset(term for name in names(hit.node.text) for term in terms_of_word(name)[:1]) - numbers
    first = found[0] if found else ""
    return _Statement(hit, frozenset(found), first, frozenset(terms(head) if rest else ()) - numbers, named, numbers)


def _successors(older: _Statement, statements: Sequence[_Statement], asked: frozenset[str]) -> list[Scored]:
    """The memories that may have replaced it, latest first."""
    later = [newer for newer in statements if _is_later_on_its_subject(newer, older, asked)]
    rivals = [newer for newer in later if _has_another_value(newer, older, asked)]
    found = [newer for newer in later if _reads_as_revision(newer, older, asked)] or rivals
    if found is rivals and len(rivals) > MOST_RIVALS:
        return []
    return sorted((newer.hit for newer in found), key=lambda hit: (hit.node.since, hit.node.number), reverse=True)


def _is_later_on_its_subject(newer: _Statement, older: _Statement, asked: frozenset[str]) -> bool:
    new, old = newer.hit.node, older.hit.node
    if (new.since, new.number) <= (old.since, old.number) or new.event == old.event:
        return False
    if new.text.endswith("?") or ADDITION.search(new.text) or not (older.names | older.numbers) & asked <= newer.terms:
        return False
    # "Billing now listens on 90" says nothing of "Search listens on 70".
    return older.first not in asked or older.first in newer.terms or newer.first in older.terms


def _reads_as_revision(newer: _Statement, older: _Statement, asked: frozenset[str]) -> bool:
    """It tells of a change, or has much the same words and fits the question as well."""
    share = len(newer.terms & older.terms) / max(1, min(len(newer.terms), len(older.terms)))
    if CHANGE.search(newer.hit.node.text) and max(len(newer.terms), len(older.terms)) <= LONGEST_STATEMENT:
        return share >= LEAST_SHARED_IF_CHANGED or newer.hit.cosine_with(older.hit) >= CLOSE_COSINE
    fits_as_well = older.terms & asked <= newer.terms and newer.hit.own >= LEAST_FIT * older.hit.own > 0
    return share >= LEAST_SHARED and fits_as_well


def _has_another_value(newer: _Statement, older: _Statement, asked: frozenset[str]) -> bool:
    """Two short notes on what is asked give different numbers, names or states."""
    if max(len(newer.terms), len(older.terms)) > LONGEST_NOTE or not newer.terms & older.terms & asked:
        return False
    if newer.head - older.terms and (older.head & asked) - newer.terms:
        return False  # "The billing timeout is 30" says nothing of "The billing port is 80"
    if older.head and older.head == newer.head and len(older.terms - older.head) <= 1:
        return True  # "The pool is closed", and then "The pool is open"
    pairs = ((newer.numbers, older.numbers), (newer.names, older.names))
    return any(new - older.terms - asked and old - asked for new, old in pairs)
