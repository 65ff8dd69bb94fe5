"""Maintains a relation that does not recurse, by deriving again just the rows that a change touches."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.logic import Relation
from lemmasql.engine.maintenance.derivations import derivations
from lemmasql.engine.maintenance.tables import SIGN, Delta, Tables
from lemmasql.engine.maintenance.triggers import Trigger, affected_keys, key_positions, triggers
from lemmasql.sql.relations import folded_query, rule_select
from lemmasql.sql.select import union


class Plain:
    def __init__(self, relation: Relation) -> None:
        self.relation, self.name = relation, relation.name
        self.triggers, self.keys = triggers(relation), key_positions(relation)

    def maintain(self, tables: Tables) -> None:
        fired = [(trigger, delta) for trigger in self.triggers if (delta := tables.delta(trigger.relation))]
        is_monotone = not self.relation.folds and not self.relation.is_ranked
        if is_monotone and all(trigger.place is not None and not delta.lost for trigger, delta in fired):
            self.extend(fired, tables)
        else:
            self.rederive(fired, tables)

    def extend(self, fired: Sequence[tuple[Trigger, Delta]], tables: Tables) -> None:
        selects = [rule_select(it.rule, tables.catalog, {it.place or 0: delta.table}) for it, delta in fired]
        if found := tables.temporary(f"SELECT DISTINCT * FROM ({union(selects)})"):
            tables.insert(
                self.name, tables.temporary(f"SELECT *, 1 AS {SIGN} {tables.missing(self.name, found.table)}")
            )

    def rederive(self, fired: Sequence[tuple[Trigger, Delta]], tables: Tables) -> None:
        selects = [affected_keys(trigger, delta.table, self.keys, tables) for trigger, delta in fired]
        if not (keys := tables.temporary(f"SELECT DISTINCT * FROM ({union(selects)})")):
            return
        catalog = tables.catalog
        bodies = [(rule, derivations(rule, keys, self.keys, tables).select) for rule in self.relation.rules]
        if self.relation.folds:
            query = folded_query(self.relation, catalog, bodies)
        else:
            rows = [select.sql(select.items(rule.head.args, catalog.columns(self.name))) for rule, select in bodies]
            query = f"SELECT DISTINCT * FROM ({union(rows)})"
        tables.replace(self.name, tables.among(self.name, keys.table, self.keys), f"FROM ({query})")
