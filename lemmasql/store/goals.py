"""Answers a goal from stored relations. Only the goal is analysed, however large the program."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.conversions import type_of
from lemmasql.analysis.goals import ANSWER, with_goal
from lemmasql.analysis.logic import Logic
from lemmasql.arguments import checked_settings
from lemmasql.compiler import Compiled, Purpose, compile_logic
from lemmasql.engine.checks import report
from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.recompute import OPTIMISED_FROM, as_input, evaluate, has_long_body
from lemmasql.engine.statistics import Input
from lemmasql.errors import Diagnostic, Document, RuleError, Span
from lemmasql.sql.catalog import Catalog, column_names
from lemmasql.sql.functions.probes import refuse_malformed_patterns
from lemmasql.sql.instants import at_instant, readable_query
from lemmasql.sql.queries import single_query
from lemmasql.store.definition import TODAY, Columns
from lemmasql.store.history import State
from lemmasql.store.store import Session
from lemmasql.syntax.intervals import is_temporal, without_time
from lemmasql.syntax.names import Role, invent, written
from lemmasql.syntax.tree import Const, Declaration, Function, Parameter, Program, Validity, Value
from lemmasql.syntax.types import VariantType
from lemmasql.syntax.walk import atoms

IN_STORE = Span(Document("<store>", ""), 0, 0)
LONGEST_KEPT = 1000  # characters of a goal and its values
Asking = Callable[[str, tuple[VariantType, ...]], Program]  # makes the program that answers a goal


class Answer(NamedTuple):
    query: str
    columns: Columns


@lru_cache(maxsize=512)
def _asked(goal: str, variants: tuple[VariantType, ...]) -> Program:
    return with_goal(Program(variants=variants), goal)


def answer(
    session: Session,
    state: State,
    goal: str,
    values: Mapping[str, Value],
    as_of: datetime | None = None,
    asking: Asking = _asked,
) -> Answer:
    """At one instant, or with none over all time. `values` are for the goal's own `$name`s, beside the rules' own."""
    query, columns = _answer(session, state, analysed(state, goal, values, as_of is None, asking), as_of)
    return Answer(*readable_query(f"({query})", columns))


def analysed(
    state: State, goal: str, values: Mapping[str, Value] = {}, over_all_time: bool = False, asking: Asking = _asked
) -> Compiled:
    if not isinstance(goal, str):
        raise RuleError(Diagnostic("bad-goal", "a goal must be a text", help='write a rule body, as in "path(1, Y)"'))
    if len(goal) + len(repr(values)) > LONGEST_KEPT:  # the caches count goals, not bytes
        _asked.cache_clear()
        _compiled.cache_clear()
    variants = state.layout.vocabulary.variants
    program = asking(goal, variants)
    names = {written(atom.relation) for atom in atoms(program.rules)}
    if not names - {written(ANSWER)} <= state.relations.keys():
        names = set(state.relations)  # to suggest a spelling
    relations = tuple((name, columns) for name, columns in state.relations.items() if name in names)
    parameters, settings = _parameters(state, goal, values)
    functions = state.layout.vocabulary.functions
    return _compiled(
        asking, goal, functions, variants, relations, parameters, tuple(settings.items()), repr(settings), over_all_time
    )


def _answer(session: Session, state: State, compiled: Compiled, as_of: datetime | None) -> Answer:
    logic, procedure = compiled.logic, compiled.procedure
    read = {name: written(name) for name in logic.needed_for(logic.goals) if logic.relations[name].input}
    stored = state.tables(set(read.values()))
    tables = {
        name: at_instant(stored[own], state.relations[own], as_of) if as_of and name == own else stored[own]
        for name, own in read.items()
    }
    columns = logic.relations[ANSWER].columns
    if not session.is_writing and _joins_whole_relations(logic):
        inputs = {name: _input(session, table, logic.relations[name].columns) for name, table in tables.items()}
        if sum(table.rows for table in inputs.values()) >= OPTIMISED_FROM:
            whole = logic.with_relations(as_input(name, logic.relations[name].columns) for name in tables)
            return Answer(f"FROM {evaluate(whole, inputs, session.aside(), session.options).query(ANSWER)}", columns)
    catalog = Catalog(logic.relations, tables=tables)
    for step in procedure.verifications:
        report(session.connection, step, f"({single_query(procedure, step.check.relation, catalog)})")
    return Answer(single_query(procedure, ANSWER, catalog), columns)


@lru_cache(maxsize=512)
def _compiled(
    asking: Asking,
    goal: str,
    functions: tuple[Function, ...],
    variants: tuple[VariantType, ...],
    relations: tuple[tuple[str, Columns], ...],
    parameters: tuple[Parameter, ...],
    settings: tuple[tuple[str, Value], ...],
    _spelling: str,  # 1.0 and 1.00 are equal, but of different types
    over_all_time: bool,
) -> Compiled:
    """Its inputs are stored relations. At one instant, only the timelines that the goal reads whole have intervals."""
    temporal = {name: columns for name, columns in relations if is_temporal(columns)}
    dated = dict.fromkeys(temporal, Validity()) if over_all_time else {}
    declarations = tuple(
        Declaration(name, without_time(columns), distinct=True, span=IN_STORE, validity=dated.get(name))
        for name, columns in relations
    )
    logic = analyse(
        asking(goal, variants)._replace(declarations=declarations, parameters=parameters, functions=functions),
        dict(settings),
    )
    refuse_malformed_patterns(logic)
    if over_all_time:
        compiled, stored = compile_logic(logic, Purpose.GOAL), (as_input(*pair) for pair in temporal.items())
        return replace(compiled, logic=compiled.logic.with_relations(stored))
    timelines = (as_input(invent(name, Role.TIMELINE), columns) for name, columns in temporal.items())
    return Compiled(logic, logic, logic.with_relations(timelines))


def _parameters(state: State, goal: str, values: Mapping[str, Value]) -> tuple[tuple[Parameter, ...], dict[str, Value]]:
    if "$" not in goal and not state.layout.vocabulary.functions:
        return (), {}
    declared = {own.name: own for own in state.layout.compiled.program.parameters}
    settings: dict[str, Value] = {} if TODAY in declared else {TODAY: state.today}
    settings |= state.layout.definition.settings | checked_settings(values)
    own = {name: Parameter(name, type_of(value), None) for name, value in settings.items() if name in values}
    return tuple((declared | own).values()), settings


def _joins_whole_relations(logic: Logic) -> bool:
    goal = logic.relations[ANSWER]
    return has_long_body(goal) and not any(isinstance(arg, Const) for atom in atoms(goal.rules) for arg in atom.args)


def _input(session: Session, table: str, columns: Columns) -> Input:
    rows = count_of(session.connection, f"SELECT count(*) FROM {table}")
    return Input(f"(SELECT {', '.join(column_names(columns))} FROM {table})", rows)
