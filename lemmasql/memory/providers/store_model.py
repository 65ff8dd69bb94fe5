"""Which models a store uses, and the vectors that it keeps for them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from lemmasql import Database
from lemmasql.errors import Diagnostic
from lemmasql.memory.errors import ProviderError
from lemmasql.memory.providers.embeddings import Embedder, OnnxEmbedder, packed, signature, space_of, unit, unpacked
from lemmasql.memory.providers.reranker import Reranker
from lemmasql.memory.storage import ledger
from lemmasql.memory.storage.rows import Node, among, lent, spoken
from lemmasql.memory.words import plain_words
from lemmasql.sql import text as sql

Given = str | os.PathLike[str] | Embedder | None
SAME_COSINE = 0.95  # between a word's stored vector and its vector now, if the model is the same
ALWAYS_KEPT = "memory"  # a word that is stored with any vectors, so that there is one to compare


class StoreModel:
    """The models that the caller gave or, if none, those that the store remembers. "" means no model."""

    def __init__(self, db: Database, embedder: Given, reranker: str | os.PathLike[str] | None) -> None:
        reranker = "" if embedder == "" and reranker is None else reranker  # words alone means no model at all
        self._db = db
        self._given = {role for role, given in (("embedder", embedder), ("reranker", reranker)) if given is not None}
        if isinstance(embedder, str | os.PathLike):
            embedder = OnnxEmbedder(embedder) if embedder else None
        self._embedder, self._reranker = embedder, Reranker(reranker) if reranker else None
        self._checked: Embedder | None = None

    def remembered(self) -> dict[str, str]:
        return dict(self._db.sql("FROM memory_model").rows()) if "memory_model" in self._db.relations() else {}

    def remember(self) -> None:
        """Makes the given models the store's own. Each is tried first, and only one with a name is remembered."""
        names, before = {}, self.remembered()
        if "embedder" in self._given and isinstance(embedder := self.embedder(), OnnxEmbedder):
            embedder.embed([ALWAYS_KEPT])
            names["embedder"] = embedder.name
        if "reranker" in self._given and self._reranker:
            self._reranker.scores(ALWAYS_KEPT, [ALWAYS_KEPT])
            names["reranker"] = self._reranker.name
        with self._db.transaction():
            for role in sorted(role for role in self._given if names.get(role) != before.get(role)):
                for change, name in ((self._db.delete, before.get(role)), (self._db.insert, names.get(role))):
                    if name:
                        change("memory_model", [(role, name)])

    def _follow_store(self) -> None:
        names = self.remembered() if len(self._given) < 2 else {}
        if "embedder" not in self._given and names.get("embedder") != (self._embedder and self._embedder.name):
            self._embedder = OnnxEmbedder(names["embedder"]) if "embedder" in names else None
        if "reranker" not in self._given and names.get("reranker") != (self._reranker and self._reranker.name):
            self._reranker = Reranker(names["reranker"]) if "reranker" in names else None

    def reranker(self) -> Reranker | None:
        """As of the last call of `embedder`, which reads the store's choice of both."""
        return self._reranker

    def embedder(self) -> Embedder | None:
        """Refuses a model that is not the one which made the store's vectors of that name."""
        self._follow_store()
        embedder = self._embedder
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
        self._follow_store()
        if (embedder := self._embedder) and self._has_changed(embedder):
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
        if isinstance(embedder, OnnxEmbedder) and "embedder" not in self.remembered():
            rows["memory_model"] = [("embedder", embedder.name)]
        return rows

    def _new_words(self, embedder: Embedder, texts: Sequence[str]) -> list[str]:
        words = {ALWAYS_KEPT, *(word for text in texts for word in plain_words(text))}
        with self._db.cursor() as cursor, lent(cursor, {"word": list(words)}) as given:
            stored = f"SELECT word FROM memory_word WHERE model = {sql.string(embedder.name)}"
            query = f"FROM {given} EXCEPT (FROM ({stored}) SEMI JOIN {given} USING (word)) ORDER BY ALL"
            return [word for (word,) in cursor.execute(query).fetchall()]
