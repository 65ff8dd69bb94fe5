"""Which embedding model a store uses, and the vectors that it keeps for it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from lemmasql import Database
from lemmasql.errors import Diagnostic
from lemmasql.memory.errors import ProviderError
from lemmasql.memory.providers.embeddings import Embedder, OnnxEmbedder, packed, signature, space_of, unit, unpacked
from lemmasql.memory.storage import ledger
from lemmasql.memory.storage.rows import Node, among, lent, spoken
from lemmasql.memory.words import plain_words
from lemmasql.sql import text as sql

Given = str | os.PathLike[str] | Embedder | None
SAME_COSINE = 0.95  # between a word's stored vector and its vector now, if the model is the same
ALWAYS_KEPT = "memory"  # a word that is stored with any vectors, so that there is one to compare


class StoreModel:
    """The model that the caller gave or, if none, the one that the store remembers. "" means no model."""

    def __init__(self, db: Database, given: Given) -> None:
        self._db, self._is_given = db, given is not None
        if isinstance(given, str | os.PathLike):
            given = OnnxEmbedder(given) if given else None
        self._embedder = given
        self._checked: Embedder | None = None

    def remembered(self) -> str | None:
        if "memory_model" not in self._db.relations():
            return None
        return next((name for (name,) in self._db.sql("FROM memory_model")), None)

    def remember(self) -> None:
        """Makes the given model the store's own. Only a model that can be loaded by its name is remembered."""
        if not self._is_given:
            return
        embedder, before = self.embedder(), self.remembered()
        name = embedder.name if isinstance(embedder, OnnxEmbedder) else None
        if embedder:
            embedder.embed([ALWAYS_KEPT])  # a model that cannot be loaded must not be remembered
        if name != before:
            with self._db.transaction():
                for change, value in ((self._db.delete, before), (self._db.insert, name)):
                    if value:
                        change("memory_model", [(value,)])

    def _chosen(self) -> Embedder | None:
        if not self._is_given and (name := self.remembered()) != (self._embedder and self._embedder.name):
            self._embedder = OnnxEmbedder(name) if name else None
        return self._embedder

    def embedder(self) -> Embedder | None:
        """Refuses a model that is not the one which made the store's vectors of that name."""
        embedder = self._chosen()
        if embedder and embedder is not self._checked:
            if self._has_changed(embedder):
                message = f"the model `{embedder.name}` is no longer the one that made this store's vectors"
                raise ProviderError(Diagnostic("embedder", message, help="`lemmasql memory rebuild` embeds them anew"))
            self._checked = embedder
        return embedder

    def _has_changed(self, embedder: Embedder) -> bool:
        query = f"SELECT word, vector FROM memory_word WHERE model = {sql.string(embedder.name)} LIMIT 3"
        if "memory_word" not in self._db.relations() or not (rows := self._db.sql(query).rows()):
            return False
        then, now = unpacked([vector for _, vector in rows]), unit(embedder.embed([word for word, _ in rows]))
        return bool(then.shape != now.shape or (then * now).sum(axis=1).min() < SAME_COSINE)

    def drop_unusable_vectors(self) -> None:
        """Those of nodes that are no longer indexed, and all those of a model that has changed."""
        conditions = {"memory_vector": "node NOT IN (SELECT number FROM memory_node WHERE length > 0)"}
        if (embedder := self._chosen()) and self._has_changed(embedder):
            conditions["memory_vector"] += f" OR {self._in_spaces(embedder)}"
            conditions["memory_word"] = f"model = {sql.string(embedder.name)}"
        unusable = {name: self._db.sql(f"FROM {name} WHERE {test}").arrow() for name, test in conditions.items()}
        with self._db.transaction():
            for relation, rows in unusable.items():
                if len(rows):
                    self._db.delete(relation, rows)

    def _in_spaces(self, embedder: Embedder) -> str:
        scopes = self._db.sql("SELECT DISTINCT scope FROM memory_node")
        return among("space", [space_of(embedder, scope) for (scope,) in scopes])

    def unembedded(self, limit: int) -> list[Node]:
        if not (embedder := self.embedder()):
            return []
        embedded = f"SELECT node FROM memory_vector WHERE {self._in_spaces(embedder)}"
        first = (
            f"SELECT number FROM memory_node WHERE length > 0 AND number NOT IN ({embedded}) ORDER BY 1 LIMIT {limit}"
        )
        with self._db.cursor() as cursor:
            return ledger.nodes_where(cursor, f"number IN ({first})")

    def index_rows(self, nodes: Sequence[Node]) -> dict[str, list[Any]]:
        """The rows that these nodes add to each relation. The first model to embed anything becomes the store's own."""
        if not nodes or not (embedder := self.embedder()):
            return {}
        texts = list(map(spoken, nodes))
        words = self._new_words(embedder, texts)
        rows: dict[str, list[Any]] = {
            "memory_vector": [
                (node.number, space_of(embedder, node.scope), *signature(vector), packed(vector))
                for node, vector in zip(nodes, embedder.embed(texts), strict=True)
            ]
        }
        if words:
            pairs = zip(words, embedder.embed(words), strict=True)
            rows["memory_word"] = [(embedder.name, word, packed(vector)) for word, vector in pairs]
        if self._is_given and isinstance(embedder, OnnxEmbedder) and not self.remembered():
            rows["memory_model"] = [(embedder.name,)]
        return rows

    def _new_words(self, embedder: Embedder, texts: Sequence[str]) -> list[str]:
        words = {ALWAYS_KEPT, *(word for text in texts for word in plain_words(text))}
        with self._db.cursor() as cursor, lent(cursor, {"word": list(words)}) as given:
            stored = f"SELECT word FROM memory_word WHERE model = {sql.string(embedder.name)}"
            query = f"FROM {given} EXCEPT (FROM ({stored}) SEMI JOIN {given} USING (word)) ORDER BY ALL"
            return [word for (word,) in cursor.execute(query).fetchall()]
