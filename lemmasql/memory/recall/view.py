"""Reads one scope as it stood at one time. Every query of the memory goes through here, so none can leave its scope."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Database
from lemmasql.memory.models import LAST_MS, CitedSpan, QueryScope
from lemmasql.memory.providers import embeddings
from lemmasql.memory.recall.verbs import forms_of
from lemmasql.memory.storage.rows import (
    DIRECT,
    FORGETTING,
    NEVER,
    NODES_PER_EVENT,
    QUOTES,
    TRIPLES,
    Link,
    Node,
    among,
    columns,
    episode_of,
    instant,
    lent,
    now,
    term_code,
)
from lemmasql.sql import text as sql

K1, B = 1.2, 0.3  # a short memory is not much likelier to be the one wanted
MOST_CLOSED = 16
MOST_SCORED = 5000  # the best, open or closed; of equals, the latest
MOST_TWINS = 8
MOST_SUCCESSIONS = 4
FEW_TERMS = 16  # are found sooner by OR, which filters as it scans, than by IN, which joins

Twins = dict[int, list[tuple[str, int]]]  # the id and number of each, by their key


class Found(NamedTuple):
    """A node with the time at which it ends, and the node and kind of link that end it."""

    node: Node
    until: int
    by: str | None
    how: str | None


class Source(NamedTuple):
    """The event behind a node. `label` is the `source` that its caller gave, or else its author."""

    span: CitedSpan
    text: str
    label: str | None


class Matches(NamedTuple):
    """What each term adds to the BM25 score of the best nodes, and how rare each term is that any memory has."""

    parts: dict[int, dict[str, float]]
    rarity: dict[str, float]

    @property
    def scores(self) -> dict[int, float]:
        return {number: sum(shares.values()) for number, shares in self.parts.items()}

    @property
    def rarest(self) -> float:
        """The rarity to assume for a term that no memory has."""
        return max(self.rarity.values(), default=1.0)


@contextmanager
def viewing(db: Database, scope: QueryScope) -> Iterator[View]:
    """Retracting and forgetting remove rows, so what was known before them is read from the store's history."""
    tables, past = {name: name for name in ("observed", "triple_end", "memory_end")}, {}
    if (commit := known_commit(db, scope)) is not None:
        goals = {
            "observed": "observed(id: Id, scope: $s)",
            "triple_end": "triple_end(Id, Scope, By, Until), Scope = $s",
        }
        past = {name: db.query(goal, {"s": scope.label}, known_at=commit).arrow() for name, goal in goals.items()}
    if (commit := known_commit(db, scope, FORGETTING)) is not None:
        past["memory_end"] = db.relation("memory_end", known_at=commit).arrow()
    with db.cursor() as cursor, ExitStack() as stack:
        tables |= {name: stack.enter_context(lent(cursor, rows)) for name, rows in past.items()}
        query = f"SELECT old FROM {tables['memory_end']} AS ends(old, newer, how) WHERE how = 'forgotten'"
        forgotten = None
        if cursor.execute(f"{query} LIMIT 1").fetchall():
            numbers = cursor.sql(f"SELECT number FROM memory_node WHERE id IN ({query})").to_arrow_table()
            forgotten = stack.enter_context(lent(cursor, numbers))
        yield View(cursor, scope, tables, forgotten)


def known_commit(db: Database, scope: QueryScope, *sources: str) -> int | None:
    """The last commit before the scope's first event of these sources after its `known_at`. None if there is none."""
    if scope.known_at_unix_ms is None:
        return None
    query = f"""
        SELECT min(commit) - 1 FROM memory_event
        WHERE {among("source", sources or (TRIPLES, FORGETTING))} AND scope = {sql.string(scope.label)}
            AND ingested > {instant(scope.known_at_unix_ms)}
    """
    [(commit,)] = db.sql(query).rows()
    return None if commit is None else int(commit)


