"""Times reading from PostgreSQL against ADBC alone, and publishing a one-fact change against its commit.

It works in a schema of its own in the database that you name, and drops that at the end. The change is also published
to a SQLite and a DuckDB file.
"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pyarrow
from adbc_driver_postgresql import dbapi

import lemmasql
from lemmasql.job import Job
from lemmasql.syntax.parse import parse

PAYMENTS = """
CREATE TABLE {table} AS
SELECT n::bigint AS id, 'payer ' || n % 50000 AS payer, (n % 100000 / 100.0)::numeric(12, 2) AS amount,
    date '2020-01-01' + n % 2000 AS day, timestamptz '2020-01-01Z' + n * interval '1 second' AS booked
FROM generate_series(1, {rows}) AS n
"""
DECLARED = "(id: int, payer: text, amount: decimal, day: date, booked: timestamp)"
RULES = """
input item(id: int, owner: text).
output owned(owner, id, cost).
owned(Owner, Id, 2 * Id) :- item(Id, Owner).
"""


def clocked(work):
    """Seconds on the clock, and of this process's processor time."""
    started, used = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - started, time.process_time() - used


def medians(times):
    return [statistics.median(column) for column in zip(*times, strict=True)]


def reading(address, table, rows, runs):
    def alone():
        with dbapi.connect(address) as connection, connection.cursor() as cursor:
            assert cursor.execute(f"SELECT * FROM {table}").fetch_arrow_table().num_rows == rows

    def ours(columns):
        program = parse(f'input payment{columns} from table "{table}" in "{address}".')
        job = Job(program)
        with job.connection, job.snapshots:
            assert job.load(program.declarations[0])[1].rows == rows

    ways = {"ADBC alone": alone, "declared": lambda: ours(DECLARED), "inferred": lambda: ours("")}
    rounds = [[clocked(work) for work in ways.values()] for _ in range(runs)]
    results = list(map(medians, zip(*rounds, strict=True)))
    print(f"Reading {rows:,} rows\n\n| | Seconds | Ratio | Processor seconds |\n|---|---|---|---|")
    for way, (seconds, processor) in zip(ways, results, strict=True):
        print(f"| {way} | {seconds:.2f} | {seconds / results[0][0]:.2f} | {processor:.2f} |")


def publishing(targets, folder, rows, runs):
    print(f"\nPublishing one fact's change to {rows:,} rows\n")
    print("| To | All rows, s | Commit, ms | Publish, ms | Slowest, ms | Processor, ms |\n|---|---|---|---|---|---|")
    with lemmasql.connect(folder / "store.duckdb") as db:
        db.set_rules(RULES)
        db.insert("item", pyarrow.table({"id": range(rows), "owner": [f"owner {n % 50_000}" for n in range(rows)]}))
        for kind, (into, schema) in targets.items():

            def publish(expected, into=into, schema=schema):
                assert db.publish(into, schema=schema).tables == {"owned": expected}

            first, _ = clocked(lambda: publish((rows, 0, True)))
            commits, publications = [], []
            for run in range(runs):
                fact = [(run * 7919 % rows, f"owner {run * 7919 % rows % 50_000}")]
                for change, sent in ((db.delete, (0, 1, False)), (db.insert, (1, 0, False))):
                    commits.append(clocked(lambda change=change, fact=fact: change("item", fact)))
                    publications.append(clocked(lambda sent=sent: publish(sent)))
            seconds, processor = medians(publications)
            figures = (medians(commits)[0], seconds, max(publications)[0], processor)
            print(f"| {kind} | {first:.1f} | {' | '.join(f'{1000 * figure:.0f}' for figure in figures)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("address", help="postgresql://user@host/database")
    parser.add_argument("--read", type=int, default=10_000_000, help="rows in the table that is read")
    parser.add_argument("--published", type=int, default=1_000_000, help="rows in the output")
    parser.add_argument("--runs", type=int, default=5, help="of each measurement")
    args = parser.parse_args()
    schema = f"lemmasql_bench_{os.urandom(4).hex()}"
    with dbapi.connect(args.address, autocommit=True) as connection, closing(connection.cursor()) as cursor:
        cursor.execute(f"CREATE SCHEMA {schema}")
        try:
            cursor.execute(PAYMENTS.format(table=f"{schema}.payment", rows=args.read))
            cursor.execute(f"VACUUM ANALYZE {schema}.payment")
            reading(args.address, f"{schema}.payment", args.read, args.runs)
            with tempfile.TemporaryDirectory() as folder:
                files = {"SQLite": (Path(folder, "out.sqlite"), None), "DuckDB": (Path(folder, "out.duckdb"), None)}
                publishing({"PostgreSQL": (args.address, schema), **files}, Path(folder), args.published, args.runs)
        finally:
            cursor.execute(f"DROP SCHEMA {schema} CASCADE")


if __name__ == "__main__":
    main()
