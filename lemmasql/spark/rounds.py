"""Runs a fixpoint as a loop of Spark jobs, and keeps each round as cheap as its rows allow.

A recursive relation is one table, in which a flag marks the delta. A merge writes the next such table in one query, and
the one before it is freed. We know the size of every table, so we tell Spark how to join, and where the rows lie:

- While all is small, each table is a single partition, and a round is one task with no shuffle.
- If a column is carried and the finished relations are small, the rows are partitioned by that column and the finished
  relations are broadcast. A round then has no shuffle either.
- Otherwise the rows are partitioned by all their keys, so that no hub piles them up, and only the candidates are
  shuffled. The smaller side of a join is broadcast. If that is too large, the finished relation is partitioned by its
  join key, once. Where that key is skewed, Spark is left to split the large partitions in each round.

A deep recursion also gets `shortcuts`, so that it needs fewer rounds.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from time import monotonic

from lemmasql.analysis.logic import Relation
from lemmasql.engine.limits import PARTS, Limit, computed_texts, growing_sizes
from lemmasql.engine.loop import in_order_of_flow
from lemmasql.plan.nodes import Fixpoint, Join, Merge, Table, Version
from lemmasql.plan.planner import join_order
from lemmasql.rewrite.carried import carried_columns
from lemmasql.spark import shortcuts
from lemmasql.spark.checkpoints import Snapshots
from lemmasql.spark.session import COMPILE_FROM, Session, Stored
from lemmasql.spark.sql.select import JoinedSelect
from lemmasql.spark.sql.steps import FRESH, delta_items, merge_query
from lemmasql.spark.sql.values import size_of
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.merging import overwrites
from lemmasql.sql.relations import head_query, relation_query
from lemmasql.syntax.tree import Atom, Body, Call, Test, Var
from lemmasql.syntax.walk import atoms, variables

BROADCAST_CELLS = 1_500_000  # rows times columns
VALUES_PER_PARTITION = 4  # With fewer values in a carried column, some cores would get none.
SLOW_SECONDS = 5
SKEW = 4  # A partition with this many times its share of the rows would hold up every round.


class Rounds:
    """`finished` has the relations of earlier strata. The merges take turns as in `engine.loop`."""

    def __init__(self, session: Session, step: Fixpoint, catalog: Catalog, finished: Mapping[str, Stored]) -> None:
        self.session, self.step, self.stratum, self.catalog = session, step, step.stratum, catalog
        self.finished = {name: finished[name] for name in self.stratum.reads}
        self.tables: dict[str, Stored] = {}
        self.delta_sizes = dict.fromkeys(self.stratum.names, 0)
        self.partitions = 1
        self.carried: Mapping[str, int] = {}  # the column by which each relation is partitioned, if it is by one
        self._laid_out_for = 1  # the number of partitions when `carried` was last chosen
        self._is_skewed = False
        self._copies: dict[tuple[str, ...], Stored] = {}  # finished relations, partitioned by a join key
        self._steps = shortcuts.step_relations(self.stratum)  # those that may still be worth doubling
        self._doubled: dict[str, Stored] = {}
        self._parts = 0

    def run(self, limit: Limit | None, snapshots: Snapshots, on_round: Callable[[int, int], None]) -> dict[str, Stored]:
        """Gives a table for each relation that has rows. It has the relation's columns, and more."""
        merges, found, seconds = in_order_of_flow(self.step), 0, 0.0
        rounds, self.tables = snapshots.latest()
        for name in self.tables:
            self._measure(name)
        while rounds == 0 or any(self.delta_sizes.values()):
            self._lay_out(was_slow=seconds > SLOW_SECONDS)
            started = monotonic()
            for merge in merges:
                self._merge(merge, is_first=rounds == 0)
            rounds, found = rounds + 1, found + sum(self.delta_sizes.values())
            seconds = (monotonic() - started) / len(merges)
            if limit:
                self._enforce(limit, rounds, found)
            if rounds >= shortcuts.FIRST_ROUND and any(self.delta_sizes.values()):
                self._add_shortcuts()
            snapshots.offer(rounds, self.tables, self.delta_sizes)
            on_round(rounds, sum(table.rows for table in self.tables.values()))
        for copy in (*self._copies.values(), *self._doubled.values()):
            self.session.free(copy)
        return self.tables

    def _lay_out(self, was_slow: bool) -> None:
        """Few rows can have many solutions, which shows only in the time that they take."""
        rows = sum(table.rows for table in (*self.finished.values(), *self.tables.values()))
        partitions = max(
            self.session.partitions_for(rows), self.session.cores if was_slow and rows > COMPILE_FROM else 1
        )
        if partitions > self.partitions:
            self.partitions = partitions
            while self._copies:
                self.session.free(self._copies.popitem()[1])
        self.session.plan_for(rows, self.partitions, is_adaptive=self._is_skewed)
        if self.partitions > self._laid_out_for and self.tables:
            self._laid_out_for = self.partitions
            self._partition_by_carried_column()

    def _add_shortcuts(self) -> None:
        for name in list(self._steps):
            steps = self.finished[name]
            longer = shortcuts.doubled(self.session, steps, self.catalog.columns(name), sum(self.delta_sizes.values()))
            if not longer or longer.rows == steps.rows:
                self._steps.remove(name)
            if longer:
                if name in self._doubled:
                    self.session.free(steps)
                self.finished[name] = self._doubled[name] = longer

    def _partition_by_carried_column(self) -> None:
        self.carried = {}
        if self.stratum.relations[0].is_timeline or not all(map(self._is_small, self.finished)):
            return
        largest = max(self.tables, key=lambda name: self.tables[name].rows)
        for columns in carried_columns(self.stratum):
            values = (
                f"SELECT count(*) AS rows FROM {self.tables[largest].view} GROUP BY {self._column(largest, columns)}"
            )
            different, most = self.session.row(f"SELECT count(*), max(rows) FROM ({values})")
            is_even = most * self.partitions <= self.tables[largest].rows
            if different >= VALUES_PER_PARTITION * self.partitions and is_even:
                self.carried = columns
                for name, table in self.tables.items():
                    delta_size, query = self.delta_sizes[name], f"SELECT * FROM {table.view}"
                    self._replace(name, self._spread(query, [self._column(name, columns)]), table.factors)
                    self.delta_sizes[name] = delta_size  # Its flags may be those of a delta that has been used up.
                return

    def _column(self, name: str, columns: Mapping[str, int]) -> str:
        return self.catalog.columns(name)[columns[name]]

    def _spread(self, query: str, keys: Sequence[str]) -> str:
        return f"SELECT /*+ REPARTITION({self.partitions}, {', '.join(keys)}) */ * FROM {text.nested(query)}"

    def _merge(self, merge: Merge, is_first: bool) -> None:
        relation, name = merge.relation, merge.relation.name
        joins = [*filter(self._can_fire, merge.variants), *(merge.seeds if is_first else ())]
        if not joins:
            self.delta_sizes[name] = 0
            return
        known, is_in_place = self.tables.get(name), self.partitions == 1 or bool(self.carried)
        query = merge_query(relation, self._candidates(relation, joins), known.view if known else None, is_in_place)
        if relation.is_timeline:  # A union has the partitions of both its sides.
            query = f"SELECT /*+ COALESCE({self.partitions}) */ * FROM {text.nested(query)}"
        tables = {**self.finished, **self.tables}
        factors = (sum(tables[atom.relation].factors for atom in atoms(join.rule.body)) for join in joins)
        self._replace(name, query, 1 + max([*factors, known.factors if known else 0]))

    def _replace(self, name: str, query: str, factors: int) -> None:
        earlier = self.tables.get(name)
        self.tables[name] = self.session.store(query, self.partitions == 1, factors)
        self._measure(name)
        if earlier:
            self.session.free(earlier)

    def _measure(self, name: str) -> None:
        table = self.tables[name]
        table.rows, self.delta_sizes[name] = self.session.row(f"SELECT count(*), count_if({FRESH}) FROM {table.view}")

    def _can_fire(self, join: Join) -> bool:
        return bool(self.delta_sizes[join.driver]) and all(self._rows(table) for _, table in join.reads)

    def _candidates(self, relation: Relation, joins: Sequence[Join]) -> list[str]:
        catalog = self.catalog.reading({name: self._hinted(name) for name in self.finished})
        if relation.regroups:  # It is aggregated anew from all its terms.
            catalog = catalog.reading({name: table.view for name, table in self.tables.items()})
            rules = (rule for rule in relation.rules if all(atom.relation in self.tables for atom in atoms(rule.body)))
            return [relation_query(relation, catalog, [(rule, JoinedSelect(rule.body, catalog)) for rule in rules])]
        return [head_query(join.rule, self._select(join, catalog)) for join in joins]

    def _select(self, join: Join, catalog: Catalog) -> JoinedSelect:
        """The delta goes first, and the smaller of the first two atoms is the one that is hashed."""
        body, versions = join.rule.body, dict(join.reads)
        first = [position for position, table in join.reads if table.version is Version.DELTA]
        positions = [*first, *(position for position in range(len(body)) if position not in first)]
        order = [positions[n] for n in join_order(tuple(body[position] for position in positions))]
        joined = {n: atom for n in order if isinstance(atom := body[n], Atom)}
        tables = {n: versions.get(n, Table(atom.relation, Version.NEW)) for n, atom in joined.items()}
        pair = list(joined)[:2]
        streamed = pair[:1] if self.carried else sorted(pair, key=lambda n: -self._rows(tables[n]))[:1]
        crossed = _crossed(joined, body)
        hints = {n: "" if n in streamed else self._hint(tables[n], n in crossed, is_smaller=n in pair) for n in joined}
        reads = {n: self._read(tables[n], hint) for n, hint in hints.items()}
        meets_finished = bool(first and pair[1:]) and pair[1] not in versions
        if meets_finished and self._shuffles([tables[n] for n in pair]):
            reads[pair[1]] = self._partitioned(joined[pair[1]], joined[pair[0]]) or reads[pair[1]]
        return JoinedSelect(body, catalog, reads, order=order)

    def _rows(self, table: Table) -> int:
        name, version = table
        if name in self.finished:
            return self.finished[name].rows
        rows, fresh = self.tables[name].rows if name in self.tables else 0, self.delta_sizes[name]
        is_whole = version is Version.NEW or (version is Version.OLD and overwrites(self.catalog.relations[name]))
        return rows if is_whole else fresh if version is Version.DELTA else rows - fresh

    def _is_small(self, name: str, version: Version = Version.NEW) -> bool:
        return self._rows(Table(name, version)) * len(self.catalog.columns(name)) <= BROADCAST_CELLS

    def _shuffles(self, tables: Sequence[Table]) -> bool:
        return self.partitions > 1 and not any(self._is_small(*table) for table in tables)

    def _hint(self, table: Table, is_crossed: bool = False, is_smaller: bool = False) -> str:
        """With no hint Spark sorts both sides, which needs no room for either."""
        is_in_place = self.partitions == 1 or table.relation in self.carried
        if self._is_small(*table) and (is_crossed or not is_in_place):
            return "BROADCAST"
        return "SHUFFLE_HASH" if is_in_place or is_smaller else ""

    def _hinted(self, name: str) -> str:
        return self._read(table := Table(name, Version.NEW), self._hint(table))

    def _read(self, table: Table, hint: str) -> str:
        name, version = table
        view, items, condition = (self.finished.get(name) or self.tables[name]).view, self.catalog.columns(name), ""
        if version is Version.DELTA:
            items, condition = delta_items(self.catalog.relations[name]), f" WHERE {FRESH}"
        elif self._rows(table) < self._rows(Table(name, Version.NEW)):
            condition = f" WHERE NOT {FRESH}"
        source = f"(SELECT /*+ COALESCE(1) */ * FROM {view})" if self.partitions == 1 else view
        return f"(SELECT {f'/*+ {hint}(rows) */ ' if hint else ''}{', '.join(items)} FROM {source} AS rows{condition})"

    def _partitioned(self, atom: Atom, other: Atom) -> str | None:
        """A copy of a finished relation, partitioned by the columns on which it meets the other atom."""
        pairs = zip(self.catalog.columns(atom.relation), atom.args, strict=False)
        keys = [name for name, arg in pairs if arg in variables(other)]
        if not keys or self._is_skewed:
            return None
        if (atom.relation, *keys) not in self._copies:
            whole = self.finished[atom.relation]
            copy = self.session.store(self._spread(f"SELECT * FROM {whole.view}", keys), factors=whole.factors)
            self._copies[(atom.relation, *keys)] = copy
            sizes = f"SELECT count(*) AS rows FROM (SELECT spark_partition_id() AS part FROM {copy.view}) GROUP BY part"
            self._is_skewed = (
                self.session.row(f"SELECT max(rows) FROM ({sizes})")[0] * self.partitions > SKEW * whole.rows
            )
        return self._copies[(atom.relation, *keys)].view

    def _enforce(self, limit: Limit, rounds: int, found: int) -> None:
        def of_delta(name: str, measure: str) -> int:
            query = f"SELECT {measure} FROM {self.tables[name].view} WHERE {FRESH}" if self.delta_sizes[name] else ""
            return (self.session.row(query)[0] or 0) if query else 0

        if rounds > limit.rounds:
            raise limit.passed("rounds")
        if found > limit.rows:
            raise limit.passed("new rows")
        for name, column in computed_texts(self.stratum, self.catalog.columns):
            if of_delta(name, f"max(octet_length({column}))") > limit.text_bytes:
                raise limit.passed("bytes in one text")
        for name, size in growing_sizes(self.stratum, self.catalog.columns, size_of):
            self._parts += of_delta(name, f"sum({size})")
        if self._parts > limit.parts:
            raise limit.passed(PARTS)


def _crossed(joined: Mapping[int, Atom], body: Body) -> set[int]:
    """The positions of the atoms that no variable and no equation ties to those that are joined before them."""
    tests = (literal.term for literal in body if isinstance(literal, Test))
    equations = [variables(test) for test in tests if isinstance(test, Call) and test.function == "="]
    crossed, bound = set[int](), set[Var]()
    for position, atom in joined.items():
        own = variables(atom)
        if bound and not any(tie & bound and tie & own for tie in (own, *equations)):
            crossed.add(position)
        bound |= own
    return crossed
