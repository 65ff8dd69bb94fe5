"""Chooses, for a stratum that a change has reached, between following the change and recomputing."""

from __future__ import annotations

from functools import cached_property
from math import inf

from lemmasql.engine.maintenance.derivations import TooCostly, affected_keys
from lemmasql.engine.maintenance.leaps import LEAST_MEMORY, Leap, can_leap
from lemmasql.engine.maintenance.nonrecursive import Nonrecursive
from lemmasql.engine.maintenance.recompute import Slice, recompute
from lemmasql.engine.maintenance.recursive import Recursion, Repair
from lemmasql.engine.maintenance.tables import Rows, Tables
from lemmasql.engine.maintenance.totals import TotalsRepair, can_follow_totals
from lemmasql.engine.maintenance.workbench import Stopwatch
from lemmasql.plan.nodes import Assign, Fixpoint
from lemmasql.rewrite.carried import Columns, carried_columns
from lemmasql.sql.select import union

FEW_ROWS = 1000
LARGE_SHARE = 0.05  # of a relation that the stratum reads, or of its own rows in one round
FREE_ROUNDS = 3  # Most changes end within these, and need no estimate.
FORCED_ROUNDS = 100
# Rough costs of recomputing. Rounds stop once they have cost as much, so no change costs much more than twice that.
START_SECONDS = 0.015  # for each rule
SECONDS_PER_ROW_READ = 0.03e-6
SECONDS_PER_ROW_LEAPT = 0.1e-6
SECONDS_PER_ROW_DERIVED = 0.25e-6  # of two columns
NON_LINEAR_FACTOR, TEXT_FACTOR = 2, 2
SLICING_SHARE = 0.05
BATCH, BATCH_PATIENCE = 10, 0.5  # A change of more rows is less likely to finish, so it gives up sooner.
LEAP_SECONDS, LEAP_PATIENCE = 0.004, 0.2  # Rounds may cost this share of a leap before it is taken.
MOSTLY = 0.6  # Rounds that delete less than this share of their suspects will soon run out of them.


class _Watch(Stopwatch):
    """Leaves out the making of sorted copies, which serve later changes too."""

    def __init__(self, tables: Tables) -> None:
        super().__init__()
        self.copies, self.copied_before = tables.copies, tables.copies.seconds

    @property
    def seconds(self) -> float:
        return super().seconds - (self.copies.seconds - self.copied_before)


class Maintainer:
    """Serves all the changes to one step of a store's plan.

    Options can force `incremental`, `slice`, `measure`, `leap`, `prepare`, `tally` and `copy`.
    """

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

    @cached_property
    def can_leap(self) -> bool:
        return isinstance(self.step, Fixpoint) and can_leap(self.step)

    @cached_property
    def can_follow(self) -> bool:
        return not self.stratum.accumulates or can_follow_totals(self.stratum)

    def _repair(self, tables: Tables) -> Repair:
        if self.stratum.accumulates:
            return TotalsRepair(self.recursion, tables)
        if not self.stratum.relations[0].is_timeline:
            return Repair(self.recursion, tables)
        from lemmasql.engine.maintenance.timelines import TimelineRepair

        return TimelineRepair(self.recursion, tables)

    @cached_property
    def carried(self) -> Columns | None:
        def is_usable(columns: Columns) -> bool:
            relations, keys = self.recursion.relations, self.recursion.keys
            return all(n in keys[name] and not relations[name].columns[n].type.nullable for name, n in columns.items())

        return None if self.stratum.accumulates else next(filter(is_usable, carried_columns(self.stratum)), None)

    def maintain(self, tables: Tables) -> None:
        changed = {name: delta.size for name in self.reads if (delta := tables.delta(name))}
        if not changed:
            return
        is_large = any(size > FEW_ROWS and size > LARGE_SHARE * tables.size(name) for name, size in changed.items())
        if not self.can_follow or not tables.options.forced.get("incremental", not is_large):
            recompute(self.step, tables)
        elif tables.options.forced.get("slice") and self.stratum.is_recursive and (part := self.slice(tables)):
            recompute(self.step, tables, part)
        else:
            try:
                (self.follow if self.stratum.is_recursive else self.nonrecursive.maintain)(tables)
            except TooCostly:
                recompute(self.step, tables)

    def follow(self, tables: Tables) -> None:
        watch, rows, part = _Watch(tables), sum(map(tables.size, self.stratum.names)), None
        repair, is_forced = self._repair(tables), tables.options.forced.get("incremental")
        leaping = Leaping(self, repair, tables) if self.can_leap and tables.options.forced.get("leap", True) else None
        changed = sum(delta.size for name in self.reads if (delta := tables.delta(name)))
        patience, is_sliced = BATCH_PATIENCE if changed > BATCH else 1, False
        for number, size in enumerate(repair.rounds()):
            if leaping and leaping.finishes():
                return
            is_late = number >= (FORCED_ROUNDS if is_forced else FREE_ROUNDS)
            # Finding the slice takes a scan, which is not worth making while the rounds have cost next to nothing.
            if is_late and not is_sliced and watch.seconds > self.seconds_for(rows * SLICING_SHARE, tables) * patience:
                (part, rows), is_sliced = self.smaller(tables, rows), True
            is_overdue = is_sliced and watch.seconds > self.seconds_for(rows, tables) * patience
            if is_overdue or (size > max(FEW_ROWS, LARGE_SHARE * rows) and not is_forced):
                recompute(self.step, tables, part)
                return

    def smaller(self, tables: Tables, rows: int) -> tuple[Slice | None, int]:
        """The slice to recompute, if it has far fewer rows than the whole."""
        part = self.slice(tables) if rows > FEW_ROWS else None
        if part and (sliced := sum(part.size(name, tables) for name in self.stratum.names)) < rows / 2:
            return part, sliced
        return None, rows

    def seconds_for(self, rows: float, tables: Tables) -> float:
        stratum = self.stratum
        has_text = any(column.type.kind == "text" for relation in stratum.relations for column in relation.columns)
        width = max(2, *(len(relation.columns) for relation in stratum.relations)) / 2
        reading = SECONDS_PER_ROW_READ * sum(map(tables.size, self.reads))
        deriving = SECONDS_PER_ROW_DERIVED * rows * width
        deriving *= 1 if stratum.is_linear and not stratum.accumulates else NON_LINEAR_FACTOR
        return START_SECONDS * len(stratum.rules) + (reading + deriving) * (TEXT_FACTOR if has_text else 1)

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
        name, position = next(iter(columns.items()))
        return Slice(columns, tables.fill(name, f"SELECT DISTINCT * FROM ({union(selects)})", positions=[position]))


