"""What the rules say of each relation, how large it is, and the SQL that derives it."""

from __future__ import annotations

from collections import defaultdict
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from lemmasql.analysis.comments import comments_of
from lemmasql.browsing.listed_facts import without_json
from lemmasql.compiler import Purpose, compile_logic
from lemmasql.errors import NOWHERE, Span
from lemmasql.explain.graph import Edge, dependencies
from lemmasql.explain.steps import WrittenRule
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.instants import holds_at, readable_columns
from lemmasql.sql.script.outline import Outline, Portable
from lemmasql.sql.select import union
from lemmasql.sql.site import Input, Site
from lemmasql.store.compiled import BY_HAND, StoredProgram
from lemmasql.store.history import State
from lemmasql.store.layout import columns_in
from lemmasql.store.store import Session
from lemmasql.syntax.intervals import is_temporal, split_interval
from lemmasql.syntax.names import Role, role_of, written
from lemmasql.syntax.tree import Column

MOST_FACTS = 20  # of those that the rules state, for each relation
COUNTED_TOGETHER = 100  # relations in one statement; DuckDB plans a much longer union slowly


class Description(NamedTuple):
    """A relation `is_base` if it takes facts, and `is_derived` if it has rules. It may be both.

    `rules` start with its declaration, if it has one, and have only the first few facts. `reads` has the relations in
    their bodies.
    """

    columns: tuple[Column, ...]
    is_base: bool
    is_derived: bool
    is_output: bool
    comment: str
    rules: tuple[WrittenRule, ...]
    reads: tuple[Edge, ...]
    stratum: int

    def readable(self, fact: str) -> str:
        """One of its facts from a list of changes, with lists, records and variants as rules write them."""
        return without_json(fact, self.columns)


@lru_cache(maxsize=4)
def describe(compiled: StoredProgram) -> dict[str, Description]:
    """In the order of the strata."""
    program, graph = compiled.program, dependencies(compiled.program, compiled.analysed)
    comments, outputs = comments_of(compiled.analysed), {output.name for output in program.outputs}
    statements: dict[str, dict[WrittenRule, None]] = defaultdict(dict)
    for line in program.declarations:
        if line.span is not NOWHERE and line.span.document.name != BY_HAND:
            statements[line.name][_whole_lines(line.span)] = None
    for rule in program.rules:
        own = statements[written(rule.head.relation)]
        if rule.origin.span is not NOWHERE and (rule.body or len(own) < MOST_FACTS):
            own[WrittenRule.at(rule.origin)] = None
    relations = compiled.logic.relations
    derived = {written(rule.head.relation) for rule in program.rules if rule.body} | (relations.keys() - compiled.bases)
    return {
        name: Description(
            readable_columns(relations[name].columns),
            name in compiled.bases,
            name in derived,
            name in outputs,
            comments.get(name, ""),
            tuple(statements[name]),
            tuple(graph.reads[name]),
            stratum,
        )
        for stratum, names in enumerate(graph.strata)
        for name in names
        if name in relations  # The graph has the constraints too.
    }


def _whole_lines(span: Span) -> WrittenRule:
    """A declaration's span may be only a part of its statement."""
    source = span.document.text
    lines = source[span.start - span.column + 1 : span.end] + source[span.end :].partition("\n")[0]
    return WrittenRule("", span.document.name, span.line, lines.strip())


def count_rows(session: Session, state: State, as_of: datetime | None) -> dict[str, int]:
    counts = [
        f"SELECT {text.string(name)}, count(*) FROM {table}"
        + (f" WHERE {holds_at(state.relations[name], as_of)}" if as_of else "")
        for name, table in state.tables(state.relations).items()
    ]
    sizes: dict[str, int] = {}
    for start in range(0, len(counts), COUNTED_TOGETHER):
        sizes |= session.connection.execute(union(counts[start : start + COUNTED_TOGETHER])).fetchall()
    return sizes


def changing_instants(session: Session, state: State, most: int) -> list[datetime]:
    """The ends of all intervals or, of more than `most`, some that are evenly spread among them."""
    temporal = [name for name, columns in state.relations.items() if is_temporal(columns)]
    ends = [
        f"SELECT DISTINCT unnest([{', '.join(split_interval(column_names(state.relations[name])).ends)}]) FROM {table}"
        for name, table in state.tables(temporal).items()
    ]
    if not ends:
        return []
    shown = "moment > TIMESTAMP '0001-01-02' AND moment < TIMESTAMP '9999-12-31'"
    moments = f"SELECT DISTINCT moment FROM ({union(ends)}) AS ends(moment) WHERE {shown}"
    step = f"ceil(count(*) OVER () / {max(1, most - 1)})::BIGINT"
    is_kept = f"(row_number() OVER (ORDER BY moment) - 1) % {step} = 0 OR moment = max(moment) OVER ()"
    query = f"FROM ({moments}) QUALIFY {is_kept} ORDER BY moment"
    return [moment for (moment,) in session.connection.execute(query).fetchall()]


def relation_sql(state: State, name: str) -> str:
    """The part of the compiled script that derives a relation from those that it reads, or "" if it has no rules."""
    columns_in(state.relations, name)
    compiled = state.layout.compiled
    if not describe(compiled)[name].is_derived:
        return ""
    outline = Outline(_portable(compiled), Site())
    whole = [*outline.shown, *(key for key in outline.definitions if role_of(key) is Role.TIMELINE)]
    others = {key for key in whole if written(key) != name}
    return outline.readable(name, outline.whole_query(name, others).sql())


@lru_cache(maxsize=4)
def _portable(compiled: StoredProgram) -> Portable:
    procedure = compile_logic(compiled.analysed, Purpose.SCRIPT).procedure

    def as_table(name: str, columns: tuple[Column, ...]) -> Input:
        return Input(columns, lambda _: f"FROM {text.name(f'{written(name)} (base facts)')}")

    inputs = {key: as_table(key, own.columns) for key, own in procedure.logic.relations.items() if own.input}
    return Portable("rules", procedure, inputs, {})
