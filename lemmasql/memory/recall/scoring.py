"""Weighs what a search found.

A score is a weighted sum of signals, which measure how well a memory fits the question, times a factor for each trait
that makes a memory likelier to be wanted. A step of a trace is read with the steps around it, as an answer seldom
repeats the words of its question.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import exp
from typing import Any, NamedTuple

from lemmasql.memory.recall.meaning import Meaning
from lemmasql.memory.recall.questions import Question
from lemmasql.memory.recall.view import Matches
from lemmasql.memory.storage.rows import Node
from lemmasql.memory.words import names, phrases

ENDS_ASKING = re.compile(r"\?\s*(?:\[[^]]*\])?$")  # a note in brackets may follow
ASKS_WHEN = phrases("when", "how long", "how many (?:days|weeks|months|years)")
TELLS_WHEN = phrases(
    "yesterday", "today", "tonight", "tomorrow", "ago", "last", "next", "recently", "weekend", r"\d{4}"
)
FIRST_PERSON = phrases("i", "my", "we", "our")
SECOND_PERSON = phrases("you", "your")
AROUND = {-2: 0.7, -1: 0.8, 1: 0.6, 2: 0.5}  # what a term counts for, when it is so many steps away
BLENDED = {-1: 0.7, 1: 0.4}  # and likewise a vector
LEAST_COSINE = 0.28  # of texts
LEAST_COSINE_WITH_WORDS = 0.15  # of a text that has a word like one of the question's
UNLIKE, ALIKE = 0.3, 0.85  # a word counts for nothing up to the first cosine, and for LIKENESS from the second
LIKENESS = 0.8  # of what the question's own word would count for
OWN_MEANING = 0.45  # beside words, in a node's own score
SITTING = 30 * 60_000  # milliseconds; what is told within this time is often about the same matter
MOST_NAMES = 3
LONGEST_READ = 1000  # characters of a text, for its traits

Parts = dict[int, dict[str, float]]  # what each term of the question adds to each node


class Signals(NamedTuple):
    """Each runs from 0 to about 1. A node with none is not found at all."""

    words: float  # of its own text
    nearby_words: float  # of its own text and the steps around it
    meaning: float
    nearby_meaning: float
    asked: float  # the own score of the step before, if that is a question
    timely: float  # it was observed on the days that the question names


class Traits(NamedTuple):
    """Each runs from 0 to about 1. Its weight is the logarithm of the factor that it gives."""

    sitting: float  # the best own score among what was observed at about the same time
    subject: float  # the question names its first word
    period: float  # it was observed in the time that the question names, or soon after
    tells_time: float
    answers_when: float  # it tells a time, and the question asks for one
    opening: float  # it is the first step of a trace
    asking: float  # it ends in a question
    named: float  # it has names
    first_person: float
    about_asker: float  # the question is about "I", and it says "I" more often than "you"
    passage: float  # it is a part of a long text, and so more likely to have any word by chance
    passage_for_asker: float  # it is a passage, and the question is about "I"
    passage_for_listener: float  # it is a passage, and the question is about what "you" said


# Fitted to the tuning parts of LoCoMo and LongMemEval together, by the likelihood of their gold turns under a softmax.
SIGNAL_WEIGHTS = Signals(words=0.22, nearby_words=1.0, meaning=0.09, nearby_meaning=0.37, asked=0.39, timely=0.39)
TRAIT_WEIGHTS = Traits(
    sitting=0.52,
    subject=0.52,
    period=0.61,
    tells_time=0.13,
    answers_when=0.3,
    opening=0.13,
    asking=-0.08,
    named=0.1,
    first_person=0.17,
    about_asker=0.35,
    passage=-0.67,
    passage_for_asker=-0.31,
    passage_for_listener=0.19,
)


def term_parts(matches: Matches, likeness: Mapping[int, Mapping[str, float]]) -> Parts:
    """A term counts by BM25, or else by the word that is most like it. The best node's parts add up to 1."""
    parts, rarest = defaultdict(dict, {n: dict(shares) for n, shares in matches.parts.items()}), matches.rarest
    for number, cosines in likeness.items():
        shares = parts[number]
        for term, cosine in cosines.items():
            share = min(1.0, (cosine - UNLIKE) / (ALIKE - UNLIKE))
            if (part := LIKENESS * share * matches.rarity.get(term, rarest)) > shares.get(term, 0.0):
                shares[term] = part
    best = max((sum(shares.values()) for shares in parts.values()), default=0.0) or 1.0
    return {number: {term: part / best for term, part in shares.items()} for number, shares in parts.items()}


