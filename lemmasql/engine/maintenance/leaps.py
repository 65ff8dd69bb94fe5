"""Takes all the remaining rounds of a deep change in one recursive CTE.

A round costs a few statements however few rows it has, so a change that runs down a long chain would take thousands.
A CTE's rounds cost next to nothing, but it first reads the whole of each table that it joins. So a change starts with
rounds, and leaps only if it shows no sign of ending.
"""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.engine.database import interruptibly
from lemmasql.engine.maintenance.derivations import head_items
from lemmasql.engine.maintenance.recompute import Slice
from lemmasql.engine.maintenance.recursive import Recursion
from lemmasql.engine.maintenance.tables import LEVELLED, SIGNED, Rows, Tables
from lemmasql.plan.nodes import Fixpoint
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.relations import head_query
from lemmasql.sql.select import Select, union

# The state of a CTE cannot spill, and running out of memory would end the transaction.
MOST_ROWS, LEAST_MEMORY = 500_000, 990_000_000
REACHED = '"#reached"'
# A CTE gives its rows round by round, so their numbers serve as levels.
NUMBERED = f"SELECT *, row_number() OVER () AS {LEVEL} FROM {REACHED}"


def can_leap(step: Fixpoint) -> bool:
    """Whether it is one relation of plain rows, each of which follows from one other, and their number is bounded."""
    stratum = step.stratum
    return stratum.is_linear and len(stratum.relations) == 1 and not stratum.relations[0].folds and not step.inventing


class Leap:
    """Each way to leap says whether it did so. It changes nothing if it reaches too many rows."""

    def __init__(self, recursion: Recursion, tables: Tables) -> None:
        self.recursion, self.tables, [self.name] = recursion, tables, recursion.relations
        self.listed = tables.listed(self.name)

    def stored(self, part: Slice) -> Rows | None:
        """A copy of the slice, unless it is too large."""
        rows = self.tables.fill(self.name, f"{part.stored(self.name, self.tables)} LIMIT {MOST_ROWS}", LEVELLED)
        return rows if rows.size < MOST_ROWS else None

    def onwards(self, frontier: Rows, known: Rows) -> bool:
        """Adds all that follows from the frontier. Of the stored rows, it can lead only to those that are `known`."""
        same = self.tables.same(self.name, "new", "old")
        step = f"FROM ({self._consequences()}) AS new ANTI JOIN {known.table} AS old ON {same}"
        level = f"{LEVEL} + (SELECT max({LEVEL}) FROM {frontier.table})"
        reached = f"({NUMBERED} LIMIT {MOST_ROWS + frontier.size}) AS new ANTI JOIN {frontier.table} AS old ON {same}"
        start = f"SELECT {self.listed} FROM {frontier.table}"
        if (rows := self._run([start], step, f"SELECT {self.listed}, {level}, 1 FROM {reached}")) is None:
            return False
        self.tables.insert(self.name, rows, levelled=True)
        return True

    def afresh(self, part: Slice, old: Rows) -> bool:
        """Derives the slice from its start, in place of the `old` rows. Those that stay take their new levels too."""
        name, tables, stratum = self.name, self.tables, self.recursion.stratum
        starts = []
        for rule in (rule for rule in stratum.rules if not stratum.recursive_positions(rule)):
            select = Select(rule.body, tables.catalog)
            is_in_slice = f"({select.term(rule.head.args[part.columns[name]])}) IN (FROM {part.values.table})"
            starts.append(head_query(rule, select.where(is_in_slice)))
        reached = f"SELECT *, 1 FROM ({NUMBERED} LIMIT {MOST_ROWS})"
        if (rows := self._run(starts, self._consequences(), reached)) is None:
            return False
        tables.exchange(name, old, rows)
        return True

    def _consequences(self) -> str:
        selects = []
        for trigger in self.recursion.inner:
            rule, start = trigger.rule, trigger.place or 0
            select = Select(rule.body, self.tables.catalog, {start: REACHED})
            selects.append(select.sql(head_items(rule, select, range(len(rule.head.args)))))
        return union(selects)

    def _run(self, starts: Sequence[str], step: str, result: str) -> Rows | None:
        """The first select of a CTE fixes its types, so that is one of no rows from the relation's own table."""
        typed = f"SELECT {self.listed} FROM {self.tables.catalog.tables[self.name]} WHERE false"
        query = f"WITH RECURSIVE {REACHED}({self.listed}) AS (({union([typed, *starts])}) UNION ({step}))\n{result}"
        connection = self.tables.workbench.tidy_connection
        [rows] = interruptibly((connection, lambda: self.tables.fill(self.name, query, LEVELLED | SIGNED)))
        return rows if rows.size < MOST_ROWS else None
