"""Finds the memories for a question: by words, by meaning, and by what stands near them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import exp
from typing import Any, NamedTuple

from lemmasql.memory.providers.reranker import Reranker
from lemmasql.memory.recall import scoring
from lemmasql.memory.recall.meaning import Meaning
from lemmasql.memory.recall.questions import Question
from lemmasql.memory.recall.verbs import forms_of
from lemmasql.memory.recall.view import Found, Matches, View
from lemmasql.memory.storage.rows import Node, spoken
from lemmasql.memory.words import names, terms, terms_of_word

CANDIDATES = 200  # from each of words and meaning
MOST_TIMELY = 100  # from the days that the question names
SEEDS = 40  # whose neighbours in their traces are candidates too
SPREADING = 3  # the best, which pass some of their score to what shares a name or a link with them
ACTIVATION = 0.25  # how much they pass
RERANKED = 30  # the best, which a reranker reads
RERANKING = 0.05  # the weight of its logit, beside the logarithm of the score
FLOOR = 0.15  # the least share of the best score that is kept


class Models(NamedTuple):
    """What a search has beside words."""

    meaning: Meaning | None
    reranker: Reranker | None


class Scored(NamedTuple):
    """A node that a search found. `own` is the part of its score that comes from its own text."""

    found: Found
    score: float
    own: float
    cosine: float = 0.0  # with the question
    vector: Any = None
    replaced_by: str | None = None  # a later memory that may have replaced it

    def cosine_with(self, other: Scored) -> float:
        return 0.0 if self.vector is None or other.vector is None else float(self.vector @ other.vector)

    @property
    def node(self) -> Node:
        return self.found.node


class Ranking(NamedTuple):
    """Best first, with scores from 0 to 1. `rarity` has the question's terms that any memory has."""

    open: list[Scored]
    closed: list[Scored]
    rarity: dict[str, float]
    faint: list[Scored]  # open, but scored too low to be shown for their own sake


def rank(view: View, question: Question, models: Models, kinds: Sequence[str], most: int) -> Ranking:
    most, meaning = max(most, CANDIDATES), models.meaning
    matches = view.match(question.terms, most, kinds)
    ranked, closed = _scored(view, question, meaning, matches, kinds, most)
    if models.reranker and len(ranked) > 1:
        ranked[:RERANKED] = _reranked(ranked[:RERANKED], question, models.reranker)
    spread = [hit for hit in _activated(view, question, ranked[:SPREADING]) if not kinds or hit.node.kind in kinds]
    ranked = best_first({hit.node.id: hit for hit in reversed(best_first([*ranked, *spread]))}.values())
    top = max(ranked[0].score if ranked else 0.0, 1e-9)
    strength = _strength(question, ranked[0], matches.rarity) if ranked else 0.0
    scaled = [hit._replace(score=strength * hit.score / top) for hit in ranked]
    kept = sum(hit.score >= FLOOR * top for hit in ranked)
    return Ranking(scaled[:kept], closed, matches.rarity, scaled[kept:])


def _reranked(best: Sequence[Scored], question: Question, reranker: Reranker) -> list[Scored]:
    """The places keep their scores, and the memories change places, so thresholds mean the same with no reranker."""
    logits = reranker.scores(question.text, [spoken(hit.node) for hit in best])
    merits = [hit.score * exp(RERANKING * logit) for hit, logit in zip(best, logits, strict=True)]
    order = sorted(range(len(best)), key=lambda place: -merits[place])
    return [best[place]._replace(score=former.score) for place, former in zip(order, best, strict=True)]


def best_first(scored: Iterable[Scored]) -> list[Scored]:
    """Sorts by score. Of two with equal scores, the later comes first."""
    return sorted(scored, key=lambda hit: (round(hit.score, 6), hit.node.since, hit.node.number), reverse=True)


def coverage(question: Question, text: str, rarity: dict[str, float]) -> float:
    """The share of the question's terms that the text has, each weighted by its rarity."""
    held, rarest = set(terms(text.replace("_", " "))) | set(terms(text)), max(rarity.values(), default=1.0)
    weights = {term: rarity.get(term, rarest) for term in question.terms}
    return sum(weight for term, weight in weights.items() if not held.isdisjoint(forms_of(term))) / (
        sum(weights.values()) or 1.0
    )


