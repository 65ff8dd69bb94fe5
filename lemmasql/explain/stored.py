"""Evidence from a store, as it is or as it was known at a commit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import lru_cache
from typing import TYPE_CHECKING

from lemmasql.analysis.logic import Relation
from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.recompute import evaluate
from lemmasql.engine.maintenance.tables import SIGN, temporary_name
from lemmasql.engine.statistics import Input
from lemmasql.explain.evidence import Evidence, Removal, for_ranking
from lemmasql.explain.rules import ProofRules
from lemmasql.store.compiled import Compiled
from lemmasql.store.history import Past, state_at
from lemmasql.store.ledger import Ledger
from lemmasql.store.schema import COMMIT, COMMITS, FEED, ROW, slots, table_in
from lemmasql.store.store import Session

if TYPE_CHECKING:
    from lemmasql.store.history import Moment


@lru_cache(maxsize=16)
def _rules_of(compiled: Compiled) -> ProofRules:
    return ProofRules(compiled.logic)


class Stored(Evidence):
    def __init__(self, session: Session, as_of: date | None, known_at: Moment | None) -> None:
        state = state_at(session, known_at)
        self.session, self.layout, self.compiled = session, state.layout, state.layout.compiled
        self.is_past = isinstance(state, Past)
        self.known = f"commit <= {state.commit}" if isinstance(state, Past) else "true"
        super().__init__(session.connection, self.compiled.program, _rules_of(self.compiled))

    def tables(self, names: set[str]) -> Mapping[str, str]:
        if not self.is_past and self.layout.is_current and not self.rules.has_threshold(names):
            return self.compiled.catalog.tables
        logic, scratch, inputs = for_ranking(self.compiled.logic, names), self.session.aside(), {}
        for name in logic.needed_for(names):
            if logic.relations[name].input:
                # Only Arrow carries rows out of this session's own snapshot.
                facts = self.connection.sql(self._ledger(name).standing(condition=self.known)).to_arrow_table()
                scratch.connection.register("#carried", facts)
                table = f"{scratch.database}.{temporary_name()}"
                inputs[name] = Input(table, count_of(scratch.connection, f'CREATE TABLE {table} AS FROM "#carried"'))
        unchecked = replace(logic, checks=())
        return evaluate(unchecked, inputs, scratch, self.session.options, ranked=True).catalog.tables

    def _ledger(self, base: str) -> Ledger:
        return self.layout.ledgers[base.removesuffix("#base")]

    def claims(self, base: Relation, among: str) -> str:
        ledger = self._ledger(base.name)
        return (
            f"SELECT {ledger.slots}, kind, source, {ROW}, commit, time, confidence\n"
            f"FROM (SELECT * {ledger.supports(among, self.known)}) LEFT JOIN {COMMITS} ON id = commit"
        )

    def removal(self, relation: Relation, given: Mapping[int, str]) -> Removal | None:
        now = self.session.layout.visible.get(relation.name)
        if now is None or [it.type.kind for it in now] != [it.type.kind for it in relation.columns]:
            return None
        tests = [f"{slots(now)[position]} IS NOT DISTINCT FROM {value}" for position, value in given.items()]
        lost = f"SELECT {COMMIT} AS commit FROM {table_in(FEED, relation.name)} WHERE {' AND '.join([f'{SIGN} < 0', *tests])}"
        latest = f"SELECT max(commit) FROM ({lost}) WHERE {self.known}"
        found = self.fetch(f"SELECT id, time, summary FROM {COMMITS} WHERE id = ({latest})")
        return Removal(*found[0]) if found else None
