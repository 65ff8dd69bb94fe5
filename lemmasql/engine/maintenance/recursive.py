"""Maintains a recursive stratum: delete and rederive, with ranks.

Each row has a derivation whose recursive premises all rank below it. A row is deleted only once it has no such
derivation left, so a change to cyclic data touches few rows, and no cycle keeps itself alive.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lemmasql.analysis.strata import Stratum
from lemmasql.engine.maintenance.derivations import derivations
from lemmasql.engine.maintenance.tables import SIGN, Rows, Tables
from lemmasql.engine.maintenance.triggers import Trigger, affected_keys, head_items, key_positions, triggers
from lemmasql.sql.recursion import RANK
from lemmasql.sql.select import Select, union
from lemmasql.syntax.tree import Rule

Queries = dict[str, list[str]]  # by relation


class Recursive:
    def __init__(self, stratum: Stratum, work: type[Work]) -> None:
        self.stratum, self.work = stratum, work
        self.relations = {relation.name: relation for relation in stratum.relations}
        self.keys = {name: key_positions(relation) for name, relation in self.relations.items()}
        every = [trigger for relation in stratum.relations for trigger in triggers(relation)]
        self.inner = [trigger for trigger in every if trigger.relation in self.relations]
        self.outer = [trigger for trigger in every if trigger.relation not in self.relations]

    def fired(self, tables: Tables, effect: int) -> Iterator[tuple[Trigger, str]]:
        """The changes below that may add solutions (1), take some away (-1), or either (0)."""
        for trigger in self.outer:
            if (delta := tables.delta(trigger.relation)) and (rows := delta.rows(effect * trigger.sign)):
                yield trigger, rows

    def rounds(self, tables: Tables) -> Iterator[int]:
        """Before each round, yields the rows that it starts from. The caller may then give up, and recompute."""
        work = self.work(self, tables)
        yield from work.over_delete()
        yield from work.derive()


class Work:
    def __init__(self, recursion: Recursive, tables: Tables) -> None:
        self.recursion, self.tables, self.catalog, self.keys = recursion, tables, tables.catalog, recursion.keys
        self.doomed: dict[str, list[Rows]] = defaultdict(list)

    def over_delete(self) -> Iterator[int]:
        hit: Queries = defaultdict(list)
        for trigger, change in self.recursion.fired(self.tables, -1):
            name = trigger.rule.head.relation
            hit[name].append(f"SELECT *, NULL::BIGINT AS {RANK} FROM ({self.affected(trigger, change)})")
        keys = self.lowest(hit)
        while keys:
            yield sum(rows.size for rows in keys.values())
            doomed = {name: rows for name in keys if (rows := self.unsupported(name, keys[name]))}
            keys = self.lowest(self.consequences(doomed))  # first, as a derivation may use two doomed rows
            for name, rows in doomed.items():
                self.remove(name, rows)
                self.doomed[name].append(rows)

    def remove(self, name: str, rows: Rows) -> None:
        self.tables.delete(name, rows)

    def affected(self, trigger: Trigger, rows: str) -> str:
        return affected_keys(trigger, rows, self.keys[trigger.rule.head.relation], self.tables)

    def lowest(self, hit: Queries) -> dict[str, Rows]:
        """Each key once, with the lowest rank of a premise that it lost. One of an earlier stratum has none."""
        queries = {
            name: f"SELECT * EXCLUDE ({RANK}), min({RANK}) AS {RANK} FROM ({union(selects)}) GROUP BY ALL"
            for name, selects in hit.items()
        }
        return {name: rows for name, query in queries.items() if (rows := self.tables.temporary(query))}

    def consequences(self, doomed: Mapping[str, Rows]) -> Queries:
        hit: Queries = defaultdict(list)
        for trigger, select in self.readers(doomed):
            name, rank = trigger.rule.head.relation, f"{select.aliases[trigger.place or 0]}.{RANK}"
            hit[name].append(select.sql([*head_items(trigger.rule, select, self.keys[name]), rank]))
        return hit

    def readers(self, news: Mapping[str, Rows]) -> Iterator[tuple[Trigger, Select]]:
        for trigger in self.recursion.inner:
            if rows := news.get(trigger.relation):
                yield trigger, Select(trigger.rule.body, self.catalog, {trigger.place or 0: rows.table})

    def suspects(self, name: str, keys: Rows) -> Rows:
        """Only a row that ranks above a lost premise can have rested on it."""
        above = f"stored.{RANK} > coalesce(wanted.{RANK}, stored.{RANK} - 1)"
        return self.tables.temporary(f"{self.tables.among(name, keys.table, self.keys[name])} AND {above}")

    def unsupported(self, name: str, keys: Rows) -> Rows:
        if not (suspects := self.suspects(name, keys)):
            return suspects
        relation, supported = self.recursion.relations[name], []
        for rule in relation.rules:
            select, given = derivations(rule, suspects, range(len(relation.columns)), self.tables)
            select.conditions += [f"{rank} < {given}.{RANK}" for rank in self.premise_ranks(rule, select)]
            supported.append(select.sql([f"{given}.{column} AS {column}" for column in self.catalog.columns(name)]))
        return self.tables.temporary(
            f"SELECT *, -1 AS {SIGN} FROM {suspects.table} AS suspect\n"
            f"ANTI JOIN ({union(supported)}) AS supported ON {self.tables.same(name, 'suspect', 'supported')}"
        )

    def premise_ranks(self, rule: Rule, select: Select) -> list[str]:
        return [f"{select.aliases[n]}.{RANK}" for n in self.recursion.stratum.recursive_positions(rule)]

    def offer(self, rule: Rule, select: Select) -> str:
        rank = f"greatest({', '.join([*self.premise_ranks(rule, select), '0::BIGINT'])}) + 1 AS {RANK}"
        return select.sql([*head_items(rule, select, range(len(rule.head.args))), rank])

    def derive(self) -> Iterator[int]:
        offers = self.first_offers()
        while offers:
            news = {name: self.admit(name, selects) for name, selects in offers.items()}
            if offers := self.offers_from(news):
                yield sum(rows.size for rows in news.values())

    def offers_from(self, news: Mapping[str, Rows]) -> Queries:
        offers: Queries = defaultdict(list)
        for trigger, select in self.readers(news):
            offers[trigger.rule.head.relation].append(self.offer(trigger.rule, select))
        return offers

    def first_offers(self) -> Queries:
        again: Queries = defaultdict(list)
        for name, rounds in self.doomed.items():
            columns = ", ".join(self.catalog.columns(name)[n] for n in self.keys[name]) or "true AS holds"
            again[name] += [f"SELECT {columns} FROM {rows.table}" for rows in rounds]
        direct = []
        for trigger, rows in self.recursion.fired(self.tables, 1):
            if trigger.place is None:
                again[trigger.rule.head.relation].append(self.affected(trigger, rows))
            else:
                direct.append((trigger.rule, Select(trigger.rule.body, self.catalog, {trigger.place: rows})))
        keys = {name: self.tables.temporary(f"SELECT DISTINCT * FROM ({union(its)})") for name, its in again.items()}
        for name in filter(keys.get, keys):
            rules = self.recursion.relations[name].rules
            direct += [(rule, derivations(rule, keys[name], self.keys[name], self.tables).select) for rule in rules]
        # A superseded value may be the best again, and nothing need have been derived from it yet.
        folded = [
            name for name in self.doomed if self.recursion.relations[name].folds and self.recursion.stratum.supersedes
        ]
        offers = self.offers_from(
            {name: self.tables.temporary(self.tables.among(name, keys[name].table, self.keys[name])) for name in folded}
        )
        for rule, select in direct:
            offers[rule.head.relation].append(self.offer(rule, select))
        return offers

    def admit(self, name: str, offers: Sequence[str]) -> Rows:
        """Stores those of the offers that are news."""
        relation, tables = self.recursion.relations[name], self.tables
        if not relation.folds:
            found = tables.temporary(
                f"SELECT {tables.listed(name)}, min({RANK}) AS {RANK} FROM ({union(offers)}) GROUP BY ALL"
            )
            news = found and tables.temporary(f"SELECT *, 1 AS {SIGN} {tables.missing(name, found.table)}")
        else:
            found = tables.temporary(self.best(name, union(offers)))
            news = found and tables.temporary(self.improvements(name, found))
        tables.insert(name, news, ranked=True)
        return news

    def best(self, name: str, rows: str) -> str:
        folds, names = self.recursion.relations[name].folds, self.catalog.columns(name)
        items = (f"{folds[n]}({column}) AS {column}" if n in folds else column for n, column in enumerate(names))
        return f"SELECT {', '.join(items)}, max({RANK}) AS {RANK} FROM ({rows}) GROUP BY ALL HAVING count(*) > 0"

    def improvements(self, name: str, found: Rows) -> str:
        """With several aggregates, the best row of a key takes each value from wherever it is best."""
        stored = self.tables.among(name, found.table, self.recursion.relations[name].keys)
        merged = self.best(
            name, f"FROM {found.table} UNION ALL SELECT {self.tables.listed(name)}, {RANK} + 1 FROM known"
        )
        return (
            f"WITH known AS MATERIALIZED ({stored})\n"
            f"SELECT *, 1 AS {SIGN} FROM ({merged}) AS new ANTI JOIN known ON {self.tables.same(name, 'new', 'known')}"
        )
