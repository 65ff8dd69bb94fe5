"""Chooses, for a stratum that a change has reached, between following the change and recomputing."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from time import perf_counter

from lemmasql.analysis.strata import Stratum
from lemmasql.engine.database import count_of
from lemmasql.engine.endless import inventing_rule
from lemmasql.engine.maintenance.plain import Plain
from lemmasql.engine.maintenance.recompute import Slice, recompute
from lemmasql.engine.maintenance.recursive import Recursive
from lemmasql.engine.maintenance.tables import Tables
from lemmasql.engine.maintenance.triggers import affected_keys
from lemmasql.rewrite.carried import Columns, carried_columns
from lemmasql.sql.select import union

FEW_ROWS = 1000
LARGE_SHARE = 0.05  # of a relation that the stratum reads
ROUNDS_BEFORE_SLICING = 3
# Rough costs of recomputing. Rounds stop once they have cost as much, so no change costs much more than twice that.
START_SECONDS = 0.02
SECONDS_PER_ROW_READ = 0.03e-6
SECONDS_PER_ROW_DERIVED = 0.15e-6
NON_LINEAR_FACTOR = 4


class Maintainer:
    """Serves all the changes to one stratum. Options can force `incremental` and `slice`."""

    def __init__(self, stratum: Stratum) -> None:
        self.stratum, self.reads = stratum, stratum.reads

    @cached_property
    def plain(self) -> Plain:
        return Plain(self.stratum.relations[0])

    @cached_property
    def recursive(self) -> Recursive:
        return Recursive(self.stratum)

    @cached_property
    def carried(self) -> Columns | None:
        def is_usable(columns: Columns) -> bool:
            relations, keys = self.recursive.relations, self.recursive.keys
            return all(n in keys[name] and not relations[name].columns[n].type.nullable for name, n in columns.items())

        return next(filter(is_usable, carried_columns(self.stratum)), None)

    def maintain(self, tables: Tables) -> None:
        changed = {name: delta.size for name in self.reads if (delta := tables.delta(name))}
        if not changed:
            return
        is_large = any(size > FEW_ROWS and size > LARGE_SHARE * tables.size(name) for name, size in changed.items())
        if self.stratum.has_running_totals or not tables.options.forced.get("incremental", not is_large):
            recompute(self.stratum, tables)
        elif not self.stratum.is_recursive:
            self.plain.maintain(tables)
        elif tables.options.forced.get("slice") and (part := self.slice(tables)) is not None:
            recompute(self.stratum, tables, part)
        else:
            self.follow(tables)

    def follow(self, tables: Tables) -> None:
        started, rounds = perf_counter(), self.recursive.rounds(tables)
        if tables.options.forced.get("incremental") and not inventing_rule(self.stratum):
            _finishes(rounds, float("inf"))
        if _finishes(rounds, started, at_least=ROUNDS_BEFORE_SLICING):
            return
        rows, part = sum(map(tables.size, self.stratum.names)), None
        reading = START_SECONDS + SECONDS_PER_ROW_READ * sum(map(tables.size, self.reads))
        if rows > FEW_ROWS and (found := self.slice(tables)) is not None:
            counts = (f"SELECT count(*) {found.stored(name, tables)}" for name in self.stratum.names)
            if (sliced := sum(count_of(tables.connection, query) for query in counts)) < rows / 2:
                rows, part = sliced, found
        is_linear = all(len(self.stratum.recursive_positions(rule)) < 2 for rule in self.stratum.rules)
        deriving = SECONDS_PER_ROW_DERIVED * rows * (1 if is_linear else NON_LINEAR_FACTOR)
        if not _finishes(rounds, started + reading + deriving):
            recompute(self.stratum, tables, part)

    def slice(self, tables: Tables) -> Slice | None:
        """All that the change can reach. The rounds so far may have deleted the rows that show some of it."""
        if not (columns := self.carried) or not tables.options.forced.get("slice", True):
            return None
        selects = [
            f"SELECT {tables.catalog.columns(name)[position]} FROM {delta.table}"
            for name, position in columns.items()
            for delta in tables.deltas.get(name, ())
        ]
        for trigger, rows in self.recursive.fired(tables, 0):
            selects.append(affected_keys(trigger, rows, [columns[trigger.rule.head.relation]], tables))
        return Slice(columns, tables.temporary(f"SELECT DISTINCT * FROM ({union(selects)})"))


def _finishes(rounds: Iterator[None], deadline: float, at_least: int = 0) -> bool:
    return not any(done >= at_least and perf_counter() > deadline for done, _ in enumerate(rounds))
