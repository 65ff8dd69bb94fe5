"""Finds and retracts the base facts that match a pattern.

A pattern is a goal whose first atom names the facts: `route(src: pom)`, or `route(src: S), closed(S)`. That atom is
made to read the base facts with their row ids as one more column, and the ids are the goal's answer. So a pattern
matches exactly as a rule would, whatever it leaves out or computes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from lemmasql.analysis.goals import ANSWER, with_goal
from lemmasql.errors import Diagnostic, RuleError
from lemmasql.sources.names import name_key
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.row_ids import ROW_ID, with_row_ids
from lemmasql.store import facts, goals
from lemmasql.store.dating import not_temporal
from lemmasql.store.definition import Columns
from lemmasql.store.history import Present
from lemmasql.store.schema import STATE, table_in
from lemmasql.store.store import Session
from lemmasql.store.transaction import Transaction
from lemmasql.store.views import fact_text
from lemmasql.syntax import types
from lemmasql.syntax.intervals import ALWAYS, interval, is_temporal, now, split_interval, without_time
from lemmasql.syntax.names import Role, role_of
from lemmasql.syntax.parse import parse_goal
from lemmasql.syntax.tree import Atom, Body, Column, Interval, Output, Program, Var
from lemmasql.syntax.types import VariantType
from lemmasql.syntax.walk import occurrences, variables

CANDIDATES, CANDIDATE_ID = "candidate facts", "Row id"  # no user can write these names


class Pattern(NamedTuple):
    """With an interval, the facts are to be ended for that time alone."""

    goal: str
    target: Atom
    conditions: Body
    valid: Interval | None


def parse_pattern(pattern: str) -> Pattern:
    if not isinstance(pattern, str):
        raise RuleError(Diagnostic("bad-goal", "a pattern must be a text", help='write it as in "route(src: pom)"'))
    body, span = parse_goal(pattern)
    if not body or not isinstance(target := body[0], Atom):
        remedy = "put them first, as in `route(src: S), closed(S)`"
        raise RuleError(Diagnostic("bad-goal", "a pattern starts with the facts that it is for", span, remedy))
    if role_of(target.relation) is not Role.TIMELINE:
        return Pattern(pattern, target, body[1:], None)
    # In a goal, an interval matches one exactly. Here it is cut out, as it is when a fact is retracted.
    start, end = pattern.rfind("[", 0, target.span.end), target.span.end
    try:
        [[(first, last)]] = facts.parse_facts(f"during {pattern[start:end]}").values()
    except (RuleError, ValueError):
        message, remedy = "a pattern takes only an interval of two given times", "write it as in `[2026-03-01, ...)`"
        raise RuleError(Diagnostic("bad-goal", message, target.span, remedy)) from None
    return parse_pattern(pattern[:start] + pattern[end:])._replace(valid=interval(first, last))


def facts_query(session: Session, pattern: str) -> str:
    """A query for the text of each base fact that matches, with the pattern's interval if it has one."""
    parsed = parse_pattern(pattern)
    name, columns = parsed.target.relation, _checked_columns(session, parsed)
    table = table_in(STATE, session.layout.compiled.bases[name].name)
    shown = columns if parsed.valid else without_time(columns)
    fact = fact_text(name, shown, column_names(shown))
    return f"SELECT {fact} AS fact FROM ({_matches(session, parsed, columns, table)}) ORDER BY ALL"


def retract_matching(transaction: Transaction, patterns: Iterable[str], label: str | None) -> None:
    """All the patterns are matched before any fact goes, so their order does not matter."""
    transaction.prepare_to_read()
    tables, matched = transaction.tables, []
    for pattern in map(parse_pattern, patterns):
        name, columns = pattern.target.relation, _checked_columns(transaction.session, pattern)
        table = tables.catalog.tables[transaction.compiled.bases[name].name]
        if label is not None:
            ledger = transaction.layout.ledgers[name]
            said = f"{ledger.supports()} AND source = {text.string(facts.caller(label).label)} AND kind != 'rules'"
            table = tables.temporary(f"FROM (SELECT DISTINCT {ledger.slots} {said}) AS said({ledger.names})").table
        if rows := tables.temporary(_matches(transaction.session, pattern, columns, table)):
            matched.append((name, rows, (pattern.valid or ALWAYS) if is_temporal(columns) else None))
        else:
            whose = "base fact" if label is None else f"fact from `{label}`"
            transaction.warn("not-there", f"no {whose} matches {pattern.goal.strip()}")
    for name, rows, when in matched:
        facts.retract_rows(transaction, name, rows, label, when, are_base=True)


