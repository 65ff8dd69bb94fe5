"""Finds the memories for a question: by words, by meaning, and by what stands near them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lemmasql.memory import scoring
from lemmasql.memory.meaning import Meaning
from lemmasql.memory.questions import Question
from lemmasql.memory.rows import Node
from lemmasql.memory.search import Found, Matches, View
from lemmasql.memory.words import names, terms, terms_of_word

CANDIDATES = 200  # from each of words and meaning
SEEDS = 40  # whose neighbours in their traces are candidates too
SPREADING = 3  # the best, which pass some of their score to what shares a name or a link with them
ACTIVATION = 0.25  # how much they pass
FLOOR = 0.15  # the least share of the best score that is kept


class Scored(NamedTuple):
    """`own` is the part of the score that comes from its own text."""

    found: Found
    score: float
    own: float
    cosine: float = 0.0

    @property
    def node(self) -> Node:
        return self.found.node


class Ranking(NamedTuple):
    """Best first, with scores from 0 to 1. `rarity` has the question's terms that any memory has."""

    open: list[Scored]
    closed: list[Scored]
    rarity: dict[str, float]


def rank(view: View, question: Question, meaning: Meaning | None, kinds: Sequence[str], most: int) -> Ranking:
    most = max(most, CANDIDATES)
    matches = view.match(question.terms, most, kinds)
    ranked, closed = _scored(view, question, meaning, matches, kinds, most)
    spread = [it for it in _activated(view, question, ranked[:SPREADING]) if not kinds or it.node.kind in kinds]
    ranked = best_first({it.node.id: it for it in reversed(best_first([*ranked, *spread]))}.values())
    top = max(ranked[0].score if ranked else 0.0, 1e-9)
    strength = _strength(question, ranked[0], matches.rarity) if ranked else 0.0
    kept = [it._replace(score=strength * it.score / top) for it in ranked if it.score >= FLOOR * top]
    return Ranking(kept, closed, matches.rarity)


def best_first(scored: Iterable[Scored]) -> list[Scored]:
    """The later of two equals comes first."""
    return sorted(scored, key=lambda it: (round(it.score, 6), it.node.since, it.node.number), reverse=True)


def coverage(question: Question, text: str, rarity: dict[str, float]) -> float:
    """The share of the question that the text has, by the rarity of its terms. A term that none has is the rarest."""
    held, rarest = set(terms(text.replace("_", " "))) | set(terms(text)), max(rarity.values(), default=1.0)
    weights = {term: rarity.get(term, rarest) for term in question.terms}
    return sum(weight for term, weight in weights.items() if term in held) / (sum(weights.values()) or 1.0)


def _strength(question: Question, best: Scored, rarity: dict[str, float]) -> float:
    return min(1.0, max(coverage(question, best.node.text, rarity), best.cosine, 0.05))


def _scored(
    view: View, question: Question, meaning: Meaning | None, matches: Matches, kinds: Sequence[str], most: int
) -> tuple[list[Scored], list[Scored]]:
    """The open and the closed. Words that are merely alike change the order, and bring nothing in."""
    found = view.numbered(sorted({*matches.parts, *(meaning.nearest(view, most) if meaning else ())}))
    vectors = meaning.vectors(view, [it.node for it in found]) if meaning else {}
    cosines = {number: meaning.cosine(vector) for number, vector in vectors.items()} if meaning else {}
    own = scoring.own_scores(matches.scores, cosines)
    hits = [it for it in found if own[it.node.number]]
    seeds = sorted((it.node for it in hits if it.until > view.as_of), key=lambda it: -own[it.number])[:SEEDS]
    beside = view.around(seeds, max(scoring.AROUND), [it.node.number for it in hits])
    found = [it for it in (*hits, *beside) if it.node.kind != "entity_cue" and (not kinds or it.node.kind in kinds)]
    nodes = [it.node for it in found if it.until > view.as_of]
    if meaning:
        vectors |= meaning.vectors(view, [it for it in nodes if it.number not in vectors])
    parts = scoring.term_parts(matches, meaning.likeness(view, nodes) if meaning else {})
    own = scoring.own_scores({number: sum(its.values()) for number, its in parts.items()}, cosines)
    scores = scoring.in_context(nodes, question, parts, own, meaning, vectors)
    scored = [Scored(it, own[it.node.number], own[it.node.number], cosines.get(it.node.number, 0.0)) for it in found]
    return (
        best_first(it._replace(score=scores[it.node.number]) for it in scored if it.node.number in scores),
        best_first(it for it in scored if it.found.until <= view.as_of and it.own),
    )


def _activated(view: View, question: Question, seeds: Sequence[Scored]) -> list[Scored]:
    """What is one link, or one shared name, away from the best."""
    if not seeds:
        return []
    share = ACTIVATION * seeds[0].score
    others = {term for it in seeds for name in _names_in(it.node) for term in terms_of_word(name)[:1]}
    scores = view.match(sorted(others.difference(question.terms)), 4 * SPREADING).scores
    best, ids = max(scores.values(), default=0.0) or 1.0, [it.node.id for it in seeds]
    linked = {end for it in view.links(ids) if is_relation(it.kind) for end in (it.source, it.target)}
    gains = [(it, share * scores[it.node.number] / best) for it in view.numbered(sorted(scores))]
    gains += [(it, 2 * share) for it in view.named(sorted(linked.difference(ids)))]
    return [
        Scored(it, gain, 0.0)
        for it, gain in gains
        if it.until > view.as_of and it.node.id not in ids and it.node.kind != "entity_cue"
    ]


def _names_in(node: Node) -> list[str]:
    return names(node.text[:2000])[:8]


def is_relation(kind: str) -> bool:
    return kind not in ("supersedes", "contradicts", "restates")