def closeness(cosines: Mapping[int, float]) -> dict[int, float]:
    """Scales cosines to the range from 0 to 1. Even the best gets less than 1 if it is not close."""
    reach = max(0.3, max(cosines.values(), default=0.0) - LEAST_COSINE)
    return {number: (cosine - LEAST_COSINE) / reach for number, cosine in cosines.items() if cosine > LEAST_COSINE}


def own_scores(lexical: Mapping[int, float], cosines: Mapping[int, float]) -> dict[int, float]:
    """Scores each node by its own text alone. Any other node scores 0."""
    best = max(lexical.values(), default=0.0) or 1.0
    own = defaultdict(float, {number: score / best for number, score in lexical.items()})
    for number, share in closeness(cosines).items():
        own[number] += OWN_MEANING * share
    return own


class Traces:
    """The node that fits best at each step of each trace."""

    def __init__(self, nodes: Sequence[Node], own: Mapping[int, float]) -> None:
        ordered = sorted(nodes, key=lambda node: (own[node.number], node.number))
        self._at = {(node.thread, node.seq): node for node in ordered}

    def around(self, node: Node, shares: Mapping[int, float]) -> list[tuple[Node, float]]:
        return [
            (other, share) for step, share in shares.items() if (other := self._at.get((node.thread, node.seq + step)))
        ]


def in_context(
    nodes: Sequence[Node],
    question: Question,
    parts: Parts,
    cosines: Mapping[int, float],
    meaning: Meaning | None,
    vectors: Mapping[int, Any],
) -> dict[int, float]:
    """The score of each node that fits the question, itself or by the steps around it."""
    by_words = {number: sum(shares.values()) for number, shares in parts.items()}
    own, by_meaning = own_scores(by_words, cosines), closeness(cosines)
    traces, sittings = Traces(nodes, own), _sittings(nodes, own)
    blended = closeness(_passage_cosines(nodes, traces, meaning, vectors) if meaning else {})
    days, asker, scores = question.period and question.period.days, _Asker.of(question), {}
    for node in nodes:
        signals = Signals(
            words=by_words.get(node.number, 0.0),
            nearby_words=_covered(node, traces, parts),
            meaning=by_meaning.get(node.number, 0.0),
            nearby_meaning=blended.get(node.number, 0.0),
            asked=sum(own[other.number] for other, _ in traces.around(node, {-1: 1}) if _asks(other)),
            timely=bool(days and days.is_near(node.since)),
        )
        if any(signals):
            traits = _traits(node, question, asker, sittings[node.number])
            scores[node.number] = _weighted(signals, SIGNAL_WEIGHTS) * exp(_weighted(traits, TRAIT_WEIGHTS))
    return scores


def _weighted(values: Sequence[float], weights: Sequence[float]) -> float:
    return sum(value * weight for value, weight in zip(values, weights, strict=True))


def _sittings(nodes: Sequence[Node], own: Mapping[int, float]) -> dict[int, float]:
    """For each node, the best own score in its half hour or in those on either side."""
    best = defaultdict[int, float](float)
    for node in nodes:
        best[node.since // SITTING] = max(best[node.since // SITTING], own[node.number])
    return {node.number: max(best[node.since // SITTING + step] for step in (-1, 0, 1)) for node in nodes}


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


class _Asker(NamedTuple):
    """What the form of a question shows."""

    asks_when: bool
    is_about_self: bool
    is_about_listener: bool

    @staticmethod
    def of(question: Question) -> _Asker:
        says_i, says_you = bool(FIRST_PERSON.search(question.text)), bool(SECOND_PERSON.search(question.text))
        return _Asker(bool(ASKS_WHEN.match(question.text)), says_i and not says_you, says_you)


def _traits(node: Node, question: Question, asker: _Asker, sitting: float) -> Traits:
    text, is_passage = node.text[:LONGEST_READ], node.op == "passage"
    firsts, tells_time = len(FIRST_PERSON.findall(text)), bool(TELLS_WHEN.search(text))
    return Traits(
        sitting=sitting,
        subject=node.cues.partition(" ")[0] in question.subjects,
        period=bool(question.period and question.period.is_near(node.since)),
        tells_time=tells_time,
        answers_when=tells_time and asker.asks_when,
        opening=node.seq <= 1,
        asking=_asks(node),
        named=min(MOST_NAMES, len(names(text))) / MOST_NAMES,
        first_person=firsts > 0,
        about_asker=asker.is_about_self and firsts > len(SECOND_PERSON.findall(text)),
        passage=is_passage,
        passage_for_asker=is_passage and asker.is_about_self,
        passage_for_listener=is_passage and asker.is_about_listener,
    )
