"""Compares a question with memories by meaning: as a whole, and word by word."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lemmasql.memory.providers import embeddings
from lemmasql.memory.recall.questions import Question
from lemmasql.memory.recall.view import View
from lemmasql.memory.storage.rows import Node, spoken
from lemmasql.memory.words import plain_words

MOST_WORDS = 32  # of a question
TRIPLE_GAIN, TRIPLE_CEILING = 1.65, 0.6


class Meaning:
    """The vectors of a question and of its plain words. Names get none, as they should match only themselves."""

    def __init__(self, embedder: embeddings.Embedder, scope: str, question: Question) -> None:
        self._model, self._space = embedder.name, embeddings.space_of(embedder, scope)
        plain = {terms[0]: word.lower() for word, terms in question.topics.items() if plain_words(word)}
        self._terms = list(plain)[:MOST_WORDS]
        self._vector = embeddings.unit(embedder.embed([question.text])[0])
        self._words = embeddings.unit(embedder.embed([plain[term] for term in self._terms])) if plain else None

    def nearest(self, view: View, most: int) -> list[int]:
        return view.nearest(self._space, embeddings.signature(self._vector), most)

    def vectors(self, view: View, nodes: Sequence[Node]) -> dict[int, Any]:
        stored = view.vectors(self._space, [node.number for node in nodes])
        return dict(zip(stored, embeddings.unpacked(list(stored.values())), strict=True))

    def cosine(self, vector: Any) -> float:
        return float(self._vector @ vector / (float(vector @ vector) ** 0.5 or 1.0))

    def cosines(self, nodes: Sequence[Node], vectors: Mapping[int, Any]) -> dict[int, float]:
        """A triple is terse and mostly names, so its cosine runs lower than a sentence's, and is raised to match."""
        found = {node.number: self.cosine(vectors[node.number]) for node in nodes if node.number in vectors}
        for number in (node.number for node in nodes if node.op == "triple" and node.number in found):
            found[number] = max(found[number], min(TRIPLE_GAIN * found[number], TRIPLE_CEILING))
        return found

    def likeness(self, view: View, nodes: Sequence[Node]) -> Mapping[int, dict[str, float]]:
        """For each node, and each term of the question, the cosine of the node's word that is most like it."""
        if self._words is None:
            return {}
        held = {node.number: plain_words(spoken(node)) for node in nodes}
        stored = view.word_vectors(self._model, sorted({word for words in held.values() for word in words}))
        if not stored:
            return {}
        cosines, row_of = (
            embeddings.unpacked(list(stored.values())) @ self._words.T,
            {w: n for n, w in enumerate(stored)},
        )
        return {
            number: dict(zip(self._terms, cosines[rows].max(axis=0).tolist(), strict=True))
            for number, words in held.items()
            if (rows := [row_of[word] for word in words if word in row_of])
        }
