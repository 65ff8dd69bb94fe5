"""Maintains a relation that does not recurse, by deriving again just the rows that a change touches."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.engine.maintenance.derivations import affected_keys, rederivation
from lemmasql.engine.maintenance.tables import SIGN, Delta, Tables
from lemmasql.plan.nodes import Assign
from lemmasql.plan.triggers import Trigger, key_positions, triggers
from lemmasql.sql.relations import folded_query, head_query
from lemmasql.sql.select import Select, union


class Nonrecursive:
    def __init__(self, step: Assign) -> None:
        self.relation, self.name = step.relation, step.relation.name
        self.triggers, self.keys = triggers(step.relation), key_positions(step.relation)

    def maintain(self, tables: Tables) -> None:
        fired = [(trigger, delta) for trigger in self.triggers if (delta := tables.delta(trigger.relation))]
        is_monotone = not self.relation.folds and not self.relation.is_ranked
        if is_monotone and all(trigger.place is not None and not delta.lost for trigger, delta in fired):
            self._extend(fired, tables)
        else:
            self._rederive(fired, tables)

    def _extend(self, fired: Sequence[tuple[Trigger, Delta]], tables: Tables) -> None:
        """New premises of a plain rule can only add rows, so joining with them alone is enough."""
        selects = [
            head_query(trigger.rule, Select(trigger.rule.body, tables.catalog, {trigger.place or 0: delta.table}))
            for trigger, delta in fired
        ]
        if found := tables.distinct(selects):
            tables.insert(
                self.name, tables.temporary(f"SELECT *, 1 AS {SIGN} {tables.missing(self.name, found.table)}")
            )

    def _rederive(self, fired: Sequence[tuple[Trigger, Delta]], tables: Tables) -> None:
        keys = tables.distinct([affected_keys(trigger, delta.table, self.keys, tables) for trigger, delta in fired])
        if not keys:
            return
        bodies = [rederivation(rule, keys, self.keys, tables) for rule in self.relation.rules]
        if self.relation.folds:
            query = folded_query(self.relation, tables.catalog, bodies)
        else:
            query = f"SELECT DISTINCT * FROM ({union([head_query(rule, select) for rule, select in bodies])})"
        tables.replace(self.name, tables.among(self.name, keys.table, self.keys), f"FROM ({query})")
