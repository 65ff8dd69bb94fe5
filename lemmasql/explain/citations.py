"""The sources of base facts."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from datetime import datetime

from lemmasql.analysis.conversions import convert_value
from lemmasql.analysis.logic import Relation
from lemmasql.analysis.names import is_fact
from lemmasql.explain.cells import Goal, goal_table, read_goal, read_row, typed_cells
from lemmasql.explain.evidence import Evidence
from lemmasql.explain.proof import Citation
from lemmasql.explain.rules import own_columns
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.syntax.names import Role, written
from lemmasql.syntax.tree import Const, Interval, Program, Rule, Value

FIELDS = [f'"#{field}"' for field in Citation._fields]


def cited(evidence: Evidence, relation: Relation, goals: str) -> str:
    """A query for each `#goal` with the `FIELDS` of each of its citations.

    A dated row has those that hold at the instant, and a whole stretch of a timeline those that overlap it.
    """
    base = evidence.rules.base_behind(relation)
    names, width = column_names(base.columns), len(own_columns(relation))
    values = typed_cells("goal.cells", base.columns) or ["true"]
    wanted = f'(FROM (SELECT {", ".join(values)}, goal FROM {goals}) AS wanted({", ".join(names)}, "#goal"))'
    tests = [f"wanted.{name} IS NOT DISTINCT FROM claim.{name}" for name in names[:width]]
    interval = ["NULL::TIMESTAMP"] * 2
    if width < len(base.columns):
        start, end = names[-2:]
        tests.append(f"greatest(wanted.{start}, claim.{start}) < least(wanted.{end}, claim.{end})")
        moment = 'make_timestamp("#goal".rank)' if relation.role is Role.TIMELINE else text.literal(evidence.moment)
        tests.append(f"coalesce(claim.{start} <= {moment} AND {moment} < claim.{end}, true)")
        last = f"least(wanted.{end}, claim.{end})" if base.name in evidence.rules.filled else f"claim.{end}"
        interval = [f"nullif(claim.{start}, '-infinity')", f"nullif({last}, 'infinity')"]
    claims = f"({evidence.claims(base, wanted)}) AS claim({', '.join([*names, *FIELDS[:-2]])})"
    items = ", ".join(['"#goal"', *FIELDS[:-2], *map("{} AS {}".format, interval, FIELDS[-2:])])
    return f"SELECT {items} FROM {wanted} AS wanted JOIN {claims} ON {' AND '.join(tests) or 'true'}"


def cite(evidence: Evidence, relation: Relation, goals: Iterable[Goal]) -> dict[Goal, list[Citation]]:
    citations: dict[Goal, list[Citation]] = {goal: [] for goal in goals}
    facts = None
    for found, *fields in evidence.fetch(f"{cited(evidence, relation, goal_table(citations))} ORDER BY ALL"):
        goal, citation = read_goal(found), Citation(*fields)
        if citation.kind == "rules":
            facts = facts or _written_facts(evidence.program, relation)
            row = _as_stored(read_row(goal.cells, relation.columns), relation)
            for fact in [it for it in facts.get(row, ()) if _covers(it.valid, citation)][:1]:
                citation = citation._replace(source=fact.origin.span.document.name, row=fact.origin.span.line)
        citations[goal].append(citation)
    return citations


def _written_facts(program: Program, relation: Relation) -> dict[tuple[object, ...], list[Rule]]:
    facts: dict[tuple[object, ...], list[Rule]] = {}
    for rule in program.rules:
        if written(rule.head.relation) == written(relation.name) and is_fact(rule):
            row = _as_stored((arg.value for arg in rule.head.args if isinstance(arg, Const)), relation)
            facts.setdefault(row, []).append(rule)
    return facts


def _covers(valid: Interval | None, citation: Citation) -> bool:
    return not valid or valid.start <= (citation.valid_from or datetime.min) < valid.end


def _as_stored(values: Iterable[Value], relation: Relation) -> tuple[object, ...]:
    """A written value may have been widened to its column's type, or rounded to 32 bits."""
    pairs = ((convert_value(value, it.type), it.type) for value, it in zip(values, own_columns(relation), strict=False))
    return tuple(struct.pack("f", value) if type.kind == "float32" else value for value, type in pairs)
