"""The sources of base facts."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from datetime import datetime

from lemmasql.analysis.conversions import convert_value
from lemmasql.analysis.logic import Relation
from lemmasql.analysis.names import is_fact
from lemmasql.explain.evidence.base import Evidence
from lemmasql.explain.evidence.goals import Goal, goal_table, read_goal, read_row, typed_cells
from lemmasql.explain.evidence.rules import own_columns
from lemmasql.explain.steps import Citation
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.names import Role, written
from lemmasql.syntax.structures import with_constants
from lemmasql.syntax.tree import Const, Interval, Program, Rule, Value

NAMES = ("kind", "source", "row", "commit", "time", "confidence", "place", "valid_from", "valid_to")
FIELDS = split_interval([f'"#{name}"' for name in NAMES])


def cited(evidence: Evidence, relation: Relation, goals: str) -> str:
    """A query for each `#goal` with the `FIELDS` of each of its citations.

    A dated row has those that hold at the instant, and a whole stretch of a timeline those that overlap it.
    """
    base = evidence.rules.base_behind(relation)
    names, width = column_names(base.columns), len(own_columns(relation))
    values = typed_cells("goal.cells", base.columns) or ["true"]
    wanted = f'(FROM (SELECT {", ".join(values)}, goal FROM {goals}) AS wanted({", ".join(names)}, "#goal"))'
    tests = [f"wanted.{name} IS NOT DISTINCT FROM given.{name}" for name in names[:width]]
    interval = ["NULL::TIMESTAMP", "NULL::TIMESTAMP"]
    if width < len(base.columns):
        start, end = split_interval(names).ends
        tests.append(f"greatest(wanted.{start}, given.{start}) < least(wanted.{end}, given.{end})")
        moment = 'make_timestamp("#goal".level)' if relation.role is Role.TIMELINE else text.literal(evidence.moment)
        tests.append(f"coalesce(given.{start} <= {moment} AND {moment} < given.{end}, true)")
        last = f"least(wanted.{end}, given.{end})" if base.name in evidence.rules.filled else f"given.{end}"
        interval = [f"nullif(given.{start}, '-infinity')", f"nullif({last}, 'infinity')"]
    given = f"({evidence.sources_of(base, wanted)}) AS given({', '.join([*names, *FIELDS.values])})"
    items = ", ".join(['"#goal"', *FIELDS.values, *map("{} AS {}".format, interval, FIELDS.ends)])
    return f"SELECT {items} FROM {wanted} AS wanted JOIN {given} ON {' AND '.join(tests) or 'true'}"


def cite(evidence: Evidence, relation: Relation, goals: Iterable[Goal]) -> dict[Goal, list[Citation]]:
    citations: dict[Goal, list[Citation]] = {goal: [] for goal in goals}
    facts = None
    for found, *fields in evidence.fetch(f"{cited(evidence, relation, goal_table(citations))} ORDER BY ALL"):
        goal, citation = read_goal(found), Citation(**dict(zip(NAMES, fields, strict=True)))
        if citation.kind == "rules":
            facts = facts or _written_facts(evidence.program, relation)
            row = _as_stored(read_row(goal.cells, relation.columns), relation)
            if fact := next((fact for fact in facts.get(row, ()) if _covers(fact.valid, citation)), None):
                citation = citation._replace(source=fact.origin.span.document.name, row=fact.origin.span.line)
        citations[goal].append(citation)
    return citations


def _written_facts(program: Program, relation: Relation) -> dict[tuple[object, ...], list[Rule]]:
    facts: dict[tuple[object, ...], list[Rule]] = {}
    for rule in map(with_constants, program.rules):
        if written(rule.head.relation) == written(relation.name) and is_fact(rule):
            row = _as_stored((arg.value for arg in rule.head.args if isinstance(arg, Const)), relation)
            facts.setdefault(row, []).append(rule)
    return facts


def _covers(valid: Interval | None, citation: Citation) -> bool:
    return not valid or valid.start <= (citation.valid_from or datetime.min) < valid.end


def _as_stored(values: Iterable[Value], relation: Relation) -> tuple[object, ...]:
    """A written value may have been widened to its column's type, or rounded to 32 bits."""
    types = [column.type for column in own_columns(relation)]
    pairs = zip(map(convert_value, values, types), types, strict=False)
    return tuple(struct.pack("f", value) if type.kind == "float32" else value for value, type in pairs)
