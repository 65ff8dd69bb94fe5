"""Scores memories for a question: by words, by meaning, and by what stands near them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lemmasql.memory import embeddings
from lemmasql.memory.questions import DAY_MS, Question
from lemmasql.memory.rows import Node
from lemmasql.memory.search import Found, View
from lemmasql.memory.words import names, phrases, terms, terms_of_word

CANDIDATES = 200  # from each of words and meaning
SEEDS = 40  # whose neighbours in their traces are candidates too
SPREADING = 3  # the best, which pass some of their score to what shares a name or a link with them
ENDS_ASKING = re.compile(r"\?\s*(?:\[[^]]*\])?$")  # a note in brackets may follow
ASKS_WHEN = phrases("when")
TELLS_WHEN = phrases(
    "yesterday", "today", "tonight", "tomorrow", "ago", "last", "next", "recently", "weekend", r"\d{4}"
)


class Weights(NamedTuple):
    """Tuned on the first five conversations of LoCoMo."""

    meaning: float = 0.7
    least_cosine: float = 0.28
    beside: float = 0.35  # the share of the score of the step before, and of the step after
    asked: float = 0.4  # a further share, if the step before is a question
    second: float = 0.15
    trace: float = 0.4
    subject: float = 0.5
    period: float = 2.0
    dated: float = 0.5  # for a text that tells a time, if the question asks for one
    activation: float = 0.25
    floor: float = 0.15


WEIGHTS = Weights()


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


class Meaning(NamedTuple):
    space: int
    vector: Any


def rank(view: View, question: Question, meaning: Meaning | None, kinds: Sequence[str], most: int) -> Ranking:
    most = max(most, CANDIDATES)
    matches = view.match(dict.fromkeys(question.terms, 1.0), most, kinds)
    near = view.nearest(*meaning, most) if meaning else []
    found = view.numbered(sorted({*matches.scores, *near}))
    cosines = _cosines(view, meaning, found)
    own = _own_scores(matches.scores, cosines)
    seeds = sorted((it.node for it in found if it.until > view.as_of), key=lambda it: -own[it.number])[:SEEDS]
    found += view.around([it for it in seeds if own[it.number]], 2, [it.node.number for it in found])
    found = [it for it in found if it.node.kind != "entity_cue" and (not kinds or it.node.kind in kinds)]
    scored = [Scored(it, own[it.node.number], own[it.node.number], cosines.get(it.node.number, 0.0)) for it in found]
    closed = best_first(it for it in scored if it.found.until <= view.as_of and it.own)
    ranked = best_first(_in_context([it for it in scored if it.found.until > view.as_of], question))
    spread = [it for it in _activated(view, question, ranked[:SPREADING]) if not kinds or it.node.kind in kinds]
    ranked = best_first({it.node.id: it for it in reversed(best_first([*ranked, *spread]))}.values())
    top = max(ranked[0].score if ranked else 0.0, 1e-9)
    strength = _strength(question, ranked[0], matches.rarity) if ranked else 0.0
    kept = [it._replace(score=strength * it.score / top) for it in ranked if it.score >= WEIGHTS.floor * top]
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


def _cosines(view: View, meaning: Meaning | None, found: Sequence[Found]) -> dict[int, float]:
    if not meaning:
        return {}
    vectors = view.vectors(meaning.space, [it.node.number for it in found])
    return dict(zip(vectors, embeddings.cosines(meaning.vector, list(vectors.values())), strict=True))


def _own_scores(lexical: dict[int, float], cosines: dict[int, float]) -> dict[int, float]:
    own, best = defaultdict[int, float](float), max(lexical.values(), default=0.0) or 1.0
    for number, score in lexical.items():
        own[number] += score / best
    reach = max(0.3, max(cosines.values(), default=0.0) - WEIGHTS.least_cosine)
    for number, cosine in cosines.items():
        own[number] += WEIGHTS.meaning * max(0.0, cosine - WEIGHTS.least_cosine) / reach
    return own


def _in_context(scored: Sequence[Scored], question: Question) -> list[Scored]:
    """A step of a trace gains from the steps beside it: an answer seldom repeats the words of its question."""
    at, asking = defaultdict[tuple[int, int], float](float), defaultdict[tuple[int, int], float](float)
    in_trace = defaultdict[int, float](float)
    for it in scored:
        place = (it.node.thread, it.node.seq)
        at[place], in_trace[place[0]] = max(it.own, at[place]), max(it.own, in_trace[place[0]])
        asking[place] = max(it.own * bool(ENDS_ASKING.search(it.node.text[-300:])), asking[place])
    steps = {-1: WEIGHTS.beside, 1: WEIGHTS.beside, -2: WEIGHTS.second, 2: WEIGHTS.second}
    asks_when = ASKS_WHEN.match(question.text)
    asked = {word.casefold() for word in question.names or question.words}

    def score(it: Scored) -> float:
        node = it.node
        total = it.own + sum(weight * at.get((node.thread, node.seq + step), 0.0) for step, weight in steps.items())
        total += WEIGHTS.asked * asking.get((node.thread, node.seq - 1), 0.0)
        total += WEIGHTS.trace * in_trace[node.thread] * bool(total)
        is_subject = node.cues.partition(" ")[0] in asked
        is_then = question.period and question.period[0] - DAY_MS <= node.since < question.period[1] + 7 * DAY_MS
        total *= 1 + WEIGHTS.dated * bool(asks_when and TELLS_WHEN.search(node.text))
        return total * (1 + WEIGHTS.subject * is_subject) * (1 + WEIGHTS.period * bool(is_then))

    return [it._replace(score=total) for it in scored if (total := score(it))]


def _activated(view: View, question: Question, seeds: Sequence[Scored]) -> list[Scored]:
    """What is one link, or one shared name, away from the best."""
    if not seeds:
        return []
    share = WEIGHTS.activation * seeds[0].score
    others = {term for it in seeds for name in _names_in(it.node) for term in terms_of_word(name)[:1]}
    scores = view.match(dict.fromkeys(sorted(others.difference(question.terms)), 1.0), 4 * SPREADING).scores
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
