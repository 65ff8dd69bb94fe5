"""Finds, for a whole batch of events at once, the stored memories that each may revise or be revised by."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Cursor

from lemmasql.memory.storage.rows import NEVER, Node, columns, instant, lent, term_code
from lemmasql.memory.writing.heuristic import LEAST_OVERLAP

MOST_NEIGHBOURS = 24
MOST_FETCHED = 3 * MOST_NEIGHBOURS  # the batch itself may close some
ENDS = "(SELECT old, epoch_ms(min(until)) AS until FROM memory_end GROUP BY old)"
NODE = f"{columns(Node, 'node')}, coalesce(ends.until, {NEVER})"


class Probe(NamedTuple):
    """A search for the neighbours of a text at a time. With no `kind`, they may be of any kind."""

    scope: str
    terms: frozenset[str]
    at: int
    kind: str | None
    least: float = 0.0


class Stored(NamedTuple):
    node: Node
    until: int


class Claim(NamedTuple):
    """A memory that a revision closed, how well it fitted, and when it first ended."""

    target: str
    weight: float
    until: int


def open_then(cursor: Cursor, probes: Sequence[Probe]) -> dict[Probe, list[Stored]]:
    """The memories valid at each probe's time that overlap it most."""
    condition = f"epoch_ms(node.since) <= probe.time AND probe.time < coalesce(ends.until, {NEVER})"
    return _overlapping(cursor, probes, "true", condition, MOST_FETCHED)


def revisions_after(cursor: Cursor, probes: Sequence[Probe]) -> dict[Probe, list[Stored]]:
    """For each probe that arrives late, the revisions that might have closed it."""
    if not probes:
        return {}
    revising = f"op IN ('update', 'invalidate') AND since > {instant(min(probe.at for probe in probes))}"
    query = f"SELECT scope, epoch_ms(max(since)) FROM memory_node WHERE {revising} GROUP BY scope"
    latest = dict(cursor.execute(query).fetchall())
    least = LEAST_OVERLAP["invalidate"]
    late = [probe._replace(least=least) for probe in probes if probe.at < latest.get(probe.scope, 0)]
    found = _overlapping(cursor, late, revising, "epoch_ms(node.since) > probe.time", MOST_NEIGHBOURS)
    return {probe: found.get(probe._replace(least=least), []) for probe in probes}


def _overlapping(
    cursor: Cursor, probes: Sequence[Probe], nodes: str, pairs: str, most: int
) -> dict[Probe, list[Stored]]:
    """A memory that overlaps a probe enough must have one of its rarer terms, so only those are looked up."""
    listed = [probe for probe in dict.fromkeys(probes) if probe.terms]
    found: dict[Probe, list[Stored]] = defaultdict(list)
    if not listed:
        return found
    wanted = [(n, term_code(probe.scope, term)) for n, probe in enumerate(listed) for term in probe.terms]
    about = [
        (n, probe.scope, probe.at, probe.kind or "", len(probe.terms), probe.least) for n, probe in enumerate(listed)
    ]
    with (
        lent(cursor, _table("probe term", wanted)) as terms,
        lent(cursor, _table("probe scope time kind length least", about)) as details,
    ):
        query = f"""
            WITH eligible AS NOT MATERIALIZED (
                FROM memory_node WHERE op != 'triple' AND kind NOT IN ('episode', 'entity_cue') AND {nodes}
            ), postings AS MATERIALIZED (
                SELECT term, number, kind, length FROM memory_term JOIN eligible ON number = node
                WHERE term IN (SELECT term FROM {terms})
            ), sought AS MATERIALIZED (
                SELECT probe, term, kind, length, least,
                    row_number() OVER (PARTITION BY probe ORDER BY holders DESC, term) AS place,
                    greatest(0, ceil(least * length - 1e-9) - 1) AS skipped
                FROM {terms} JOIN {details} USING (probe)
                JOIN (SELECT term, count(*) AS holders FROM postings GROUP BY term) USING (term)
            ), hopeful AS MATERIALIZED (
                SELECT probe, number, count(*) AS terms FROM sought JOIN postings USING (term)
                WHERE place > skipped AND sought.kind IN ('', postings.kind)
                GROUP BY probe, number
                HAVING (terms + first(skipped)) * (1 + first(least)) + 1e-9
                    >= first(least * (sought.length + postings.length))
            ), shared AS (
                SELECT probe, number, sum(terms) AS terms FROM (
                    FROM hopeful UNION ALL
                    SELECT probe, number, 1 FROM (
                        SELECT probe, number, term FROM hopeful JOIN sought USING (probe) WHERE place <= skipped
                    ) SEMI JOIN postings USING (number, term)
                ) GROUP BY ALL
            ), best AS MATERIALIZED (
                SELECT probe.probe, unnest(max_by(number, (terms / (node.length + probe.length - terms), node.since,
                                                           number), {most})) AS number
                FROM shared JOIN {details} AS probe USING (probe) JOIN memory_node AS node USING (number)
                LEFT JOIN {ENDS} AS ends ON ends.old = node.id
                WHERE node.scope = probe.scope AND {pairs}
                    AND terms / (node.length + probe.length - terms) >= probe.least
                GROUP BY probe.probe
            )
            SELECT probe, {NODE}
            FROM best JOIN memory_node AS node USING (number) LEFT JOIN {ENDS} AS ends ON ends.old = node.id
        """
        for probe, *node, until in cursor.execute(query).fetchall():
            found[listed[probe]].append(Stored(Node(*node), until))
    return found


def _table(names: str, rows: Sequence[tuple[object, ...]]) -> dict[str, list[object]]:
    return dict(zip(names.split(), map(list, zip(*rows, strict=True)), strict=True))


def same_words(cursor: Cursor, keys: Sequence[int], since: int) -> list[Stored]:
    """The memories with these keys that had not ended before `since`, and for each key the last that had."""
    if not keys:
        return []
    with lent(cursor, {"key": keys}) as given:
        query = f"SELECT id FROM memory_node SEMI JOIN {given} USING (key) LIMIT 1"
        if not cursor.execute(query).fetchall():  # as is usual, and far quicker to learn
            return []
        query = f"""
            SELECT {NODE} FROM (FROM memory_node SEMI JOIN {given} USING (key)) AS node
            LEFT JOIN {ENDS} AS ends ON ends.old = node.id
            QUALIFY coalesce(ends.until, {NEVER}) >= {since}
                OR row_number() OVER (PARTITION BY key, ends.until < {since} ORDER BY since DESC, number DESC) = 1
        """
        return [Stored(Node(*node), until) for *node, until in cursor.execute(query).fetchall()]


def claims(cursor: Cursor, revisions: Sequence[str]) -> dict[str, list[Claim]]:
    found: dict[str, list[Claim]] = defaultdict(list)
    if not revisions:
        return found
    with lent(cursor, {"source": revisions}) as given:
        query = f"""
            SELECT source, target, weight, until
            FROM memory_link SEMI JOIN {given} USING (source) JOIN {ENDS} AS ends ON ends.old = target
            WHERE kind = 'supersedes'
        """
        for source, *claim in cursor.execute(query).fetchall():
            found[source].append(Claim(*claim))
    return found
