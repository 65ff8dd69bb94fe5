"""What the two recall benchmarks share: BM25 as a baseline, and a cache of embeddings."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Sequence
from math import log
from pathlib import Path
from statistics import mean

import numpy

from lemmasql.memory.providers.embeddings import OnnxEmbedder
from lemmasql.memory.words import terms


class Bm25:
    """On the memory's own stems and stop words, with k1 = 1.2."""

    def __init__(self, texts: Sequence[str], length_weight: float) -> None:
        self.counts = [Counter(terms(text)) for text in texts]
        lengths = numpy.array([counts.total() for counts in self.counts])
        self.damping = 1.2 * (1 - length_weight + length_weight * lengths / lengths.mean())

    def scores(self, question: str) -> numpy.ndarray:
        scores = numpy.zeros(len(self.counts))
        for term in set(terms(question)):
            count = numpy.array([counts[term] for counts in self.counts])
            holders = numpy.count_nonzero(count)
            scores += log(1 + (len(scores) - holders + 0.5) / (holders + 0.5)) * count * 2.2 / (count + self.damping)
        return scores


class CachedEmbedder:
    """Keeps each text's vector in a SQLite file, so that a second run embeds nothing."""

    def __init__(self, model: str, cache: Path | None) -> None:
        self.model, self.name = OnnxEmbedder(model, threads=1), model
        self.cache = sqlite3.connect(cache or ":memory:")
        self.cache.execute("CREATE TABLE IF NOT EXISTS vectors(digest BLOB PRIMARY KEY, vector BLOB)")

    def embed(self, texts: Sequence[str]) -> numpy.ndarray:
        digests = [hashlib.sha256(f"{self.name}\n{text}".encode()).digest()[:16] for text in texts]
        query = "SELECT digest, vector FROM vectors WHERE digest = ?"
        found = dict(row for digest in digests for row in self.cache.execute(query, [digest]))
        if missing := {digest: text for digest, text in zip(digests, texts, strict=True) if digest not in found}:
            for digest, vector in zip(missing, self.model.embed(list(missing.values())), strict=True):
                found[digest] = (vector / numpy.linalg.norm(vector)).astype("float16").tobytes()
            with self.cache:
                self.cache.executemany("INSERT INTO vectors VALUES (?, ?)", [(key, found[key]) for key in missing])
        return numpy.array([numpy.frombuffer(found[digest], "float16") for digest in digests], "float32")


def recall(found: Sequence[object], gold: set) -> float:
    return len(gold.intersection(found)) / len(gold)


def print_table(headings: Sequence[str], scores: dict[str, list[list[float]]]) -> None:
    print("| Search | Questions | " + " | ".join(headings) + " |\n|" + "---|" * (2 + len(headings)))
    for name, rows in sorted(scores.items()):
        print(
            f"| {name} | {len(rows)} | "
            + " | ".join(f"{mean(column):.1%}" for column in zip(*rows, strict=True))
            + " |"
        )
