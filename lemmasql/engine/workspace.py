"""The tables of a run: carries out single steps on DuckDB, and knows what it has computed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Relation
from lemmasql.engine.checks import refuse_repeats
from lemmasql.engine.crowds import sliced_query
from lemmasql.engine.cte import CteRun
from lemmasql.engine.database import OutOfMemory, worded
from lemmasql.engine.dictionary import Dictionary
from lemmasql.engine.limits import Limit
from lemmasql.engine.loop import Loop
from lemmasql.engine.options import Options
from lemmasql.engine.pace import RanAway, Stopwatch
from lemmasql.engine.profile import Observer
from lemmasql.engine.schedule import Threads
from lemmasql.engine.selection import SelectiveLoop
from lemmasql.engine.statistics import Input, Measured
from lemmasql.errors import counted
from lemmasql.plan.adaptive import AdaptivePlanner
from lemmasql.plan.nodes import Assign, Computation, Fixpoint, Load, Procedure, Strategy, Version
from lemmasql.rewrite.context import Stop
from lemmasql.rewrite.encode import DICTIONARY
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_names
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.relations import assign_query, base_query
from lemmasql.sql.select import Select, union
from lemmasql.syntax.names import Role, invent, role_of

Progress = Callable[[str], None]


class Done(NamedTuple):
    step: Computation
    seconds: float
    rows: int


class _Stopped(Exception):
    """A recursion broke off with so many rows in each relation, and in each of a loop's last `deltas`."""

    def __init__(self, sizes: dict[str, int], seconds_per_round: float, deltas: Mapping[str, int] = {}) -> None:
        self.sizes, self.seconds_per_round, self.deltas = sizes, seconds_per_round, deltas


