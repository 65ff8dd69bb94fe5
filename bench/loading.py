"""Time checked loading against DuckDB's own readers, given the types: python bench/loading.py [ROWS]."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import duckdb

from lemmasql.sources import load, load_frame
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.tree import Column, Declaration, Source

ROUNDS = 21
COLUMNS = (
    Column("id", types.INT),
    Column("payer", types.TEXT),
    Column("payee", types.TEXT),
    Column("amount", types.DECIMAL),
    Column("day", types.DATE),
)
PAYMENTS = """
    SELECT n AS id, 'account_' || hash(n, 1) % 100000 AS payer, 'account_' || hash(n, 2) % 100000 AS payee,
        (hash(n, 3) % 1000000 / 100)::DECIMAL(18, 2) AS amount, DATE '2020-01-01' + (hash(n, 4) % 2000)::INTEGER AS day
    FROM range({rows}) AS numbers(n)
"""
SQL_TYPES = {"id": "BIGINT", "payer": "VARCHAR", "payee": "VARCHAR", "amount": "DECIMAL(18, 2)", "day": "DATE"}


def compare(connection: duckdb.DuckDBPyConnection, ours: Callable[[], object], relation: str) -> tuple[float, float]:
    """Median seconds for each, taken in turns. Both must give the same rows."""
    theirs = partial(connection.execute, f"CREATE TEMP TABLE loaded AS FROM {relation}")
    times: dict[Callable[[], object], list[float]] = {ours: [], theirs: []}
    checksums = set()
    for _ in range(ROUNDS):
        for run, seconds in times.items():
            start = perf_counter()
            run()
            seconds.append(perf_counter() - start)
            checksums.add(connection.execute("SELECT sum(hash(*COLUMNS(*))) FROM loaded").fetchone())
            connection.execute("DROP TABLE loaded")
    if len(checksums) > 1:
        sys.exit(f"the rows differ from those of {relation}")
    return median(times[ours]), median(times[theirs])


def main(rows: int) -> None:
    with TemporaryDirectory() as folder, duckdb.connect() as connection:
        csv, parquet = Path(folder, "payments.csv"), Path(folder, "payments.parquet")
        for path in (csv, parquet):
            connection.execute(f"COPY ({PAYMENTS.format(rows=rows)}) TO {sql.string(str(path))}")
        os.sync()  # or the disk would still be at work during the first comparison
        arrow = connection.read_parquet(str(parquet)).to_arrow_table()
        connection.register("frame", arrow)

        def from_file(path: Path, columns: tuple[Column, ...] | None) -> Callable[[], object]:
            return partial(load, connection, Declaration("t", columns, sources=(Source("file", str(path)),)), "loaded")

        read_csv = f"read_csv({sql.string(str(csv))}, auto_detect=false, header=true, columns={SQL_TYPES})"
        print(f"{rows:,} rows\n{'source':16}{'lemmasql':>10}{'DuckDB':>10}{'ratio':>8}{'target':>8}")
        for name, ours, relation, target in (
            ("CSV, declared", from_file(csv, COLUMNS), read_csv, 1.3),
            ("CSV, inferred", from_file(csv, None), read_csv, 1.3),
            ("Parquet", from_file(parquet, COLUMNS), f"read_parquet({sql.string(str(parquet))})", 1.1),
            ("Arrow", partial(load_frame, connection, arrow, "t", COLUMNS, "loaded"), "frame", 1.1),
        ):
            checked, plain = compare(connection, ours, relation)
            print(f"{name:16}{checked:9.3f}s{plain:9.3f}s{checked / plain:7.2f}x{target:7.1f}x")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3_000_000)
