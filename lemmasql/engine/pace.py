"""Stops an indexed CTE whose plan is going badly, so that it can be planned again from the rows found so far.

A plan guesses at the recursion's own relations. If it is about right, each new row costs a microsecond or two. So the
CTE counts its rounds and rows in sequences, and the thread that waits for it compares those with the time that has
passed. To stop it, that thread lowers its budget of rows. The next round then finds nothing, and the CTE ends with all
its rows. Only a round that runs away by itself must be interrupted, which loses them. None of this can change a result.
"""

from __future__ import annotations

from time import perf_counter, process_time

from duckdb import DuckDBPyConnection as Connection

from lemmasql.plan.nodes import Fixpoint, Pace
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog

SECONDS_TO_START = 0.2
SECONDS_TO_PLAN, SECONDS_PER_ROUND = 0.005, 2e-5  # for each variant
SECONDS_PER_ROW = 3e-6
RUNAWAY = 8  # A round is interrupted when the CTE has had this many times its allowance.
COUNTERS = ("rows", "rounds", "budget")


class RanAway(Exception):
    pass


class Stopwatch:
    def __init__(self, connection: Connection, step: Fixpoint, pace: Pace, catalog: Catalog) -> None:
        self.cursor, self.pace = connection.cursor(), pace
        self.variants = sum(len(merge.variants) for merge in step.merges)
        self.names = [catalog.companion(step.stratum.names[0], f"#{counter}") for counter in COUNTERS]
        self.rows, self.rounds, self.budget = map(text.string, self.names)
        self.started = perf_counter(), process_time()

    def __enter__(self) -> Stopwatch:
        for name in self.names:
            self.cursor.execute(f"CREATE OR REPLACE SEQUENCE {name} MINVALUE 0")
        self.cursor.execute(
            f"SELECT nextval({self.rows}), nextval({self.rounds}), setval({self.budget}, {self.pace.rows})"
        ).fetchall()
        return self

    def __exit__(self, *_: object) -> None:
        self.cursor.close()

    def gate(self, delta: str) -> str:
        """A subquery that has a row in each round while the budget lasts."""
        total = f"setval({self.rows}, currval({self.rows}) + found + least(nextval({self.rounds}), 0))"
        return f"(SELECT 1 FROM (SELECT count(*) AS found FROM {delta}) WHERE {total} < currval({self.budget}))"

    @property
    def seconds(self) -> float:
        """Time in which the process had to wait for a core does not count."""
        return min(perf_counter() - self.started[0], process_time() - self.started[1])

    def read(self) -> tuple[int, int, int]:
        query = f"SELECT currval({self.rows}), currval({self.rounds}), currval({self.budget})"
        rows, rounds, budget = self.cursor.execute(query).fetchall()[0]
        return rows, rounds, budget

    def look(self) -> None:
        rows, rounds, budget = self.read()
        allowed = (
            SECONDS_TO_START + self.variants * (SECONDS_TO_PLAN + rounds * SECONDS_PER_ROUND) + rows * SECONDS_PER_ROW
        )
        if self.seconds > RUNAWAY * self.pace.patience * allowed:
            raise RanAway
        if budget and self.seconds > self.pace.patience * allowed:
            self.cursor.execute(f"SELECT setval({self.budget}, 0)").fetchall()
