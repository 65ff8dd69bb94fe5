"""Weighs what a search found. A step of a trace is read with the steps around it, as it seldom repeats their words."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lemmasql.memory.recall.meaning import Meaning
from lemmasql.memory.recall.questions import Question
from lemmasql.memory.recall.view import Matches
from lemmasql.memory.storage.rows import Node
from lemmasql.memory.words import phrases

ENDS_ASKING = re.compile(r"\?\s*(?:\[[^]]*\])?$")  # a note in brackets may follow
ASKS_WHEN = phrases("when")
TELLS_WHEN = phrases(
    "yesterday", "today", "tonight", "tomorrow", "ago", "last", "next", "recently", "weekend", r"\d{4}"
)
AROUND = {-2: 0.7, -1: 0.8, 1: 0.6, 2: 0.5}  # what a term counts for, when it is so many steps away
BLENDED = {-1: 0.7, 1: 0.4}  # and likewise a vector

Parts = dict[int, dict[str, float]]  # what each term of the question adds to each node


class Weights(NamedTuple):
    """Tuned on the first five conversations of LoCoMo."""

    least_cosine: float = 0.28  # of texts
    unlike: float = 0.3  # words up to this cosine count for nothing,
    alike: float = 0.85  # and from this one for `likeness` of the word itself
    likeness: float = 0.8
    meaning: float = 0.45
    alone: float = 0.25
    asked: float = 0.3  # of the step before, if that is a question
    trace: float = 0.4  # of its best step
    # These multiply.
    subject: float = 1.4
    period: float = 2.2
    dated: float = 1.3  # a text that tells a time, if the question asks for one
    opening: float = 1.15  # the first step of a trace
    asking: float = 0.92


WEIGHTS = Weights()


def term_parts(matches: Matches, likeness: Mapping[int, Mapping[str, float]]) -> Parts:
    """A term counts by BM25, or else by the word that is most like it. The best node's parts add up to 1."""
    parts, rarest = defaultdict(dict, {n: dict(shares) for n, shares in matches.parts.items()}), matches.rarest
    for number, cosines in likeness.items():
        shares = parts[number]
        for term, cosine in cosines.items():
            share = min(1.0, (cosine - WEIGHTS.unlike) / (WEIGHTS.alike - WEIGHTS.unlike))
            if (part := WEIGHTS.likeness * share * matches.rarity.get(term, rarest)) > shares.get(term, 0.0):
                shares[term] = part
    best = max((sum(shares.values()) for shares in parts.values()), default=0.0) or 1.0
    return {number: {term: part / best for term, part in shares.items()} for number, shares in parts.items()}


def closeness(cosines: Mapping[int, float]) -> dict[int, float]:
    """Scales cosines to the range from 0 to 1. Even the best gets less than 1 if it is not close."""
    reach = max(0.3, max(cosines.values(), default=0.0) - WEIGHTS.least_cosine)
    return {
        number: (cosine - WEIGHTS.least_cosine) / reach
        for number, cosine in cosines.items()
        if cosine > WEIGHTS.least_cosine
    }


def own_scores(lexical: Mapping[int, float], cosines: Mapping[int, float]) -> dict[int, float]:
    """Scores each node by its own text alone. Any other node scores 0."""
    best = max(lexical.values(), default=0.0) or 1.0
    own = defaultdict(float, {number: score / best for number, score in lexical.items()})
    for number, share in closeness(cosines).items():
        own[number] += WEIGHTS.meaning * share
    return own


class Traces:
    """The node that fits best at each step of each trace."""

    def __init__(self, nodes: Sequence[Node], own: Mapping[int, float]) -> None:
        ordered = sorted(nodes, key=lambda node: (own[node.number], node.number))
        self._at = {(node.thread, node.seq): node for node in ordered}
        self.best = {node.thread: own[node.number] for node in ordered}

    def around(self, node: Node, shares: Mapping[int, float]) -> list[tuple[Node, float]]:
        return [
            (other, share) for step, share in shares.items() if (other := self._at.get((node.thread, node.seq + step)))
        ]


def in_context(
    nodes: Sequence[Node],
    question: Question,
    parts: Parts,
    own: Mapping[int, float],
    meaning: Meaning | None,
    vectors: Mapping[int, Any],
) -> dict[int, float]:
    traces = Traces(nodes, own)
    passages = closeness(_passage_cosines(nodes, traces, meaning, vectors) if meaning else {})
    scores = {}
    for node in nodes:
        total = _covered(node, traces, parts) + WEIGHTS.meaning * passages.get(node.number, 0.0)
        total += WEIGHTS.alone * own[node.number]
        total += sum(
            share * own[other.number] for other, share in traces.around(node, {-1: WEIGHTS.asked}) if _asks(other)
        )
        if total:
            scores[node.number] = (total + WEIGHTS.trace * traces.best[node.thread]) * _prior(node, question)
    return scores


def _covered(node: Node, traces: Traces, parts: Parts) -> float:
    """Adds up the best part of each term in the nearby steps, so steps that repeat each other gain nothing."""
    best = dict(parts.get(node.number, {}))
    for other, share in traces.around(node, AROUND):
        for term, part in parts.get(other.number, {}).items():
            best[term] = max(best.get(term, 0.0), share * part)
    return sum(best.values())


def _passage_cosines(
    nodes: Sequence[Node], traces: Traces, meaning: Meaning, vectors: Mapping[int, Any]
) -> dict[int, float]:
    def passage(node: Node) -> Any:
        others = (
            share * vectors[other.number] for other, share in traces.around(node, BLENDED) if other.number in vectors
        )
        return sum(others, vectors[node.number])

    return {node.number: meaning.cosine(passage(node)) for node in nodes if node.number in vectors}


def _asks(node: Node) -> bool:
    return bool(ENDS_ASKING.search(node.text[-300:]))


def _prior(node: Node, question: Question) -> float:
    factor = WEIGHTS.subject if node.cues.partition(" ")[0] in question.subjects else 1.0
    if question.period and question.period.is_near(node.since):
        factor *= WEIGHTS.period
    if ASKS_WHEN.match(question.text) and TELLS_WHEN.search(node.text):
        factor *= WEIGHTS.dated
    return factor * (WEIGHTS.opening if node.seq <= 1 else 1.0) * (WEIGHTS.asking if _asks(node) else 1.0)
