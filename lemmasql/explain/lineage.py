"""For every row of a relation, the base facts of its proof. No row passes through Python."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from lemmasql.explain.cells import typed_cells
from lemmasql.explain.derivations import Derivations
from lemmasql.explain.evidence import Evidence
from lemmasql.explain.patterns import read_pattern
from lemmasql.sql import text
from lemmasql.sql.select import union
from lemmasql.store.views import fact_text
from lemmasql.syntax.walk import written

DETAILS = ("base_relation", "base_fact", "source", "source_row", "commit", "confidence")
NOTHING_CITED = "SELECT 0::UHUGEINT, '', '', '', 0::BIGINT, 0::BIGINT, 0::DOUBLE WHERE false"


class Table(NamedTuple):
    query: str
    columns: list[str]


def base_facts(evidence: Evidence, facts: str) -> Table:
    """`facts` is a relation, or a fact with `_` for some values. Each total counts with all its solutions."""
    pattern = read_pattern(facts, evidence.rules.written, whole=True)
    relation = pattern.relation
    evidence.load(relation.name)
    roots, _ = evidence.temporary(pattern.rows(evidence))
    steps, citations = _descend(evidence, relation.name, f'SELECT "#goal" AS goal FROM {roots}')
    edges = union([f"SELECT {_id('goal')} AS whole, {_id('premise')} AS part FROM {it}" for it in steps])
    root = _id('"#goal"')
    own = [f"root.{name}" for name in evidence.catalog.columns(relation.name)[: len(relation.columns)]]
    query = f"""
        WITH RECURSIVE edge AS MATERIALIZED ({edges or "SELECT 0::UHUGEINT AS whole, whole AS part WHERE false"}),
        reach(root, node) AS (SELECT {root}, {root} FROM {roots} UNION SELECT root, part FROM reach JOIN edge ON whole = node),
        cited(node, {", ".join(DETAILS)}) AS ({union([NOTHING_CITED, *citations])})
        SELECT DISTINCT {", ".join([*own, *(f"found.{name}" for name in DETAILS)])}
        FROM {roots} AS root LEFT JOIN (FROM reach JOIN cited USING (node)) AS found ON found.root = {_id('root."#goal"')}
        ORDER BY ALL"""
    return Table(query, text.unique([*(column.name for column in relation.columns), *DETAILS]))


def _id(goal: str) -> str:
    return f"md5_number(to_json({goal})::VARCHAR)"


def _descend(evidence: Evidence, name: str, roots: str) -> tuple[list[str], list[str]]:
    """Tables of (goal, premise), and queries for the citations of the base facts that they lead to."""
    sql, steps, citations = Derivations(evidence.rules, evidence.catalog), [], []
    pending: dict[str, list[str]] = defaultdict(list, {name: [roots]})
    while pending:
        name = max(pending, key=sql.levels.__getitem__)
        stratum = evidence.rules.strata.get(name)
        names = stratum.names if stratum else [name]
        asked = union([query for it in names for query in pending.pop(it, ())])
        goals, _ = evidence.temporary(f"SELECT DISTINCT goal FROM ({asked})")
        if not (relation := sql.relation(name)).rules:
            shown = fact_text(written(name), relation.columns, typed_cells('"#goal".cells', relation.columns))
            details = f'{text.string(written(name))}, {shown}, if("#kind" = \'rules\', \'rules\', "#source"), "#row", "#commit", "#confidence"'
            citations.append(f"""SELECT {_id('"#goal"')}, {details} FROM ({evidence.cited(relation, goals)})""")
            continue
        if stratum and stratum.is_recursive:
            goals, _ = evidence.temporary(sql.walk(names, goals, None))
        found = union([f"({sql.query(sql.method(sql.relation(it)), goals, 'founded', None)})" for it in names])
        steps.append(table := evidence.temporary(f"SELECT goal, unnest(premises) AS premise FROM ({found})")[0])
        for (read,) in evidence.fetch(f"SELECT DISTINCT premise.relation FROM {table}"):
            if read not in names:
                pending[read].append(
                    f"SELECT premise AS goal FROM {table} WHERE premise.relation = {text.string(read)}"
                )
    return steps, citations
