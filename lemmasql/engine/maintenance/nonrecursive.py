"""Maintains a relation that does not recurse, by deriving again just the rows that a change touches."""

from __future__ import annotations

from lemmasql.engine.maintenance.derivations import (
    Bodies,
    Fired,
    affected_keys,
    derives_once,
    rederivation,
    select_from,
    with_lost,
)
from lemmasql.engine.maintenance.tables import SIGN, SIGNED, Rows, Tables
from lemmasql.engine.maintenance.tallies import Tally
from lemmasql.plan.nodes import Assign
from lemmasql.plan.triggers import key_positions, triggers
from lemmasql.sql.relations import folded_query, head_query
from lemmasql.sql.select import union


class Nonrecursive:
    def __init__(self, step: Assign) -> None:
        self.relation, self.name = step.relation, step.relation.name
        self.triggers, self.keys = triggers(step.relation), key_positions(step.relation)
        self.bodies, self.tally = Bodies(step.relation.rules), Tally.of(step.relation)
        self.is_monotone = not self.relation.folds and not self.relation.is_ranked
        self.derives_once = derives_once(step.relation)

    def maintain(self, tables: Tables) -> None:
        fired = [(trigger, delta) for trigger in self.triggers if (delta := tables.delta(trigger.relation))]
        is_simple = self.bodies.are_simple(sum(delta.size for _, delta in fired), tables)
        is_plain = self.is_monotone and all(trigger.place is not None for trigger, _ in fired)
        if self.tally and self.tally.exists(tables):
            self._follow_tallies(self.tally, fired, tables)
        elif is_plain and not any(delta.lost for _, delta in fired):
            self._extend(fired, tables, is_simple)
        elif is_plain and self.derives_once and not any(delta.gained for _, delta in fired):
            lost = f"SELECT *, -1 FROM ({self._changed_rows(fired, tables, is_simple)})"
            tables.delete(self.name, tables.fill(self.name, lost, SIGNED, is_simple=is_simple))
        elif keys := self._affected(fired, tables, is_simple):
            self._rederive(keys, tables)

    def _affected(self, fired: Fired, tables: Tables, is_simple: bool = False) -> Rows:
        selects = union([affected_keys(trigger, delta.table, self.keys, tables) for trigger, delta in fired])
        return tables.fill(self.name, f"SELECT DISTINCT * FROM ({selects})", positions=self.keys, is_simple=is_simple)

    def _follow_tallies(self, tally: Tally, fired: Fired, tables: Tables) -> None:
        """A change inside a negation or an aggregate gives no signed solutions, so its keys lose their tallies."""
        direct = [(trigger, delta) for trigger, delta in fired if trigger.place is not None]
        inner = [(trigger, delta) for trigger, delta in fired if trigger.place is None]
        touched = [tally.follow(direct, tables)] if direct else []
        if inner and (unsure := self._affected(inner, tables)):
            tally.forget(unsure, tables)
            touched.append(unsure)
        if not any(touched):
            return
        if self.is_monotone and not inner and not any(delta.lost for _, delta in fired):
            new = f"SELECT {tables.listed(self.name)}, 1 {tables.missing(self.name, touched[0].table)}"
            tables.insert(self.name, tables.fill(self.name, new, SIGNED, is_simple=tables.is_small(self.name)))
            return
        columns = ", ".join(tables.catalog.columns(self.name)[n] for n in self.keys) or "true"
        keys = union([f"SELECT {columns} FROM {rows.table}" for rows in touched], distinct=True)
        self._rederive(tables.fill(self.name, keys, positions=self.keys, is_simple=True), tables)

    def _changed_rows(self, fired: Fired, tables: Tables, is_simple: bool) -> str:
        """The rows that changed premises help to derive, each once. All the premises were gained, or all lost."""

        def write() -> str:
            selects = []
            for trigger, delta in fired:
                rule, start = trigger.rule, trigger.place or 0
                select = select_from(rule.body, start, delta.table, tables, states=with_lost(rule.body, tables))
                selects.append(head_query(rule, select))
            is_distinct = self.derives_once and len(selects) == 1
            return selects[0] if is_distinct else f"SELECT DISTINCT * FROM ({union(selects)})"

        key = tuple([(id(trigger), delta.table, delta.lost > 0) for trigger, delta in fired])
        return tables.remembered(is_simple, key, write)

    def _extend(self, fired: Fired, tables: Tables, is_simple: bool) -> None:
        """New premises of a plain rule can only add rows, so joining with them alone is enough."""
        query = self._changed_rows(fired, tables, is_simple)
        if self.derives_once:
            new = f"FROM ({query})"
        elif tables.is_small(self.name):
            new = tables.missing(self.name, f"({query})")
        elif found := tables.fill(self.name, query):
            new = tables.missing(self.name, found.table)
        else:
            return
        tables.insert(self.name, tables.fill(self.name, f"SELECT *, 1 AS {SIGN} {new}", SIGNED, is_simple=is_simple))

    def _rederive(self, keys: Rows, tables: Tables) -> None:
        is_simple = self.bodies.are_simple(keys.size, tables)
        if self.tally and (tables.options.forced.get("tally", not is_simple) or self.tally.exists(tables)):
            query, is_simple = self.tally.rows_for(keys, tables), tables.is_small(self.name)
        else:
            query = self._derived(keys, tables)
        tables.replace(self.name, tables.among(self.name, keys.table, self.keys), f"FROM ({query})", is_simple)

    def _derived(self, keys: Rows, tables: Tables) -> str:
        bodies = [rederivation(rule, keys, self.keys, tables) for rule in self.relation.rules]
        if self.relation.folds:
            return folded_query(self.relation, tables.catalog, bodies)
        return f"SELECT DISTINCT * FROM ({union([head_query(rule, select) for rule, select in bodies])})"
