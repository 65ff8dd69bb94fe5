"""Evidence from a store, as it is or as it was known at a commit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from lemmasql.analysis.logic import Relation
from lemmasql.compiler import Purpose, compile_logic
from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.recompute import as_input, evaluate
from lemmasql.engine.maintenance.tables import SIGN, temporary_name
from lemmasql.engine.statistics import Input
from lemmasql.explain.evidence.base import Evidence, with_outputs
from lemmasql.explain.evidence.patterns import Pattern
from lemmasql.explain.evidence.rules import ProofRules
from lemmasql.explain.misses import Removal
from lemmasql.sql import text
from lemmasql.store.compiled import StoredProgram
from lemmasql.store.history import Past, Present, latest_commit, state_at
from lemmasql.store.places import PLACES, has_places
from lemmasql.store.schema import BATCH, COMMIT, COMMITS, FEED, ROW, slots, table_in
from lemmasql.store.store import Session
from lemmasql.syntax.intervals import is_temporal, split_interval, without_time
from lemmasql.syntax.names import Role, parent_of

if TYPE_CHECKING:
    from lemmasql.store.history import Moment

# Rules that do not speak of time are the same at every instant, so they are worked out once.
_TIMELESS: WeakKeyDictionary[StoredProgram, ProofRules] = WeakKeyDictionary()


class StoreEvidence(Evidence):
    def __init__(self, session: Session, as_of: date | None, known_at: Moment | None) -> None:
        self.session, self.known_at, self.state = session, known_at, state_at(session, known_at)
        if isinstance(self.state, Present) and not session.layout.is_current:
            self.state = Past(session, latest_commit(session))
        self.compiled, self.known = self.state.layout.compiled, self.state.condition
        self._timelines: dict[str, str] = {}
        super().__init__(session.connection, self.compiled.program, as_of)

    @cached_property
    def rules(self) -> ProofRules:
        rules = _TIMELESS.get(self.compiled) or ProofRules(self.compiled.maintained, self.moment)
        if not rules.temporal:
            _TIMELESS[self.compiled] = rules
        return rules

    def at(self, moment: datetime) -> Evidence:
        return StoreEvidence(self.session, moment, self.known_at)

    def tables(self, names: set[str]) -> Mapping[str, str]:
        if self._has_levels_for(names):
            return self.compiled.catalog.tables
        compiled = compile_logic(self.compiled.analysed, Purpose.PROOF, self.moment)
        logic, scratch = replace(with_outputs(compiled.logic, names), checks=()), self.session.aside()
        bases = [logic.relations[name] for name in logic.needed_for(names) if not logic.relations[name].rules]
        stored = {base.name: self.rules.filled.get(base.name, base.name) for base in bases}
        tables, inputs = self.state.tables(stored.values()), {}
        for name, source in stored.items():
            # The scratch connection cannot see this session's snapshot, so the rows are carried over as Arrow.
            scratch.connection.register("#carried", self.connection.sql(f"FROM {tables[source]}").to_arrow_table())
            table = f"{scratch.database}.{temporary_name()}"
            inputs[name] = Input(table, count_of(scratch.connection, f'CREATE TABLE {table} AS FROM "#carried"'))
        logic = logic.with_relations(as_input(base.name, base.columns) for base in bases)
        return evaluate(logic, inputs, scratch, self.session.options, levelled=True).catalog.tables

    def _has_levels_for(self, names: set[str]) -> bool:
        """Whether the stored tables are those of the rules that the proof is made on."""
        rules, stored = self.rules, self.compiled.maintained.logic.relations
        if isinstance(self.state, Past) or not names <= stored.keys():
            return False
        return names.isdisjoint([*rules.temporal, *rules.filled]) and not rules.has_threshold(names)

    def timeline(self, name: str) -> str:
        if name not in self._timelines:
            self._timelines |= self.state.tables([name])
        return self._timelines[name]

    def sources_of(self, base: Relation, among: str) -> str:
        ledger = self.state.layout.ledgers[parent_of(base.name) if base.role is Role.BASE else base.name]
        claims = f"(SELECT * {ledger.supports(among, self.known)}) AS claim"
        claims += f" LEFT JOIN {COMMITS} AS made ON made.id = commit"
        source, place = "source", "NULL::VARCHAR"
        if has_places(self.connection):
            claims += f" LEFT JOIN {PLACES} AS stood ON stood.{BATCH} = claim.id AND stood.{ROW} = claim.{ROW}"
            source, place = "coalesce(stood.file, source)", "stood.place"
        items = f"{ledger.slots}, kind, {source}, claim.{ROW}, commit, made.time, confidence, {place}"
        return f"SELECT {items}\nFROM {claims}"

    def lost_in(self, pattern: Pattern) -> Removal:
        relation, columns = pattern.relation, self.session.layout.visible.get(pattern.relation.name)
        kinds = [column.type.kind for column in relation.columns]
        if columns is None or [column.type.kind for column in without_time(columns)] != kinds:
            return Removal()  # The relation has since been dropped, or given other columns.
        names, moment = slots(columns), text.literal(self.moment)
        tests = [f"{SIGN} < 0", pattern.condition(names)]
        if is_temporal(columns):
            _, start, end = split_interval(names)
            tests.append(f"{start} <= {moment} AND {moment} < {end}")
        lost = f"SELECT {COMMIT} AS commit FROM {table_in(FEED, relation.name)} WHERE {' AND '.join(tests)}"
        latest = f"SELECT max(commit) FROM ({lost}) WHERE {self.known}"
        return Removal(*next(iter(self.fetch(f"SELECT id, time, summary FROM {COMMITS} WHERE id = ({latest})")), ()))