class Workspace(Measured):
    """After a levelled plan, recursive relations have a `LEVEL` column, and keep the values that were superseded."""

    def __init__(
        self,
        connection: Connection,
        procedure: Procedure,
        inputs: Mapping[str, Input],
        options: Options,
        schema: str,
        observe: Observer,
    ) -> None:
        super().__init__(connection, procedure.logic, inputs)
        self.inputs, self.options, self.is_levelled = inputs, options, procedure.levelled
        self.threads, self.ask, self.observe = Threads(connection), self._ask, observe
        self.planner = AdaptivePlanner(procedure, options.forced, self)
        self.catalog = Catalog(self.planner.relations, schema)
        self._dictionary = Dictionary(self.catalog, lambda statement: int(self._ask(statement)[0]))
        self.progress: Progress = lambda _: None
        self.done: list[Done] = []
        self.computed: set[str] = set()
        self.views: set[str] = set()
        self._under_way: set[str] = set()
        self._levelled: set[str] = set()
        self._kept_aside: set[str] = set()
        self._histories: dict[str, str] = {}

    def has(self, relation: str) -> bool:
        self._wait_while(relation)
        return relation in self.computed

    def carry_out(self, step: Computation) -> Stop | None:
        relations, started = step.stratum.relations, perf_counter()
        claimed = set(step.stratum.names)
        self._under_way |= claimed
        if relations[0].role is Role.TEXTS:  # Only one stratum at a time adds texts to the dictionary.
            self._wait_while(DICTIONARY)
            claimed.add(DICTIONARY)
            self._under_way.add(DICTIONARY)
        try:
            for relation in relations:
                self.catalog.add(relation.name)
            with worded(f"computing `{relations[0].owner}`", relations[0].span):
                sizes = self._compute(step)
        except _Stopped as stopped:
            self.done.append(Done(step, perf_counter() - started, sum(stopped.sizes.values())))
            so_far = {name: self._set_aside(name, Version.NEW, rows) for name, rows in stopped.sizes.items()}
            deltas = {name: self._set_aside(name, Version.DELTA, rows) for name, rows in stopped.deltas.items() if rows}
            return Stop(so_far, stopped.seconds_per_round, self.density, deltas)
        finally:
            self._under_way -= claimed
            self.threads.notify()
        for relation in relations:
            self._note(relation, sizes[relation.name])
        if relations[0].name not in self.planner.held.inlined:
            self.done.append(Done(step, perf_counter() - started, sum(sizes.values())))
        return None

    def make_view(self, step: Assign, rows: int) -> None:
        self.catalog.add(step.relation.name)
        self._view(step.relation, self._query(step))
        self._note(step.relation, rows)
        self.done.append(Done(step, 0, rows))

    def drop(self, name: str) -> None:
        self.computed.remove(name)
        self._execute(f"DROP TABLE {self.catalog.tables[name]}")

    def restore_histories(self) -> None:
        for name, history in self._histories.items():
            self._replace_by(name, history)

    def _set_aside(self, name: str, version: Version, rows: int) -> str:
        """Makes a relation of its own from a table of a recursion that was stopped, and gives its name."""
        relations = self.planner.relations
        other = invent(name, label="last" if version is Version.DELTA else "so_far", taken=relations)
        relations[other] = Relation(other, relations[name].columns)
        self.catalog.add(other)
        self._replace_by(other, self.catalog.version(name, version))
        self._kept_aside.add(other)
        self._note(relations[other], rows)
        return other

    def _note(self, relation: Relation, rows: int) -> None:
        if relation.role is Role.TEXTS:
            self._note(self.relations[DICTIONARY], rows)
        self.computed.add(relation.name)
        self.record(relation, Input(self.catalog.tables[relation.name], rows))

    def _wait_while(self, name: str) -> None:
        while name in self._under_way:
            self.threads.turn.wait()

    def _ask(self, query: str) -> Sequence[Any]:
        with self.threads.waiting() as connection:
            return connection.execute(query).fetchall()[0]

    def _execute(self, statement: str) -> None:
        with self.threads.waiting() as connection:
            connection.execute(statement)

    def _compute(self, step: Computation) -> dict[str, int]:
        match step:
            case Load(relation) | Assign(relation) if relation.name == DICTIONARY:
                return {relation.name: self._dictionary.start(relation)}
            case Assign(relation) if relation.role is Role.TEXTS:
                return {relation.name: self._dictionary.add(step)}
            case Load(relation):
                return {relation.name: self._load(relation)}
            case Assign(relation):
                return {relation.name: self._assign(step)}
            case Fixpoint():
                return self._fixpoint(step)

    def _load(self, relation: Relation) -> int:
        source = self.inputs.get(relation.name)
        query = base_query(relation, source and source.table)
        if source and relation.repeats == "refuse":
            rows = f"{source.table} AS rows({', '.join(column_names(relation.columns))})"
            with self.threads.waiting() as connection:
                refuse_repeats(connection, relation, rows)
        if source and relation.repeats != "merge" and not relation.facts:
            self._view(relation, query)
            return source.rows
        return self._table(relation, query)

    def _assign(self, step: Assign) -> int:
        relation = step.relation
        if relation.name in self.planner.held.decoders and relation.reads[0] in self._levelled:
            self._levelled.add(relation.name)
            return self._table(relation, self._decoded_with_levels(relation))
        query = self._query(step)
        if relation.name in self.planner.held.inlined:
            self.catalog.tables[relation.name] = text.nested(query)
            self.views.add(relation.name)
            return max([1, *map(self.rows, relation.reads)])  # a guess, which must not pass for empty
        with self.observe(self.threads.connection, step.joins):
            return self._table(relation, query)

    def _query(self, step: Assign) -> str:
        relation = step.relation
        if any(role_of(name) is Role.TEXTS for name in relation.reads):
            return self._dictionary.encoding(step)
        if sliced := sliced_query(step, self.catalog, self.threads.connection, self.rows):
            return sliced
        if relation.is_timeline:
            return assign_query(step, self.catalog)
        if relation.name in self.planner.held.coded and (twin := relation.reads[0]) not in self.views:
            return assign_query(step, self._dictionary.narrowed(relation, self.rows(twin)))
        return assign_query(step, self.catalog)

    def _fixpoint(self, step: Fixpoint) -> dict[str, int]:
        """A CTE that does not fit in memory, even in parts, falls back on the loop, whose tables can spill."""
        # The rows of an earlier attempt are no input, or each new plan would raise the limit.
        input_rows = sum(self.rows(name) for name in step.stratum.reads if name not in self._kept_aside)
        levelled = self.is_levelled
        limit = Limit(step.inventing, self.options.recursion_limit, input_rows) if step.inventing else None
        if limit and step.selections:
            limit = limit.for_selections(step.selections)
        self._levelled.update(step.stratum.names if levelled else ())
        if step.strategy is not Strategy.LOOP:
            with suppress(OutOfMemory), self.threads.waiting() as connection:
                return self._cte(connection, step, limit)

        def show(rounds: int, rows: int) -> None:
            self.progress(f"computing `{step.merges[0].relation.owner}`: round {rounds:,}, {counted(rows, 'row')}")

        with self.threads.waiting() as connection:
            loop = (SelectiveLoop if step.selections else Loop)(connection, step, self.catalog, levelled, self.observe)
            sizes = loop.run(limit, show)
        if loop.has_news:
            raise _Stopped(sizes, 0, loop.delta_sizes)
        if levelled:
            self._take_levels_from_history(loop)
        return sizes

    def _cte(self, connection: Connection, step: Fixpoint, limit: Limit | None) -> dict[str, int]:
        with Stopwatch(connection, step, step.pace, self.catalog) if step.pace else nullcontext() as watch:
            try:
                sizes = CteRun(connection, step, self.catalog, limit, self.is_levelled, self.observe, watch).run()
            except RanAway:
                raise _Stopped({}, inf) from None
            if watch and (seconds := watch.seconds_per_round_if_stopped()) is not None:
                raise _Stopped(sizes, seconds)
        return sizes

    def _take_levels_from_history(self, loop: Loop) -> None:
        """A table that is overwritten knows only the level at which each key first came, but its history knows all.

        The history of bits can stand in for them at once. That of a `min` or `max` has superseded values too, so it
        takes the table's place only after every later step has read the final values.
        """
        for name, history in loop.histories.items():
            if "bit_or" in self.catalog.relations[name].folds.values():
                self._replace_by(name, history)
            else:
                self._histories[name] = history
        for relation in loop.stratum.relations:
            if relation.name in self.planner.held.decoders:
                self._table(relation, self._decoded_with_levels(relation))

    def _decoded_with_levels(self, decoder: Relation) -> str:
        names, selects = self.catalog.columns(decoder.name), []
        for rule in decoder.rules:
            select = Select(rule.body, self.catalog)
            selects.append(select.sql([*select.items(rule.head.args, names), f"{select.aliases[0]}.{LEVEL}"]))
        return union(selects)

    def _table(self, relation: Relation, query: str) -> int:
        return int(self._ask(f"CREATE OR REPLACE TABLE {self.catalog.tables[relation.name]} AS\n{query}")[0])

    def _view(self, relation: Relation, query: str) -> None:
        self._execute(f"CREATE OR REPLACE VIEW {self.catalog.tables[relation.name]} AS\n{query}")
        self.views.add(relation.name)

    def _replace_by(self, name: str, table: str) -> None:
        self._execute(f"DROP TABLE IF EXISTS {self.catalog.tables[name]}")
        self._execute(f"ALTER TABLE {table} RENAME TO {text.name(self.catalog.names[name])}")