class Leaping:
    """Decides when the deleting, or the adding, of one repair has taken enough rounds to finish with a leap."""

    def __init__(self, maintainer: Maintainer, repair: Repair, tables: Tables) -> None:
        self.maintainer, self.repair, self.tables = maintainer, repair, tables
        self.leap = Leap(maintainer.recursion, tables)
        self._start_phase()

    def _start_phase(self) -> None:
        self.is_deleting, self.watch, self.rounds = self.repair.is_deleting, _Watch(self.tables), 0
        self.stored_rows: float = 0  # how many the leap must read, as far as is known

    def finishes(self) -> bool:
        """Goes before each round, and says whether a leap has finished the repair instead."""
        repair, tables, name = self.repair, self.tables, self.leap.name
        if self.is_deleting != repair.is_deleting:
            self._start_phase()
        self.rounds += 1
        if not self._is_due():
            return False
        part = self.maintainer.slice(tables) if self.is_deleting else self._reach(repair.frontier[name])
        whole = None if self.is_deleting else Rows(tables.catalog.tables[name], tables.size(name))
        stored = self.leap.stored(part) if part else None
        stored = whole if stored is None else stored
        self.stored_rows = inf if stored is None else stored.size
        if stored is None or not self._is_due():
            return False
        self.stored_rows = inf  # One try is enough.
        if part and self.is_deleting:
            return self.leap.afresh(part, stored)
        return self.leap.onwards(repair.frontier[name], stored)

    def _is_due(self) -> bool:
        repair, tables = self.repair, self.tables
        if tables.options.forced.get("leap"):
            return self.stored_rows < inf
        if self.rounds < FREE_ROUNDS or (self.is_deleting and repair.deleted < MOSTLY * repair.suspected):
            return False
        if tables.workbench.memory_limit < LEAST_MEMORY:
            return False
        read = sum(map(tables.size, self.maintainer.reads))
        seconds = LEAP_SECONDS + SECONDS_PER_ROW_READ * read + SECONDS_PER_ROW_LEAPT * self.stored_rows
        return self.watch.seconds > LEAP_PATIENCE * seconds

    def _reach(self, frontier: Rows) -> Slice | None:
        """A frontier leads only to rows with its own carried values."""
        if not (columns := self.maintainer.carried):
            return None
        column = self.tables.catalog.columns(self.leap.name)[columns[self.leap.name]]
        return Slice(columns, Rows(f"(SELECT {column} FROM {frontier.table})", frontier.size))
