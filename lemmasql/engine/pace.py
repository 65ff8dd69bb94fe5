"""Stops an indexed CTE whose plan is going badly, so that it can be planned again from the rows found so far.

A plan guesses at the recursion's own relations. If it is about right, each new row costs a microsecond or two. So the
CTE counts its rounds and rows in sequences, and the thread that waits for it compares those with the time that has
passed. To stop it, that thread lowers its budget of rows. The next round then finds nothing, and the CTE ends with all
its rows. Only a round that runs away by itself must be interrupted, which loses them. None of this can change a result.
"""

from __future__ import annotations

from math import inf
from time import perf_counter, process_time
from typing import NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.plan.nodes import Fixpoint, Pace
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog

SECONDS_TO_START = 0.2
SECONDS_TO_PLAN, SECONDS_PER_ROUND = 0.001, 1.5e-5  # for each literal of each variant
SECONDS_PER_ROW = 3e-6
RUNAWAY = 8  # A round is interrupted when the CTE has had this many times its allowance.


class RanAway(Exception):
    pass


class Counts(NamedTuple):
    rows: int
    rounds: int
    delta: int  # the largest so far
    budget: int


class Stopwatch:
    def __init__(self, connection: Connection, step: Fixpoint, pace: Pace, catalog: Catalog) -> None:
        self.cursor, self.pace = connection.cursor(), pace
        self.literals = sum(len(join.order) for merge in step.merges for join in merge.variants)
        self.names = [catalog.companion(step.stratum.names[0], f"#{counter}") for counter in Counts._fields]
        self.sequences = dict(zip(Counts._fields, map(text.string, self.names), strict=True))
        self.started = perf_counter(), process_time()

    def __enter__(self) -> Stopwatch:
        self.cursor.execute("; ".join(f"CREATE OR REPLACE SEQUENCE {name} MINVALUE 0" for name in self.names))
        starts = zip(self.sequences.values(), Counts(0, 0, 0, self.pace.rows), strict=True)
        self._ask(", ".join(f"setval({name}, {value})" for name, value in starts))
        return self

    def __exit__(self, *_: object) -> None:
        self.cursor.close()

    def gate(self, delta: str) -> str:
        """A subquery that has a row in each round until the CTE is to stop."""
        counts = (
            "setval({rows}, currval({rows}) + found) AS total, nextval({rounds}) AS round, "
            "setval({delta}, greatest(currval({delta}), found)) AS largest, currval({budget}) AS budget"
        ).format_map(self.sequences)
        counted = f"SELECT {counts} FROM (SELECT count(*) AS found FROM {delta})"
        return f"(FROM ({counted}) WHERE total < budget AND largest < {self.pace.delta})"

    def look(self) -> None:
        rows, rounds, _, budget = self._counts()
        allowed = (
            SECONDS_TO_START + self.literals * (SECONDS_TO_PLAN + rounds * SECONDS_PER_ROUND) + rows * SECONDS_PER_ROW
        )
        if self._seconds() > RUNAWAY * self.pace.patience * allowed:
            raise RanAway
        if budget and self._seconds() > self.pace.patience * allowed:
            self._ask(f"setval({self.sequences['budget']}, 0)")

    def seconds_per_round_if_stopped(self) -> float | None:
        """A round whose delta was too large to start on counts as endless."""
        counts = self._counts()
        if counts.delta >= self.pace.delta:
            return inf
        return self._seconds() / max(counts.rounds, 1) if counts.rows >= counts.budget else None

    def _seconds(self) -> float:
        """Time in which the process had to wait for a core does not count."""
        return min(perf_counter() - self.started[0], process_time() - self.started[1])

    def _counts(self) -> Counts:
        return Counts(*self._ask(", ".join(f"currval({name})" for name in self.sequences.values())))

    def _ask(self, items: str) -> tuple[int, ...]:
        return self.cursor.execute(f"SELECT {items}").fetchall()[0]