def _checked_columns(session: Session, pattern: Pattern) -> Columns:
    """The columns of the base facts. Any mistake in the pattern is reported as that of a goal."""
    name, compiled = pattern.target.relation, session.layout.compiled
    goals.analysed(Present(session), pattern.goal)
    if name not in compiled.bases:
        message, remedy = f"`{name}` is derived, so it has no facts to retract", "match the facts that it rests on"
        raise RuleError(Diagnostic("derived-relation", message, pattern.target.span, remedy))
    if pattern.valid and not is_temporal(compiled.bases[name].columns):
        raise not_temporal(name)
    _refuse_doubtful_variables(session, pattern, compiled.bases[name].columns)
    return compiled.bases[name].columns


def _refuse_doubtful_variables(session: Session, pattern: Pattern, columns: Columns) -> None:
    """A variable matches anything, so one that is a misspelling, or a text without its quotes, would retract too much.

    `route(src: SFO)` and `route(src: S), closed(T)` are refused. `route(Src, X)` and `edge(1, Target)` are not.
    """
    target, by_name = pattern.target, {column.name: column for column in columns}
    named = target.columns or [""] * len(target.args)
    column_of = {arg: by_name.get(name, own) for arg, name, own in zip(target.args, named, columns, strict=False)}
    uses = Counter(var for var in occurrences((target, *pattern.conditions)) if var.span.text[:1].isupper())
    is_unlinked = bool(pattern.conditions) and not uses.keys() & variables(target) & variables(pattern.conditions)
    table = table_in(STATE, session.layout.compiled.bases[target.relation].name)
    sql_names = dict(zip(columns, column_names(columns), strict=False))
    for var, count in uses.items():
        name, column = var.span.text, column_of.get(var)
        if not column:
            is_doubtful = count == 1 and len(name) > 1
        elif count == 1 and is_unlinked:
            is_doubtful = True
        elif column.type.kind == "text":
            is_word = count == 1 and len(name) > 1 and name_key(name) != name_key(column.name)
            same = f"FROM {table} WHERE {sql_names[column]} = {text.string(name)} LIMIT 1"
            is_doubtful = is_word or bool(session.connection.execute(same).fetchall())
        else:
            is_doubtful = False
        if is_doubtful:
            other = "`_` if any value will do" if count == 1 else "another name for the variable"
            message, remedy = (
                f"`{name}` is a variable, which matches any value",
                f'write "{name}" for the text, or {other}',
            )
            raise RuleError(Diagnostic("bad-goal", message, var.span, remedy))


def _matches(session: Session, pattern: Pattern, columns: Columns, table: str) -> str:
    """A query for the distinct rows of `table` that match. A temporal one gets the interval in which it is to go."""
    names = column_names(columns)
    items, condition = list(names), "true"
    if is_temporal(columns):
        values, start, end = split_interval(names)
        first, last = map(text.literal, pattern.valid or ALWAYS)
        items = [*values, f"{first} AS {start}", f"{last} AS {end}"]
        condition = f"greatest({start}, {first}) < least({end}, {last})"
    rows = with_row_ids(table, names)
    state = _WithCandidates(session, columns, rows)
    row_ids = goals.answer(session, state, pattern.goal, {}, now(), _asking_for_row_ids).query
    return f"SELECT DISTINCT {', '.join(items)} FROM {rows} WHERE {condition} AND {ROW_ID} IN ({row_ids})"


class _WithCandidates(Present):
    """The stored relations, and one more for the facts that may match, whenever they hold."""

    def __init__(self, session: Session, columns: Columns, rows: str) -> None:
        super().__init__(session)
        stored = column_names(columns)[: len(without_time(columns))]
        own = (*(column._replace(numbered=False) for column in without_time(columns)), Column(CANDIDATE_ID, types.INT))
        self.relations = {**self.relations, CANDIDATES: own}
        self.rows = f"(SELECT {', '.join(map('{} AS {}'.format, [*stored, ROW_ID], column_names(own)))} FROM {rows})"

    def tables(self, names: Iterable[str]) -> dict[str, str]:
        return super().tables(names) | {CANDIDATES: self.rows}


@lru_cache(maxsize=64)
def _asking_for_row_ids(goal: str, variants: tuple[VariantType, ...]) -> Program:
    program = with_goal(Program(variants=variants), goal)
    [rule], row_id = program.rules, Var(CANDIDATE_ID)
    target, *conditions = rule.body
    assert isinstance(target, Atom)
    columns = (*target.columns, CANDIDATE_ID) if target.columns else ()
    marked = replace(target, relation=CANDIDATES, args=(*target.args, row_id), columns=columns)
    asked = replace(rule, head=replace(rule.head, args=(row_id,)), body=(marked, *conditions))
    return program._replace(rules=(asked,), outputs=(Output(ANSWER, (CANDIDATE_ID,)),))