def _strength(question: Question, best: Scored, rarity: dict[str, float]) -> float:
    return min(1.0, max(coverage(question, best.node.text, rarity), best.cosine, 0.05))


def _scored(
    view: View, question: Question, meaning: Meaning | None, matches: Matches, kinds: Sequence[str], most: int
) -> tuple[list[Scored], list[Scored]]:
    """Scores the open and the closed candidates."""
    days = question.period and question.period.days
    timely = set(view.observed_on(*days, MOST_TIMELY) if days else ())
    found = view.numbered(sorted({*matches.parts, *timely, *(meaning.nearest(view, most) if meaning else ())}))
    vectors = meaning.vectors(view, [row.node for row in found]) if meaning else {}
    cosines = meaning.cosines([row.node for row in found], vectors) if meaning else {}
    own = scoring.own_scores(matches.scores, cosines)
    fitting = timely | {number for number, cosine in cosines.items() if cosine > scoring.LEAST_COSINE_WITH_WORDS}
    hits = {row.node.number: row for row in found if own[row.node.number] or row.node.number in fitting}
    closed = [row for row in hits.values() if row.until <= view.as_of and row.node.op != "triple"]
    for number, successor in view.successors(closed).items():  # it answers for the old memory, whatever its own words
        heir = successor.node.number
        hits[heir], inherited = successor, matches.parts.setdefault(heir, {})
        inherited |= {term: max(part, inherited.get(term, 0.0)) for term, part in matches.parts.get(number, {}).items()}
        cosines |= {heir: max(cosines.get(heir, 0.0), cosines[number])} if number in cosines else {}
    held = (row.node for row in hits.values() if row.until > view.as_of)
    beside = view.around(sorted(held, key=lambda node: -own[node.number])[:SEEDS], max(scoring.AROUND), list(hits))
    found = [row for row in (*hits.values(), *beside) if _is_wanted(row.node, kinds)]
    nodes = [row.node for row in found if row.until > view.as_of]
    if meaning:
        vectors |= meaning.vectors(view, [node for node in nodes if node.number not in vectors])
    parts = scoring.term_parts(matches, meaning.likeness(view, nodes) if meaning else {})
    own = scoring.own_scores({number: sum(shares.values()) for number, shares in parts.items()}, cosines)
    scores = scoring.in_context(nodes, question, parts, cosines, meaning, vectors)
    scored = {
        number: Scored(row, scores.get(number, own[number]), own[number], cosines.get(number, 0.0), vectors.get(number))
        for number, row in ((row.node.number, row) for row in found)
    }
    return (
        best_first(hit for number, hit in scored.items() if number in scores),
        best_first(hit for hit in scored.values() if hit.found.until <= view.as_of and hit.own),
    )


def _is_wanted(node: Node, kinds: Sequence[str]) -> bool:
    return node.kind != "entity_cue" and (not kinds or node.kind in kinds)


def _activated(view: View, question: Question, seeds: Sequence[Scored]) -> list[Scored]:
    """The nodes that share a link or a name with the seeds, each with a part of the best seed's score."""
    if not seeds:
        return []
    share = ACTIVATION * seeds[0].score
    others = {term for seed in seeds for name in _names_in(seed.node) for term in terms_of_word(name)[:1]}
    scores = view.match(sorted(others.difference(question.terms)), 4 * SPREADING).scores
    best, ids = max(scores.values(), default=0.0) or 1.0, [seed.node.id for seed in seeds]
    linked = {end for link in view.links(ids) if is_relation(link.kind) for end in (link.source, link.target)}
    gains = [(found, share * scores[found.node.number] / best) for found in view.numbered(sorted(scores))]
    gains += [(found, 2 * share) for found in view.named(sorted(linked.difference(ids)))]
    return [
        Scored(found, gain, 0.0)
        for found, gain in gains
        if found.until > view.as_of and found.node.id not in ids and found.node.kind != "entity_cue"
    ]


def _names_in(node: Node) -> list[str]:
    return names(node.text[:2000])[:8]


def is_relation(kind: str) -> bool:
    return kind not in ("supersedes", "contradicts", "restates")
