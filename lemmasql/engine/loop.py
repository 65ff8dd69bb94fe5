"""Runs a fixpoint as a loop over tables. That is slower to start than a CTE, but it can spill to disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Relation
from lemmasql.engine.database import count_of
from lemmasql.engine.limits import PARTS, Limit, growing_sizes
from lemmasql.engine.profile import Observer
from lemmasql.plan.nodes import Fixpoint, Join, Merge, Table, Version
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.merging import LEVEL, appending, applying, gathered, news, overwrites
from lemmasql.sql.relations import candidates_query, empty_query
from lemmasql.sql.select import union

IDLE_ROUNDS = 2


class Loop:
    """In each round the merges run one after another, and each reads the latest deltas of the others.

    Merges are numbered as they run, and a row's level is the number of the merge that found it. So a relation's old
    rows are those below the level of its delta. With `keeps_history`, a relation whose values are overwritten also
    has every delta appended to a table in `histories`.
    """

    def __init__(
        self, connection: Connection, step: Fixpoint, catalog: Catalog, keeps_history: bool, observe: Observer
    ) -> None:
        self.connection, self.step, self.stratum, self.catalog = connection, step, step.stratum, catalog
        logged = (relation.name for relation in self.stratum.relations if keeps_history and overwrites(relation))
        self.histories = {name: catalog.companion(name, "#history") for name in logged}
        self.observe, self.level = observe, 0
        self.sizes = dict.fromkeys(self.stratum.names, 0)
        self.delta_sizes = dict.fromkeys(self.stratum.names, 0)
        self.delta_levels = dict.fromkeys(self.stratum.names, 0)  # This stays 0 while a relation has no rows.
        self._applying: dict[str, Future[int]] = {}
        self._parts = 0
        self._texts: dict[int, str] = {}  # the SQL of each join, which is the same in every round

    def run(self, limit: Limit | None = None, on_round: Callable[[int, int], None] = lambda *_: None) -> dict[str, int]:
        for relation in self.stratum.relations:
            columns = f"SELECT *, 0::BIGINT AS {LEVEL} FROM ({empty_query(relation)})"
            for table in filter(None, [self.catalog.tables[relation.name], self.histories.get(relation.name)]):
                self.connection.execute(f"CREATE OR REPLACE TABLE {table} AS {columns}")
        merges, rounds, found, idle = in_order_of_flow(self.step), 0, 0, 0
        with self.connection.cursor() as cursor, ThreadPoolExecutor(1) as background:
            try:
                while rounds == 0 or (self.has_news and rounds != self.step.most_rounds and idle < IDLE_ROUNDS):
                    for merge in merges:
                        if self._find_delta(merge, is_first=rounds == 0):
                            work = background.submit(self._apply_delta, merge.relation, self.level, cursor)
                            self._applying[merge.relation.name] = work
                    rounds, found = rounds + 1, found + sum(self.delta_sizes.values())
                    idle = idle + 1 if sum(self.delta_sizes.values()) < self.step.idle_share * found else 0
                    on_round(rounds, sum(self.sizes.values()))
                    if limit:
                        self._enforce(limit, rounds, found)
                self._wait_for(self.stratum.names)
            finally:
                cursor.interrupt()
        for name in (name for name in self.stratum.names if not self.delta_sizes[name]):
            self.connection.execute(f"DROP TABLE IF EXISTS {self._delta(name)}")
        return self.sizes

    @property
    def has_news(self) -> bool:
        return any(self.delta_sizes.values())

    def _delta(self, name: str) -> str:
        return self.catalog.version(name, Version.DELTA)

    def _table(self, table: Table) -> str:
        """A relation whose values are overwritten has no old rows to give, so all its rows stand in for them."""
        name, version = table
        is_lost = version is Version.OLD and overwrites(self.catalog.relations[name])
        return self.catalog.version(name, Version.NEW if is_lost else version)

    def _old_rows(self, joins: Iterable[Join]) -> str:
        """A WITH clause that says which rows are old in this round, so that the text of a join need not."""
        definitions = []
        for old in dict.fromkeys(table for join in joins for _, table in join.reads if table.version is Version.OLD):
            name = old.relation
            if not overwrites(self.catalog.relations[name]):
                before = f" WHERE {LEVEL} < {self.delta_levels[name]}" if self.delta_sizes[name] else ""
                definitions.append(f"{self._table(old)} AS NOT MATERIALIZED (FROM {self.catalog.tables[name]}{before})")
        return f"WITH {', '.join(definitions)}\n" if definitions else ""

    def _find_delta(self, merge: Merge, is_first: bool) -> int:
        relation, name = merge.relation, merge.relation.name
        joins = [*filter(self._can_fire, merge.variants), *(merge.seeds if is_first else ())]
        candidates = self._candidates(relation, joins) if joins else ""
        self.delta_sizes[name] = 0
        if candidates:
            self._wait_for([name])
            self.level += 1
            delta = news(relation, text.nested(gathered(relation, candidates)), self.catalog.tables[name])
            with self.observe(self.connection, joins):
                self.delta_sizes[name] = count_of(
                    self.connection, f"CREATE OR REPLACE TABLE {self._delta(name)} AS {delta}"
                )
        if self.delta_sizes[name]:
            self.delta_levels[name] = self.level
        return self.delta_sizes[name]

    def _can_fire(self, join: Join) -> bool:
        return bool(self.delta_sizes[join.driver]) and all(self.delta_levels[read.relation] for _, read in join.reads)

    def _candidates(self, relation: Relation, joins: list[Join]) -> str:
        if relation.regroups:  # It reads all the terms of a group. Until those have a delta, their table stands in.
            self._wait_for(relation.reads)

            def table(read: Table) -> str:
                return self._table(read) if self.delta_sizes[read.relation] else self.catalog.tables[read.relation]

            return candidates_query(relation, joins, self.catalog, table)
        self._wait_for(read.relation for join in joins for _, read in join.reads if read.version is not Version.DELTA)
        for join in joins:
            if id(join) not in self._texts:
                self._texts[id(join)] = candidates_query(relation, [join], self.catalog, self._table)
        return self._old_rows(joins) + union([self._texts[id(join)] for join in joins])

    def _apply_delta(self, relation: Relation, level: int, cursor: Connection) -> int:
        delta = self._delta(relation.name)
        if history := self.histories.get(relation.name):
            cursor.execute(appending(relation, history, delta, level))
        return count_of(cursor, applying(relation, self.catalog.tables[relation.name], delta, level))

    def _wait_for(self, names: Iterable[str]) -> None:
        """A delta goes into its table on another thread, while the loop runs on until a statement needs that table."""
        for name in names:
            if work := self._applying.pop(name, None):
                self.sizes[name] += work.result()

    def _enforce(self, limit: Limit, rounds: int, found: int) -> None:
        if rounds > limit.rounds:
            raise limit.passed("rounds")
        if found > limit.rows:
            raise limit.passed("new rows")
        for name, condition in limit.long_texts(self.stratum, self.catalog.columns):
            too_long = f"SELECT count(*) FROM {self._delta(name)} WHERE {condition}"
            if self.delta_sizes[name] and count_of(self.connection, too_long):
                raise limit.passed("bytes in one text")
        for name, size in growing_sizes(self.stratum, self.catalog.columns):
            if self.delta_sizes[name]:
                self._parts += count_of(self.connection, f"SELECT sum({size}) FROM {self._delta(name)}")
        if self._parts > limit.parts:
            raise limit.passed(PARTS)


def in_order_of_flow(step: Fixpoint) -> list[Merge]:
    """Each merge after those that it reads, as far as the cycles allow, so that one round carries new rows far."""
    unseen = {merge.relation.name: merge for merge in step.merges}
    order, path = [], [unseen.pop(step.merges[0].relation.name)]
    while path:
        if read := next((name for name in path[-1].relation.reads if name in unseen), None):
            path.append(unseen.pop(read))
        else:
            order.append(path.pop())
    return order