class View:
    """`tables` names the relations that depend on `known_at`. `forgotten` names a table of the nodes to leave out."""

    def __init__(self, cursor: Cursor, scope: QueryScope, tables: Mapping[str, str], forgotten: str | None) -> None:
        self.cursor, self.scope = cursor, scope.label
        self.as_of = now() if scope.as_of_unix_ms is None else scope.as_of_unix_ms
        self._known = instant(LAST_MS if scope.known_at_unix_ms is None else scope.known_at_unix_ms)
        self._seen = f"scope = {sql.string(self.scope)} AND known <= {self._known} AND since <= {instant(self.as_of)}"
        self._seen += f" AND number NOT IN (FROM {forgotten})" if forgotten else ""
        self._observed, self._triple_ends = tables["observed"], tables["triple_end"]
        self._memory_ends = f"{tables['memory_end']} AS ends(old, newer, how, until, known)"
        self._size: tuple[int, float] | None = None

    def _ends(self, time: int) -> str:
        """A subquery for the known ends of memories and triples, up to a time."""
        return f"""(
            SELECT old, newer, how, until FROM {self._memory_ends}
            WHERE known <= {self._known} AND until <= {instant(time)}
            UNION ALL SELECT old, newer, 'supersedes', until FROM {self._triple_ends} AS ends(old, scope, newer, until)
            WHERE until <= {instant(time)}
        )"""

    def _rows(self, query: str) -> list[Any]:
        return self.cursor.execute(query).fetchall()

    def size(self) -> tuple[int, float]:
        """The number of nodes in the index, and their mean length."""
        if self._size is None:
            query = f"SELECT count(*), coalesce(avg(length), 1) FROM memory_node WHERE {self._seen} AND length > 0"
            self._size = self._rows(query)[0]
        return self._size

    def match(self, terms: Sequence[str], most: int, kinds: Sequence[str] = ()) -> Matches:
        """Scores nodes by BM25. Returns the `most` best open nodes, and a few of the best closed ones."""
        found = Matches({}, {})
        if not terms or not self.size()[0]:
            return found
        codes = {term_code(self.scope, form): term for term in terms for form in forms_of(term)}
        codes |= {term_code(self.scope, term): term for term in terms}
        depth = 2 * most + MOST_CLOSED
        rows = self._rows(self._matching(list(codes), kinds, most, depth))
        if any(term is None for _, term, _ in rows):
            rows = self._rows(self._matching(list(codes), kinds, most, MOST_SCORED))
        rarities = {code: value for number, code, value in rows if number is None and code is not None}
        for code, rarity in rarities.items():  # all forms of a verb count as much as the commonest
            found.rarity[codes[code]] = min(rarity, found.rarity.get(codes[code], rarity))
        for number, code, value in (row for row in rows if row[0] is not None):
            parts, term = found.parts.setdefault(number, {}), codes[code]
            parts[term] = max(parts.get(term, 0.0), value * found.rarity[term] / rarities[code])
        return found

    def _matching(self, codes: Sequence[int], kinds: Sequence[str], most: int, depth: int) -> str:
        """Each term's rarity, and its part in each score. A null row says that too few of the best are open."""
        nodes, mean = self.size()
        slope = sql.literal(K1 * B / mean)
        is_asked = " OR ".join(f"term = {code}" for code in codes) if len(codes) <= FEW_TERMS else among("term", codes)
        best, order = "SELECT number FROM scored", "ORDER BY score DESC, number DESC"
        return f"""
            WITH hits AS MATERIALIZED (
                SELECT number, term, count, length, {among("kind", kinds) if kinds else "true"} AS is_wanted
                FROM memory_term JOIN memory_node ON number = node
                WHERE ({is_asked}) AND {self._seen} AND length > 0
            ), spread AS MATERIALIZED (
                SELECT term, count(*) AS holders, ln(1 + ({nodes} - holders + 0.5) / (holders + 0.5)) AS rarity
                FROM hits GROUP BY term
            ), parts AS NOT MATERIALIZED (
                SELECT number, term, floor(  -- whole numbers, so that the order of adding cannot matter
                    rarity * count * {1e6 * (K1 + 1)}::DOUBLE / (count + {K1 * (1 - B)}::DOUBLE + {slope} * length)
                ) AS part
                FROM hits JOIN spread USING (term) WHERE is_wanted
            ), leading_nodes AS (
                SELECT number, sum(part) AS score FROM parts GROUP BY number {order} LIMIT {depth}
            ), scored AS MATERIALIZED (
                SELECT number, score, id IN (SELECT old FROM {self._ends(self.as_of)}) AS is_closed
                FROM leading_nodes JOIN memory_node USING (number) WHERE length > 0
            )
            SELECT NULL, term, rarity FROM spread
            UNION ALL SELECT NULL, NULL, NULL FROM scored HAVING count_if(is_closed) > {depth - most}
            UNION ALL SELECT number, term, part / 1e6 FROM parts WHERE number IN (
                ({best} WHERE NOT is_closed {order} LIMIT {most})
                UNION ALL ({best} WHERE is_closed {order} LIMIT {MOST_CLOSED})
            ) ORDER BY ALL
        """

    def nearest(self, space: int, signature: Sequence[int], most: int) -> list[int]:
        """The nodes whose vectors agree with the signature in the most signs, which approximates the cosine."""
        pairs = zip(embeddings.SIGNATURE, signature, strict=True)
        distance = " + ".join(f"bit_count(xor({column}, '{bits}'::BIGINT))::INT" for column, bits in pairs)
        query = f"""
            SELECT node FROM memory_vector WHERE space = {space}
                AND node IN (SELECT number FROM memory_node WHERE {self._seen})
            ORDER BY {distance}, node DESC LIMIT {most}
        """
        return [number for (number,) in self._rows(query)]

    def latest(self, most: int) -> list[int]:
        """The memories observed last, latest first, whether or not they still hold."""
        query = f"""
            SELECT number FROM memory_node WHERE {self._seen} AND key != 0 AND kind != 'episode'
            ORDER BY since DESC, number DESC LIMIT {most}
        """
        return [number for (number,) in self._rows(query)]

    def observed_on(self, first: date, last: date, most: int) -> list[int]:
        """The indexed nodes of these days, whole texts before passages and then the latest."""
        query = f"""
            SELECT number FROM memory_node
            WHERE {self._seen} AND length > 0 AND since::DATE BETWEEN {sql.literal(first)} AND {sql.literal(last)}
            ORDER BY op = 'passage', number DESC LIMIT {most}
        """
        return [number for (number,) in self._rows(query)]

    def memories_of(self, passages: Sequence[Node]) -> dict[int, Found]:
        """By the number of each passage, the first memory of its event."""
        first = {passage.number: episode_of(passage.number) + 1 for passage in passages}
        found = {row.node.number: row for row in self.numbered(sorted(set(first.values())))}
        return {number: found[memory] for number, memory in first.items() if memory in found}

    def successors(self, closed: Sequence[Found]) -> dict[int, Found]:
        """By the number of each superseded memory, the open one that has taken its place, if it is a few steps on."""
        heads, found = {row.node.number: row for row in closed if row.how == "supersedes"}, dict[int, Found]()
        for _ in range(MOST_SUCCESSIONS):
            later = {row.node.id: row for row in self.named(sorted({row.by for row in heads.values() if row.by}))}
            heads = {number: later[row.by] for number, row in heads.items() if row.by in later}
            found |= {number: row for number, row in heads.items() if row.until > self.as_of}
            heads = {number: row for number, row in heads.items() if number not in found}
        return found

    def vectors(self, space: int, numbers: Sequence[int]) -> dict[int, str]:
        with lent(self.cursor, {"node": numbers}) as given:
            query = f"SELECT node, vector FROM memory_vector SEMI JOIN {given} USING (node) WHERE space = {space}"
            return dict(self._rows(query)) if numbers else {}

    def word_vectors(self, model: str, words: Sequence[str]) -> dict[str, str]:
        """The stored vectors of these words. Scopes share them, as they tell nothing of who used a word."""
        with lent(self.cursor, {"word": words}) as given:
            query = (
                f"SELECT word, vector FROM memory_word SEMI JOIN {given} USING (word) WHERE model = {sql.string(model)}"
            )
            return dict(self._rows(query)) if words else {}

    def _found(self, condition: str) -> list[Found]:
        query = f"""
            WITH chosen AS MATERIALIZED (FROM memory_node WHERE {condition} AND {self._seen}), ended AS (
                SELECT old, min((until, how, newer)) AS first FROM {self._ends(LAST_MS)}
                WHERE old IN (SELECT id FROM chosen) GROUP BY old
            )
            SELECT {columns(Node, "chosen")}, coalesce(epoch_ms(first[1]), {NEVER}), first[3], first[2]
            FROM chosen LEFT JOIN ended ON old = id
            WHERE op != 'triple' OR id IN (SELECT id FROM {self._observed}) ORDER BY number
        """
        return [Found(Node(*node), until, by, how) for *node, until, by, how in self._rows(query)]

    def numbered(self, numbers: Sequence[int]) -> list[Found]:
        if not numbers:
            return []
        with lent(self.cursor, {"number": numbers}) as given:  # twice as fast as a long IN list
            return self._found(f"number IN (FROM {given})")

    def named(self, ids: Sequence[str]) -> list[Found]:
        return self._found(among("id", ids)) if ids else []

    def around(self, nodes: Sequence[Node], reach: int, but: Sequence[int]) -> list[Found]:
        """The nodes within `reach` steps of these in their traces."""
        places = {(node.thread, node.seq + step) for node in nodes for step in range(-reach, reach + 1) if step}
        if not places:
            return []
        threads, steps = zip(*places, strict=True)
        with lent(self.cursor, {"thread": threads, "seq": steps}) as given:
            query = f"""
                SELECT unnest(max(number, {MOST_TWINS})) FROM memory_node SEMI JOIN {given} USING (thread, seq)
                WHERE length > 0 AND {self._seen} GROUP BY thread, seq
            """
            return self.numbered(sorted({number for (number,) in self._rows(query)}.difference(but)))

    def links(self, ids: Sequence[str]) -> list[Link]:
        """The links to or from these nodes. The end of a triple appears as a `supersedes` link."""
        if not ids:
            return []
        query = f"""
            SELECT {columns(Link, "link")} FROM (
                FROM memory_link WHERE known <= {self._known}
                UNION ALL SELECT newer, 'supersedes', old, 1, until, until
                FROM {self._triple_ends} AS ends(old, _, newer, until) WHERE old != newer
            ) AS link
            WHERE ({among("source", ids)} OR {among("target", ids)}) AND since <= {instant(self.as_of)}
            ORDER BY since DESC, source, kind, target
        """
        return list(map(Link._make, self._rows(query)))

    def twins(self, nodes: Sequence[Node]) -> Twins:
        """The last few memories that have the same words as each of these, latest first."""
        keys = [node.key for node in nodes if node.key and node.kind != "episode"]
        query = f"""
            SELECT key, max_by((id, number), number, {MOST_TWINS}) FROM memory_node
            WHERE {among("key", keys)} AND {self._seen} GROUP BY key
        """
        return dict(self._rows(query)) if keys else {}

    def quotable(self, nodes: Sequence[Node], sources: Mapping[int, Source]) -> set[str]:
        """The events that say more than these nodes do, and nothing that has been superseded."""
        episodes = {
            episode_of(node.number)
            for node in nodes
            if node.op not in (*QUOTES, "triple") and node.number in sources
            if sources[node.number].text.split() != node.text.split()
        }
        return {found.node.event for found in self.numbered(sorted(episodes)) if found.until > self.as_of}

    def sources(self, numbers: Sequence[int]) -> dict[int, Source]:
        """The event behind each of these nodes."""
        if not numbers:
            return {}
        with lent(self.cursor, {"number": [number // NODES_PER_EVENT for number in numbers]}) as given:
            query = f"""
                SELECT number, tenant, project, trace, span, seq, text,
                    CASE WHEN {among("source", (DIRECT, TRIPLES))}
                        THEN coalesce(payload ->> 'source', payload ->> 'author') END
                FROM memory_event
                SEMI JOIN {given} USING (number) WHERE scope = {sql.string(self.scope)}
            """
            found = {
                number: Source(CitedSpan(**dict(zip(CitedSpan.model_fields, span, strict=True))), text, label)
                for number, *span, text, label in self._rows(query)
            }
        return {number: found[number // NODES_PER_EVENT] for number in numbers if number // NODES_PER_EVENT in found}
