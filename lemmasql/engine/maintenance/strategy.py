"""Chooses, for a stratum that a change has reached, between following the change and recomputing."""

from __future__ import annotations

from functools import cached_property
from time import perf_counter

from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.derivations import TooCostly, affected_keys
from lemmasql.engine.maintenance.nonrecursive import Nonrecursive
from lemmasql.engine.maintenance.recompute import Slice, recompute
from lemmasql.engine.maintenance.recursive import Recursion, Repair
from lemmasql.engine.maintenance.tables import Tables
from lemmasql.plan.nodes import Assign, Fixpoint
from lemmasql.rewrite.carried import Columns, carried_columns

FEW_ROWS = 1000
LARGE_SHARE = 0.05  # of a relation that the stratum reads, or of its own rows in one round
FREE_ROUNDS = 3  # Most changes end within these, and need no estimate.
FORCED_ROUNDS = 100
# Rough costs of recomputing. Rounds stop once they have cost as much, so no change costs much more than twice that.
START_SECONDS = 0.02
SECONDS_PER_ROW_READ = 0.03e-6
SECONDS_PER_ROW_DERIVED = 0.15e-6
NON_LINEAR_FACTOR = 3
BATCH, BATCH_PATIENCE = 10, 0.5  # A change of more rows is less likely to finish, so it gives up sooner.


class Maintainer:
    """Serves all the changes to one step of a store's plan. Options can force `incremental`, `slice` and `measure`."""

    def __init__(self, step: Assign | Fixpoint) -> None:
        self.step, self.stratum, self.reads = step, step.stratum, step.stratum.reads

    @cached_property
    def nonrecursive(self) -> Nonrecursive:
        assert isinstance(self.step, Assign)
        return Nonrecursive(self.step)

    @cached_property
    def recursion(self) -> Recursion:
        assert isinstance(self.step, Fixpoint)
        return Recursion(self.step)

    def _repair(self, tables: Tables) -> Repair:
        if not self.stratum.relations[0].is_timeline:
            return Repair(self.recursion, tables)
        from lemmasql.engine.maintenance.timelines import TimelineRepair

        return TimelineRepair(self.recursion, tables)

    @cached_property
    def carried(self) -> Columns | None:
        def is_usable(columns: Columns) -> bool:
            relations, keys = self.recursion.relations, self.recursion.keys
            return all(n in keys[name] and not relations[name].columns[n].type.nullable for name, n in columns.items())

        return next(filter(is_usable, carried_columns(self.stratum)), None)

    def maintain(self, tables: Tables) -> None:
        changed = {name: delta.size for name in self.reads if (delta := tables.delta(name))}
        if not changed:
            return
        is_large = any(size > FEW_ROWS and size > LARGE_SHARE * tables.size(name) for name, size in changed.items())
        if self.stratum.accumulates or not tables.options.forced.get("incremental", not is_large):
            recompute(self.step, tables)
        elif tables.options.forced.get("slice") and self.stratum.is_recursive and (part := self.slice(tables)):
            recompute(self.step, tables, part)
        else:
            try:
                (self.follow if self.stratum.is_recursive else self.nonrecursive.maintain)(tables)
            except TooCostly:
                recompute(self.step, tables)

    def follow(self, tables: Tables) -> None:
        started, rows, part = perf_counter(), sum(map(tables.size, self.stratum.names)), None
        repair = self._repair(tables)
        is_forced = tables.options.forced.get("incremental")
        free_rounds, deadline = FORCED_ROUNDS if is_forced else FREE_ROUNDS, float("inf")
        for number, size in enumerate(repair.rounds()):
            if number == free_rounds:
                part, rows = self.smaller(tables, rows)
                changed = sum(delta.size for name in self.reads if (delta := tables.delta(name)))
                deadline = started + self.seconds_for(rows, tables) * (BATCH_PATIENCE if changed > BATCH else 1)
            if perf_counter() > deadline or (size > max(FEW_ROWS, LARGE_SHARE * rows) and not is_forced):
                recompute(self.step, tables, part)
                return

    def smaller(self, tables: Tables, rows: int) -> tuple[Slice | None, int]:
        """The slice to recompute, if it has far fewer rows than the whole."""
        if rows > FEW_ROWS and (part := self.slice(tables)):
            counts = (f"SELECT count(*) {part.stored(name, tables)}" for name in self.stratum.names)
            if (sliced := sum(count_of(tables.connection, query) for query in counts)) < rows / 2:
                return part, sliced
        return None, rows

    def seconds_for(self, rows: int, tables: Tables) -> float:
        is_linear = all(len(self.stratum.recursive_positions(rule)) < 2 for rule in self.stratum.rules)
        reading = SECONDS_PER_ROW_READ * sum(map(tables.size, self.reads))
        return START_SECONDS + reading + SECONDS_PER_ROW_DERIVED * rows * (1 if is_linear else NON_LINEAR_FACTOR)

    def slice(self, tables: Tables) -> Slice | None:
        """The carried values that the change can reach, with those of the rows that the rounds so far have deleted."""
        if not (columns := self.carried) or not tables.options.forced.get("slice", True):
            return None
        selects = [
            f"SELECT {tables.catalog.columns(name)[position]} FROM {delta.table}"
            for name, position in columns.items()
            for delta in tables.deltas.get(name, ())
        ]
        for trigger, rows in self.recursion.fired(tables, 0):
            selects.append(affected_keys(trigger, rows, [columns[trigger.rule.head.relation]], tables))
        return Slice(columns, tables.distinct(selects))
