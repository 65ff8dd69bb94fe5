"""For every row of a relation, the base facts of its proof. No row passes through Python."""

from __future__ import annotations

from collections import defaultdict

from lemmasql.analysis.logic import Relation
from lemmasql.explain.evidence.base import Evidence
from lemmasql.explain.evidence.goals import typed_cells
from lemmasql.explain.evidence.patterns import read_pattern
from lemmasql.explain.evidence.rules import own_columns
from lemmasql.explain.why.citations import cited
from lemmasql.explain.why.derivations import DerivationSql
from lemmasql.sql import text
from lemmasql.sql.select import union
from lemmasql.store.views import fact_text
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.names import written

DETAILS = ("base_relation", "base_fact", "source", "source_row", "commit", "confidence", "valid_from", "valid_to")
GOAL = '"#goal"'
NOTHING_CITED = (
    "SELECT 0::UHUGEINT, '', '', '', 0::BIGINT, 0::BIGINT, 0::DOUBLE, NULL::TIMESTAMP, NULL::TIMESTAMP WHERE false"
)


def base_facts(evidence: Evidence, facts: str) -> tuple[str, list[str]]:
    """A query and its column names. `facts` is a relation, or a fact with `_`. A total rests on all its solutions."""
    pattern = read_pattern(facts, evidence.rules.written, whole=True)
    relation = pattern.relation
    evidence.load(relation.name)
    roots, _ = evidence.temporary(evidence.rows(pattern))
    steps, citations = _descend(evidence, relation.name, f'SELECT "#goal" AS goal FROM {roots}')
    edges = union([f"SELECT {_id('goal')} AS whole, {_id('premise')} AS part FROM {table}" for table in steps])
    root = _id(GOAL)
    is_timed = evidence.as_of or not evidence.catalog.relations.keys().isdisjoint(evidence.rules.filled)
    details = DETAILS if is_timed else split_interval(DETAILS).values
    own = [f"root.{name}" for name in evidence.catalog.columns(relation.name)[: len(relation.columns)]]
    query = f"""
        WITH RECURSIVE edge AS MATERIALIZED ({edges or "SELECT 0::UHUGEINT AS whole, whole AS part WHERE false"}),
        reach(root, node) AS (
            SELECT {root}, {root} FROM {roots} UNION SELECT root, part FROM reach JOIN edge ON whole = node
        ),
        cited(node, {", ".join(DETAILS)}) AS ({union([NOTHING_CITED, *citations])})
        SELECT DISTINCT {", ".join([*own, *(f"found.{name}" for name in details)])}
        FROM {roots} AS root
        LEFT JOIN (FROM reach JOIN cited USING (node)) AS found ON found.root = {_id('root."#goal"')}
        ORDER BY ALL"""
    return query, text.unique([*(column.name for column in relation.columns), *details])


def _id(goal: str) -> str:
    return f"md5_number(to_json({goal})::VARCHAR)"


def _descend(evidence: Evidence, name: str, roots: str) -> tuple[list[str], list[str]]:
    """Tables of (goal, premise), and queries for the citations of the base facts that they lead to."""
    sql, steps, citations = DerivationSql(evidence.rules, evidence.catalog), [], []
    pending: dict[str, list[str]] = defaultdict(list, {name: [roots]})
    while pending:
        name = max(pending, key=sql.stratum_order.__getitem__)
        stratum = evidence.rules.strata.get(name)
        names = stratum.names if stratum else [name]
        asked = union([query for member in names for query in pending.pop(member, ())])
        goals, _ = evidence.temporary(f"SELECT DISTINCT goal FROM ({asked})")
        if not (relation := sql.relation(name)).rules:
            citations.append(_citations(evidence, relation, goals))
            continue
        if stratum and stratum.is_recursive:
            goals, _ = evidence.temporary(sql.walk(names, goals, None))
        plans = [sql.plan(sql.relation(member)) for member in names]
        found = union([f"({sql.query(plan, goals, 'founded', None)})" for plan in plans])
        steps.append(table := evidence.temporary(f"SELECT goal, unnest(premises) AS premise FROM ({found})")[0])
        for (read,) in evidence.fetch(f"SELECT DISTINCT premise.relation FROM {table}"):
            if read not in names:
                premises = f"SELECT premise AS goal FROM {table} WHERE premise.relation = {text.string(read)}"
                pending[read].append(premises)
    return steps, citations


def _citations(evidence: Evidence, relation: Relation, goals: str) -> str:
    """A derived timeline is listed as if it were a base fact, since its own proofs are at other instants."""
    name, columns = written(relation.name), own_columns(relation)
    fact = fact_text(name, columns, typed_cells('"#goal".cells', columns))
    if evidence.rules.is_derived_timeline(relation.name):
        start, end = split_interval(typed_cells('"#goal".cells', relation.columns)).ends
        details = f"'timeline', NULL, NULL, NULL, nullif({start}, '-infinity'), nullif({end}, 'infinity')"
        rows = f"SELECT goal AS {GOAL} FROM {goals}"
    else:
        source = """if("#kind" = 'rules', 'rules', "#source")"""
        details = f'{source}, "#row", "#commit", "#confidence", "#valid_from", "#valid_to"'
        rows = cited(evidence, relation, goals)
    return f"SELECT {_id(GOAL)}, {text.string(name)}, {fact}, {details} FROM ({rows})"
