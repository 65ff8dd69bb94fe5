"""Transaction time: the rules of a commit on the facts of that commit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from lemmasql.analysis.logic import Check, Relation
from lemmasql.analysis.parameters import declared_parameters, unknown_parameter
from lemmasql.analysis.strata import stratify
from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.recompute import evaluate
from lemmasql.engine.maintenance.tables import temporary_name
from lemmasql.engine.statistics import Input
from lemmasql.errors import NOWHERE, RuleError
from lemmasql.sources import parse_value
from lemmasql.sql import text
from lemmasql.sql.relations import base_query
from lemmasql.store import days
from lemmasql.store.compiled import StoredProgram, compile_definition
from lemmasql.store.definition import Columns, Definition
from lemmasql.store.errors import refusal
from lemmasql.store.layout import recorded_layout
from lemmasql.store.ledger import Ledger
from lemmasql.store.retyping import carried_over
from lemmasql.store.schema import BATCH, BATCHES, COMMITS, ROW, STATE, as_typed, table_in
from lemmasql.store.store import Session
from lemmasql.syntax import intervals
from lemmasql.syntax.intervals import instant
from lemmasql.syntax.tree import Output, Value

if TYPE_CHECKING:
    from lemmasql.store.transaction import Commit

    Moment = int | datetime | date | Commit


def latest_commit(session: Session) -> int:
    return count_of(session.connection, f"SELECT coalesce(max(id), 0) FROM {COMMITS}")


def commit_at(session: Session, moment: Moment) -> int:
    """The latest commit made by then, or 0 if there was none. A time with no zone is in UTC."""
    if isinstance(moment, date):
        if isinstance(moment, datetime) and moment.utcoffset() is not None:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        made = f"SELECT coalesce(max(id), 0) FROM {COMMITS} WHERE time <= {text.literal(moment)}"
        return count_of(session.connection, made)
    number = getattr(moment, "id", moment)
    latest = latest_commit(session)
    if type(number) is not int or not 0 <= number <= latest:
        raise refusal(
            "unknown-commit", f"there is no commit {number!r}", f"give a number from 0 to {latest}, or a time"
        )
    return number


class Present:
    """The relations as they are stored.

    In every state, `condition` holds for the commits that made it, and `today` is the day for its goals.
    """

    condition = "true"

    def __init__(self, session: Session, today: date | None = None) -> None:
        self.layout, self.today = session.layout, today or intervals.today()
        self.relations: Mapping[str, Columns] = session.layout.visible

    def tables(self, names: Iterable[str]) -> dict[str, str]:
        return {name: table_in(STATE, name) for name in names}


def _visible_relations(compiled: StoredProgram) -> Mapping[str, Columns]:
    return {relation.name: relation.columns for relation in compiled.logic.relations.values() if not relation.hidden}


class Past:
    """The relations as they were. Those that are asked for are derived from the ledger alone."""

    def __init__(self, session: Session, commit: int, today: date | None = None) -> None:
        self.session, self.condition, self.today = session, f"commit <= {commit}", today or intervals.today()
        self.layout = recorded_layout(session.connection, self.condition)
        self.relations = _visible_relations(self.layout.compiled)

    def tables(self, names: Iterable[str], checks: tuple[Check, ...] = ()) -> dict[str, str]:
        if not (names := list(names)):
            return {}
        compiled, scratch = self.layout.compiled, self.session.aside()
        logic = replace(compiled.logic, outputs=tuple(map(Output, names)), checks=checks)
        needed, inputs = logic.needed_for(logic.goals), {}
        for name, base in compiled.bases.items():
            if base.name in needed:
                table = f"{scratch.database}.{temporary_name()}"
                standing = self.standing(self.layout.ledgers[name]._replace(columns=base.columns))
                facts = f"SELECT {as_typed(base.columns)} FROM ({standing})"
                inputs[base.name] = Input(table, count_of(scratch.connection, f"CREATE TABLE {table} AS {facts}"))
        done = evaluate(logic, inputs, scratch, self.session.options)
        return {name: done.query(name) for name in names}

    def standing(self, ledger: Ledger) -> str:
        return ledger.standing(condition=self.condition)


class Supposed(Past):
    """The facts and rules of a commit, on another day than its own or under other `settings`. Nothing is stored.

    `altered` names the relations that may differ.
    """

    def __init__(self, session: Session, commit: int, today: date, settings: Mapping[str, Value] = {}) -> None:
        super().__init__(session, commit, today)
        self.committed, self.is_latest = self.layout.compiled, commit == latest_commit(session)
        definition = self._with_room(self.layout.definition.supposing(today, settings))
        self.layout = replace(self.layout, source=definition.encode())
        self.relations = _visible_relations(self.layout.compiled)
        before, after = self.committed, self.layout.compiled
        self.altered = {base.name for name, base in after.bases.items() if base.facts != before.bases[name].facts}
        for stratum in stratify(after.logic):
            is_changed = any(relation != before.logic.relations.get(relation.name) for relation in stratum.relations)
            if is_changed or not self.altered.isdisjoint(stratum.reads):
                self.altered.update(stratum.names)

    def _with_room(self, definition: Definition) -> Definition:
        """A fact such as `rate($r).` gives a decimal its digits, and facts added by hand may rely on those."""
        before, after = self.committed.bases, compile_definition(definition.encode()).bases
        if not (retyped := {name for name in after if after[name].columns != before[name].columns}):
            return definition
        by_hand = (
            f"SELECT DISTINCT relation FROM {BATCHES} WHERE kind = 'caller' AND action = 'add' AND {self.condition}"
        )
        names = retyped.intersection(name for (name,) in self.session.connection.execute(by_hand).fetchall())
        return definition._replace(given={**definition.given, **{name: before[name].columns for name in names}})

    def tables(self, names: Iterable[str], checks: tuple[Check, ...] = ()) -> dict[str, str]:
        names = list(names)
        stored = {name: table_in(STATE, name) for name in names if self.is_stored(name)}
        faults = (check for check in self.layout.compiled.logic.checks if check.kind == "fault")
        checks = tuple(check for check in faults if check.relation in self.altered)
        return stored | super().tables((name for name in names if name not in stored), checks)

    def is_stored(self, name: str) -> bool:
        return self.is_latest and name not in self.altered and name in self.session.layout.visible

    def standing(self, ledger: Ledger) -> str:
        """The ledger has the facts that the rules gave under the commit's own parameters, such as `day($today).`"""
        old, new = (compiled.bases[ledger.relation] for compiled in (self.committed, self.layout.compiled))
        if old.facts != new.facts:
            ledger = _RestatedLedger.of(self.layout.ledgers[ledger.relation], new)
        return super().standing(ledger)


