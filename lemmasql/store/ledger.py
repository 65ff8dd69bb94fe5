"""The ledger of a base relation: what each source added and withdrew, and so which facts stand.

A source is a `file`, the `rules`, or a `caller`'s label. Retracting a fact by hand ends what callers have said of it,
and overrides files and rules until a caller adds it again. In a temporal relation, a retraction has an interval, which
is cut from what the sources say of the same values; an `end` does that to one source alone.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from lemmasql.sql import sweeps, text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.merging import equals
from lemmasql.store.definition import Columns
from lemmasql.store.schema import BATCH, BATCHES, LEDGER, ROW, slot_definitions, slots, table_in
from lemmasql.syntax.intervals import is_temporal, split_interval, without_time

Action = Literal["add", "withdraw", "retract", "end"]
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
    def names(self) -> str:
        return ", ".join(column_names(self.columns))

    @property
    def creation(self) -> str:
        return f"CREATE TABLE {self.table} ({slot_definitions(self.columns)}, {BATCH} BIGINT, {ROW} BIGINT)"

    def same(self, left: str, right: str, with_time: bool = False) -> str:
        """`right` has the relation's own column names. Intervals need not agree, unless `with_time`."""
        columns = self.columns if with_time else without_time(self.columns)
        triples = zip(slots(columns), column_names(self.columns), columns, strict=False)
        tests = (f"{left}.{a} {equals(column.type.nullable)} {right}.{b}" for a, b, column in triples)
        return " AND ".join(tests) or "true"

    def overlapping(self, left: str, right: str) -> str:
        """As `same`, for rows of a temporal relation that share an instant."""
        first, last = split_interval(slots(self.columns)).ends
        start, end = split_interval(column_names(self.columns)).ends
        overlap = f"greatest({left}.{first}, {right}.{start}) < least({left}.{last}, {right}.{end})"
        return f"{self.same(left, right)} AND {overlap}"

    def entries(self, among: str | None = None, condition: str = "true") -> str:
        """A FROM clause for the entries with their batches. `among` has the only facts of interest."""
        rows = f"(FROM {self.table} AS entry SEMI JOIN {among} AS wanted ON {self.same('entry', 'wanted')})"
        batches = f"(FROM {BATCHES} WHERE relation = {text.string(self.relation)} AND {condition})"
        return f"FROM {rows if among else self.table} AS entry JOIN {batches} AS batch ON batch.id = entry.{BATCH}"

    def retractions_of(self, *values: str) -> str:
        """A query for one fact, with each commit that retracted it by hand."""
        triples = zip(slots(self.columns), self.columns, values, strict=True)
        same = " AND ".join(f"{slot} {equals(column.type.nullable)} {value}" for slot, column, value in triples)
        entries = f"(FROM {self.table} WHERE {same}) AS entry"
        return f"SELECT {self.slots}, commit FROM {BATCHES} JOIN {entries} ON id = {BATCH} WHERE action = 'retract'"

    def claims(self, among: str | None = None, condition: str = "true") -> str:
        """A query for each fact that a source still asserts, and whether that is `overridden`."""
        entries = self.entries(among, condition)
        return f"""
            SELECT {self.slots}, kind, source, commit, confidence, {ROW}, id,
                kind != 'caller' AND retracted > readded AS overridden
            FROM (
                SELECT *,
                    coalesce(max(id) FILTER (action = 'retract') OVER fact, 0) AS retracted,
                    coalesce(max(id) FILTER (action = 'add' AND kind = 'caller') OVER fact, 0) AS readded,
                    max(id) FILTER (action IN ('add', 'withdraw'))
                        OVER (PARTITION BY {self.slots}, kind, source) AS latest
                {entries} WINDOW fact AS (PARTITION BY {self.slots})
            )
            WHERE id = latest AND action = 'add' AND (kind != 'caller' OR id > retracted)"""

    def touching(self, rows: str, near: str) -> str:
        """A subquery for those `rows`, in slots, that overlap or meet the time which `near` spans for their values."""
        values, start, end = split_interval(column_names(self.columns))
        spans = f"SELECT {', '.join([*values, f'min({start}) AS {start}', f'max({end}) AS {end}'])} FROM {near}"
        first, last = split_interval(slots(self.columns)).ends
        touches = f"{self.same('own', 'span')} AND own.{first} <= span.{end} AND span.{start} <= own.{last}"
        return f"(FROM {rows} AS own SEMI JOIN ({spans} GROUP BY ALL) AS span ON {touches})"

    def supports(self, among: str | None = None, condition: str = "true", near: str | None = None) -> str:
        """A FROM clause for each standing fact with each of its sources.

        Of a temporal relation, it may leave out the facts that are not `touching` those of `near`.
        """
        if not is_temporal(self.columns):
            return f"FROM ({self.claims(among, condition)}) WHERE NOT overridden"
        start, end = split_interval(slots(self.columns)).ends
        cuts = f"SELECT cut.{start} AS valid_from, cut.{end} AS valid_to {self.cuts(among, condition)}"
        cuts += f" AND isfinite(cut.{end})"
        ended = f"({self._ended_claims(among, condition)})"
        left = f"greatest({start}, valid_from) AS {start}, least({end}, valid_to) AS {end}"
        claims = f"{self.touching(ended, near) if near else ended} AS claim, ({sweeps.gaps(cuts)}) AS uncut"
        return f"FROM (SELECT claim.* REPLACE ({left}) FROM {claims}) WHERE {start} < {end}"

    def _ended_claims(self, among: str | None, condition: str) -> str:
        """A query for the claims, each ended by the earliest of the cuts with no end that bear on it.

        A fact that is added and ended again and again has each claim under all the later cuts. Pairing them would take
        quadratic time, so one pass goes from the latest entry to the first, and keeps the earliest end so far.
        """
        values, start, end = split_interval(slots(self.columns))
        cuts = self.entries(among, f"{condition} AND action IN ('retract', 'end')")
        rows = (
            f"SELECT *, if(kind = 'caller', id, 0) AS turn FROM ({self.claims(among, condition)}) UNION ALL BY NAME "
            f"SELECT {self.slots}, source, action, id AS turn {cuts} WHERE isinf({end})"
        )
        retracted, ended = (
            f"min(if(action = '{action}', {start}, NULL)) OVER {sweeps.ordered(keys, 'turn DESC')}"
            for action, keys in (("retract", values), ("end", [*values, "source"]))
        )
        earliest = f"least({end}, {retracted}, if(kind = 'rules', NULL, {ended})) AS {end}"
        return f"SELECT * EXCLUDE (action, turn) REPLACE ({earliest}) FROM ({rows}) QUALIFY action IS NULL"

    def cuts(self, among: str | None = None, condition: str = "true") -> str:
        """A FROM clause for each `cut` that bears on the `claim` of an outer query."""
        values, start, end = split_interval(slots(self.columns))
        tests = [
            *(f"cut.{value} IS NOT DISTINCT FROM claim.{value}" for value in values),
            f"greatest(cut.{start}, claim.{start}) < least(cut.{end}, claim.{end})",
            "(claim.kind != 'caller' OR cut.id > claim.id)",
            "(cut.action = 'retract' OR cut.source = claim.source AND claim.kind != 'rules')",
        ]
        entries = self.entries(among, f"{condition} AND action IN ('retract', 'end')")
        return f"FROM ({entries}) AS cut WHERE {' AND '.join(tests)}"

    def overridden(self) -> str:
        """A FROM clause for each claim of a file or the rules that a retraction by hand overrides, if only in part."""
        entries = self.entries(condition="action IN ('retract', 'end')")
        retracted = f"(FROM (SELECT {self.slots} {entries}) AS retracted({self.names}))"
        is_cut = f"kind != 'caller' AND EXISTS ({self.cuts()})" if is_temporal(self.columns) else "overridden"
        return f"FROM ({self.claims(retracted)}) AS claim WHERE {is_cut}"

    def standing(self, among: str | None = None, condition: str = "true", near: str | None = None) -> str:
        """A query for the facts that stand. Most were only ever added, which spares them the work of `supports`."""
        removals = self.entries(among, f"{condition} AND action != 'add'")
        return f"""
            WITH revised({self.names}) AS MATERIALIZED (SELECT DISTINCT {self.slots} {removals})
            FROM (
                SELECT DISTINCT {self.slots} {self.entries(among, condition)}
                ANTI JOIN revised ON {self.same("entry", "revised")}
                UNION ALL
                SELECT DISTINCT {self.slots} {self.supports("revised", condition, near)}
            ) AS standing({self.names})"""
