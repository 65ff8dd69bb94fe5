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
LEAST_FIT = 0.85  # of the older one's own score
CLOSE_COSINE = 0.45
CHANGE = phrases(
    "now(?:adays)?", "no longer", "any ?more", "not", "new", "instead", "these days", "currently", "actually", "since",
    "correction", "updated?", "became", "left", "quit", "sold", "reset", "cut", "got", "turned", "took over",
    "went (?:up|down)", "(?:chang|mov|switch|replac|renam|migrat|relocat|transferr|upgrad|downgrad|rais|lower|increas|"
    "decreas|reduc|extend|postpon|delay|reschedul|cancell?|promot|dropp|stopp|resolv|fix|reopen|revert|revis)ed",
)  # fmt: skip
ADDITION = phrases("also", "too", "as well", "another", "in addition")


class _Statement(NamedTuple):
    hit: Scored
    terms: frozenset[str]
    names: frozenset[str]  # and numbers
    first: str  # its first term, which is often its subject


def newer_first(ranked: Sequence[Scored], question: Question, others: Sequence[Scored]) -> list[Scored]:
    """Puts a memory directly before the best one that it may have replaced, and marks that one.

    It may come from the `others`, which fit the question too little to be shown otherwise.
    """
    pool = {hit.node.id: hit for hit in (*ranked[:MOST_NEWER], *others[:MOST_NEWER])}
    statements = [_read(hit) for hit in pool.values() if hit.node.kind != "episode" and hit.node.op != "triple"]
    asked, ordered = frozenset(question.terms), dict[str, Scored]()
    successors = {
        older.hit.node.id: sorted(
            (newer.hit for newer in statements if _may_replace(newer, older, asked)),
            key=lambda hit: (hit.node.since, hit.node.number),
            reverse=True,
        )
        for older in statements[:MOST_OLDER]
    }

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
    found = terms(hit.node.text)
    named = (term for name in names(hit.node.text) for term in terms_of_word(name)[:1])
    return _Statement(
        hit, frozenset(found), frozenset([*named, *filter(str.isdigit, found)]), found[0] if found else ""
    )


def _may_replace(newer: _Statement, older: _Statement, asked: frozenset[str]) -> bool:
    """It must be later, be about what the question names, and either tell of a change or fit the question as well."""
    new, old = newer.hit.node, older.hit.node
    if (new.since, new.number) <= (old.since, old.number) or new.event == old.event:
        return False
    if new.text.endswith("?") or ADDITION.search(new.text) or not older.names & asked <= newer.terms:
        return False
    if older.first in asked and older.first not in newer.terms and newer.first not in older.terms:
        return False  # "Billing now listens on 90" says nothing of "Search listens on 70"
    share = len(newer.terms & older.terms) / max(1, min(len(newer.terms), len(older.terms)))
    if CHANGE.search(new.text) and max(len(newer.terms), len(older.terms)) <= LONGEST_STATEMENT:
        return share >= LEAST_SHARED_IF_CHANGED or newer.hit.cosine_with(older.hit) >= CLOSE_COSINE
    fits_as_well = older.terms & asked <= newer.terms and newer.hit.own >= LEAST_FIT * older.hit.own > 0
    return share >= LEAST_SHARED and fits_as_well
