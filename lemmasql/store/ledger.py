"""The ledger of a base relation: what each source added and withdrew, and so which facts stand.

A source is a `file`, the `rules`, or a `caller`'s label. Retracting a fact by hand ends what callers have said of it,
and overrides files and rules until a caller adds it again.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from lemmasql.engine.maintenance.tables import equals
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.store.definition import Columns
from lemmasql.store.schema import BATCH, BATCHES, LEDGER, ROW, slot_definitions, slots, table_in

Action = Literal["add", "withdraw", "retract"]
Kind = Literal["file", "rules", "caller"]


class Source(NamedTuple):
    kind: Kind
    label: str = ""

    @property
    def condition(self) -> str:
        return f"kind = '{self.kind}' AND source = {text.string(self.label)}"


class Ledger(NamedTuple):
    """When a relation's types change, its history is copied to a ledger with the next `number`."""

    relation: str
    number: int
    columns: Columns

    @property
    def table(self) -> str:
        return table_in(LEDGER, f"{self.relation}#{self.number}")

    @property
    def slots(self) -> str:
        return ", ".join(slots(self.columns))

    @property
    def creation(self) -> str:
        return f"CREATE TABLE {self.table} ({slot_definitions(self.columns)}, {BATCH} BIGINT, {ROW} BIGINT)"

    def same(self, left: str, right: str) -> str:
        """`right` has the relation's own column names."""
        triples = zip(slots(self.columns), column_names(self.columns), self.columns, strict=False)
        tests = (f"{left}.{a} {equals(it.type.nullable)} {right}.{b}" for a, b, it in triples)
        return " AND ".join(tests) or "true"

    def entries(self, among: str | None = None, condition: str = "true") -> str:
        """A FROM clause for the entries with their batches. `among` has the only facts of interest."""
        rows = f"(FROM {self.table} AS entry SEMI JOIN {among} AS wanted ON {self.same('entry', 'wanted')})"
        batches = f"(FROM {BATCHES} WHERE relation = {text.string(self.relation)} AND {condition})"
        return f"FROM {rows if among else self.table} AS entry JOIN {batches} AS batch ON batch.id = entry.{BATCH}"

    def claims(self, among: str | None = None, condition: str = "true") -> str:
        """A query for each fact that a source still asserts, and whether that is `overridden`."""
        entries = self.entries(among, condition)
        return f"""
            SELECT {self.slots}, kind, source, commit, confidence, {ROW},
                kind != 'caller' AND retracted > readded AS overridden
            FROM (
                SELECT *,
                    coalesce(max(id) FILTER (action = 'retract') OVER fact, 0) AS retracted,
                    coalesce(max(id) FILTER (action = 'add' AND kind = 'caller') OVER fact, 0) AS readded,
                    max(id) FILTER (action != 'retract') OVER (PARTITION BY {self.slots}, kind, source) AS latest
                {entries} WINDOW fact AS (PARTITION BY {self.slots})
            )
            WHERE id = latest AND action = 'add' AND (kind != 'caller' OR id > retracted)"""

    def supports(self, among: str | None = None, condition: str = "true") -> str:
        """A FROM clause for each standing fact with each of its sources."""
        return f"FROM ({self.claims(among, condition)}) WHERE NOT overridden"

    def standing(self, among: str | None = None, condition: str = "true") -> str:
        """A query for the facts that stand. Most were only ever added, which spares them the work of `supports`."""
        names = ", ".join(column_names(self.columns))
        removals = self.entries(among, f"{condition} AND action != 'add'")
        return f"""
            WITH revised({names}) AS MATERIALIZED (SELECT DISTINCT {self.slots} {removals})
            FROM (
                SELECT DISTINCT {self.slots} {self.entries(among, condition)}
                ANTI JOIN revised ON {self.same("entry", "revised")}
                UNION ALL
                SELECT DISTINCT {self.slots} {self.supports("revised", condition)}
            ) AS standing({names})"""