class _RestatedLedger(Ledger):
    """A ledger as it would be, had the rules given other facts. What was retracted by hand overrides those too."""

    rows: str

    @property
    def table(self) -> str:
        return self.rows

    @staticmethod
    def of(stored: Ledger, base: Relation) -> _RestatedLedger:
        """The facts of `base` take the place of all the entries of the rules, under the first batch of those."""
        restated = _RestatedLedger(stored.relation, stored.number, base.columns)
        batches = f"FROM {BATCHES} WHERE relation = {text.string(stored.relation)} AND kind = 'rules'"
        values, fits = carried_over(stored.columns, list(range(len(stored.columns))), base.columns)
        others = f"SELECT {values}, {BATCH}, {ROW} FROM {stored.table} WHERE {BATCH} NOT IN (SELECT id {batches})"
        facts = f"SELECT *, (SELECT min(id) {batches}), NULL FROM ({base_query(replace(base, repeats='merge'), None)})"
        restated.rows = f"(FROM ({others} AND {fits} UNION ALL {facts}) AS entries({stored.slots}, {BATCH}, {ROW}))"
        return restated


State = Present | Past


def state_at(session: Session, moment: Moment | None) -> State:
    """What the store answers now, or what it answered at a commit or would have at a time."""
    if moment is None:
        is_behind = not session.is_writing and days.is_behind(session.layout.definition)
        return Supposed(session, latest_commit(session), intervals.today()) if is_behind else Present(session)
    commit = commit_at(session, moment)
    if not commit:
        remedy = "give a later time, or one of the commits that `log` lists"
        raise refusal("unknown-commit", "the store knew nothing then, before its first commit", remedy)
    if isinstance(moment, date):
        day = min(instant(moment).date(), intervals.today())
    else:
        [(day,)] = session.connection.execute(f"SELECT time::DATE FROM {COMMITS} WHERE id = {commit}").fetchall()
    is_latest = not session.is_writing and commit == latest_commit(session)
    state = Present(session, day) if is_latest else Past(session, commit, day)
    if isinstance(moment, date) and state.layout.definition.today not in (None, day):
        return Supposed(session, commit, day)
    return state


def state_under(
    session: Session, moment: Moment | None, settings: Mapping[str, Value], spelt: Mapping[str, str]
) -> State:
    """As `state_at`, had the parameters had these values. Those that are `spelt` are as a person would type them."""
    state = state_at(session, moment)
    if not settings and not spelt:
        return state
    declared = declared_parameters(state.layout.compiled.program)
    for name in (name for name in (*settings, *spelt) if name not in declared):
        raise RuleError(unknown_parameter(name, declared, NOWHERE))
    typed = {name: parse_value(value, declared[name].type) for name, value in spelt.items()}
    commit = latest_commit(session) if moment is None else commit_at(session, moment)
    return Supposed(session, commit, state.today, {**settings, **typed})
