"""Stops an indexed CTE whose plan is going badly, so that it can be planned again from the rows found so far.

A plan guesses at the recursion's own relations. If it is about right, each new row costs a microsecond or two. So the
CTE counts its rounds and rows in sequences, and the thread that waits for it compares those with the time that has
passed. A third sequence holds the verdict. Once that says to stop, the next round finds nothing, and the CTE ends with
all its rows. Only a round that runs away by itself must be interrupted, which loses them.

Parts that run side by side share the sequences, and may overwrite each other's count of rows. That cannot change a
result, because only the verdict ends a CTE early, and nothing ever sets it back.
"""

from __future__ import annotations

from math import inf
from time import perf_counter, process_time

from duckdb import DuckDBPyConnection as Connection

from lemmasql.plan.nodes import Fixpoint, Pace
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog

SECONDS_TO_START = 0.2
SECONDS_TO_PLAN, SECONDS_PER_ROUND = 0.001, 1.5e-5  # for each literal of each variant
SECONDS_PER_ROW = 3e-6
RUNAWAY = 8  # A round is interrupted when the CTE has had this many times its allowance.
GO_ON, TOO_LONG, TOO_WIDE = range(3)  # the verdicts


class RanAway(Exception):
    pass


class Stopwatch:
    def __init__(self, connection: Connection, step: Fixpoint, pace: Pace, catalog: Catalog) -> None:
        self.cursor, self.pace = connection.cursor(), pace
        self.literals = sum(len(join.order) for merge in step.merges for join in merge.variants)
        self.names = [catalog.companion(step.stratum.names[0], end) for end in ("#rows", "#rounds", "#verdict")]
        self.rows, self.rounds, self.verdict = map(text.string, self.names)
        self.started = perf_counter(), process_time()

    def __enter__(self) -> Stopwatch:
        self.cursor.execute("; ".join(f"CREATE OR REPLACE SEQUENCE {name} MINVALUE 0" for name in self.names))
        self._ask(f"setval({self.rows}, 0), setval({self.rounds}, 0), setval({self.verdict}, {GO_ON})")
        return self

    def __exit__(self, *_: object) -> None:
        with self.cursor:
            self.cursor.execute("; ".join(f"DROP SEQUENCE {name}" for name in self.names))

    def gate(self, delta: str) -> str:
        """A subquery that has a row in each round until the CTE is to stop."""
        counts = f"setval({self.rows}, currval({self.rows}) + found) AS total, nextval({self.rounds}) AS round"
        counted = f"SELECT found AS width, {counts} FROM (SELECT count(*) AS found FROM {delta})"
        verdict = (
            f"CASE WHEN width >= {self.pace.delta} THEN setval({self.verdict}, {TOO_WIDE}) "
            f"WHEN currval({self.verdict}) != {GO_ON} THEN {TOO_LONG} "
            f"WHEN total >= {self.pace.rows} THEN setval({self.verdict}, {TOO_LONG}) ELSE {GO_ON} END"
        )
        return f"(FROM ({counted}) WHERE {verdict} = {GO_ON})"

    def look(self) -> None:
        rows, rounds, verdict = self._counts()
        allowed = (
            SECONDS_TO_START + self.literals * (SECONDS_TO_PLAN + rounds * SECONDS_PER_ROUND) + rows * SECONDS_PER_ROW
        )
        if self._seconds() > RUNAWAY * self.pace.patience * allowed:
            raise RanAway
        if verdict == GO_ON and self._seconds() > self.pace.patience * allowed:
            self._ask(f"setval({self.verdict}, {TOO_LONG})")

    def seconds_per_round_if_stopped(self) -> float | None:
        """A round whose delta was too large to start on counts as endless."""
        _, rounds, verdict = self._counts()
        if verdict == GO_ON:
            return None
        return inf if verdict == TOO_WIDE else self._seconds() / max(rounds, 1)

    def _seconds(self) -> float:
        """Time in which the process had to wait for a core does not count."""
        return min(perf_counter() - self.started[0], process_time() - self.started[1])

    def _counts(self) -> tuple[int, ...]:
        return self._ask(f"currval({self.rows}), currval({self.rounds}), currval({self.verdict})")

    def _ask(self, items: str) -> tuple[int, ...]:
        return self.cursor.execute(f"SELECT {items}").fetchall()[0]
