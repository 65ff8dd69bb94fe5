"""Delete and rederive over time: a row is a piece of a timeline, and loses only the part that has no support left."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.engine.maintenance.derivations import derivations
from lemmasql.engine.maintenance.recursive import Work
from lemmasql.engine.maintenance.tables import SIGN, Rows
from lemmasql.sql import sweeps
from lemmasql.sql.recursion import RANK
from lemmasql.sql.select import aliased, union
from lemmasql.sql.timelines import news_query, slots
from lemmasql.syntax.walk import offered


class TimelineWork(Work):
    """At each instant of a piece, it has a derivation from pieces of lower rank."""

    def values(self, name: str) -> range:
        return range(len(self.recursion.relations[name].columns) - len(sweeps.ENDS))

    def unsupported(self, name: str, keys: Rows) -> Rows:
        if not (suspects := self.suspects(name, keys)):
            return suspects
        *columns, start, end = self.catalog.columns(name)
        supported = []
        for rule in self.recursion.relations[name].rules:
            select, given = derivations(rule, suspects, self.values(name), self.tables)
            select.conditions += [f"{rank} < {given}.{RANK}" for rank in self.premise_ranks(rule, select)]
            first, last = (select.term(offered(term)) for term in rule.head.args[-2:])
            ends = f"greatest({first}, {given}.{start})", f"least({last}, {given}.{end})"
            select.conditions.append(" < ".join(ends))
            supported.append(select.sql([*(f"{given}.{column}" for column in columns), *ends]))
        return self.remainder(name, suspects.table, f"({union(supported)})", -1)

    def remainder(self, name: str, pieces: str, taken: str, sign: int) -> Rows:
        """What is left of ranked pieces without the time of the same rows in `taken`."""
        names = slots(self.recursion.relations[name])
        rows = f"SELECT {', '.join(names)}, {RANK} FROM {pieces} AS pieces({', '.join(names)})"
        covers = [f"old.{value} IS NOT DISTINCT FROM new.{value}" for value in names[:-2]]
        left = sweeps.uncovered(
            rows, [*names[:-2], RANK], f"{taken} AS old({', '.join(names)})", covers, disjoint=False
        )
        items = [*map(aliased, names, self.catalog.columns(name)), RANK, f"{sign} AS {SIGN}"]
        return self.tables.temporary(sweeps.layer(items, left))

    def remove(self, name: str, rows: Rows) -> None:
        tables, (start, end) = self.tables, self.catalog.columns(name)[-2:]
        overlap = f"stored.{start} < wanted.{end} AND wanted.{start} < stored.{end}"
        cut = tables.temporary(
            f"SELECT *, -1 AS {SIGN} {tables.among(name, rows.table, self.values(name))} AND {overlap}"
        )
        kept = self.remainder(name, cut.table, rows.table, 1)
        tables.delete(name, cut)
        tables.insert(name, kept, ranked=True)

    def admit(self, name: str, offers: Sequence[str]) -> Rows:
        tables, relation = self.tables, self.recursion.relations[name]
        if not (found := tables.temporary(union(offers))):
            return found
        fresh = news_query(relation, f"FROM {found.table}", f"({tables.among(name, found.table, relation.keys)})")
        values = ", ".join([*self.catalog.columns(name)[:-2], f"max({RANK}) AS {RANK}"])
        news = tables.temporary(
            f"SELECT new.*, ranks.{RANK}, 1 AS {SIGN} FROM ({fresh}) AS new\n"
            f"JOIN (SELECT {values} FROM {found.table} GROUP BY ALL) AS ranks\n"
            f"ON {tables.same(name, 'new', 'ranks', self.values(name))}"
        )
        tables.insert(name, news, ranked=True)
        return news
