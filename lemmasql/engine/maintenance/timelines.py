"""Deleting over time, where a row is a piece of a timeline and loses only the part that is no longer founded."""

from __future__ import annotations

from lemmasql.engine.maintenance.derivations import derivations
from lemmasql.engine.maintenance.recursive import TOP_LEVEL, Repair
from lemmasql.engine.maintenance.tables import SIGN, Rows
from lemmasql.sql import sweeps
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.select import aliased, union
from lemmasql.sql.timelines import slots
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.walk import contributed


class TimelineRepair(Repair):
    """At each of its instants, a piece has a derivation from pieces of lower levels."""

    def unfounded(self, name: str, suspects: Rows) -> Rows:
        columns, start, end = split_interval(self.catalog.columns(name))
        supported = []
        for rule in self.recursion.relations[name].rules:
            select, suspect = derivations(rule, suspects, range(len(columns)), self.tables)
            select = select.where(*(f"{level} < {suspect}.{LEVEL}" for level in self.premise_levels(rule, select)))
            first, last = (select.term(contributed(term)) for term in split_interval(rule.head.args).ends)
            ends = f"greatest({first}, {suspect}.{start})", f"least({last}, {suspect}.{end})"
            supported.append(
                select.where(" < ".join(ends)).sql([*(f"{suspect}.{column}" for column in columns), *ends])
            )
        return self._remainder(name, suspects.table, f"({union(supported)})", -1)

    def levels_at_risk(self, premise: str) -> tuple[str, str]:
        """A piece is never raised, as only some of its instants might be founded higher up."""
        return f"{premise}.{LEVEL}", TOP_LEVEL

    def remove(self, name: str, rows: Rows) -> None:
        self.doubt(name, rows)
        tables, (columns, start, end) = self.tables, split_interval(self.catalog.columns(name))
        overlap = f"stored.{start} < wanted.{end} AND wanted.{start} < stored.{end}"
        pieces = tables.among(name, rows.table, range(len(columns)))
        cut = tables.temporary(f"SELECT *, -1 AS {SIGN} {pieces} AND {overlap}")
        kept = self._remainder(name, cut.table, rows.table, 1)
        tables.delete(name, cut)
        tables.insert(name, kept, levelled=True)

    def _remainder(self, name: str, pieces: str, taken: str, sign: int) -> Rows:
        """What is left of the pieces, with their levels, without the time that the same values have in `taken`."""
        names = slots(self.recursion.relations[name])
        listed, values = ", ".join(names), split_interval(names).values
        rows = f"SELECT {listed}, {LEVEL} FROM {pieces} AS pieces({listed})"
        covers = [f"old.{value} IS NOT DISTINCT FROM new.{value}" for value in values]
        left = sweeps.uncovered(rows, [*values, LEVEL], f"{taken} AS old({listed})", covers, disjoint=False)
        items = [*map(aliased, names, self.catalog.columns(name)), LEVEL, f"{sign} AS {SIGN}"]
        return self.tables.temporary(sweeps.layer(items, left))
