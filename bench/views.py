"""The time to read each output view of a compiled script, against the time to run the `--tables` script.

Reading a view stores its rows, as the script does. The two must give the same rows.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from harness import WORKLOADS, arguments, facts_of

import lemmasql

LEGS = """
COPY (
    WITH airport AS (
        SELECT column04 AS code, radians(column06::DOUBLE) AS north, radians(column07::DOUBLE) AS east
        FROM read_csv($airports, header = false, all_varchar = true, nullstr = '\\N', quote = '"')
    )
    SELECT DISTINCT a.code AS source, b.code AS target, ceil(6371 * acos(least(1,
        sin(a.north) * sin(b.north) + cos(a.north) * cos(b.north) * cos(a.east - b.east))))::BIGINT AS km
    FROM read_csv($routes, header = false, all_varchar = true) AS route
    JOIN airport AS a ON a.code = route.column2 JOIN airport AS b ON b.code = route.column4
    WHERE a.code != b.code
) TO '{}'
"""


def legs_of(openflights: Path, folder: Path) -> Path:
    """Each pair of airports with a direct flight, and the distance between them along a great circle."""
    files = {name: str(openflights / f"{name}.dat") for name in ("airports", "routes")}
    duckdb.execute(LEGS.format(folder / "leg.csv"), files)
    return folder


def measure(setup: str, statements: str, table: str, args: argparse.Namespace) -> tuple[float, tuple[int, int]]:
    """The median seconds that the statements take in a new database, and a digest of the table that they make."""
    clock, seconds = time.process_time if args.cpu else time.perf_counter, []
    for _ in range(args.runs):
        with duckdb.connect(config={"threads": args.threads}) as connection:
            connection.execute(setup)
            started = clock()
            connection.execute(statements)
            seconds.append(clock() - started)
            digest = connection.execute(f"SELECT count(*), sum(hash(own)) FROM {table} AS own").fetchall()[0]
    return statistics.median(seconds), digest


def compare(program: Path, facts: Path, args: argparse.Namespace) -> float:
    """Prints the slowest output, and gives its ratio."""
    file = lemmasql.RuleFile(program, facts=facts)
    views, tables = file.script(), file.script(tables=True)
    outputs = [line.split()[1].rstrip(".") for line in file.text.splitlines() if line.startswith((".output", "output"))]
    read = {name: measure(views, f'CREATE TABLE answer AS FROM "{name}"', "answer", args) for name in outputs}
    slowest = max(outputs, key=lambda name: read[name][0])
    (seconds, digest), (stored, wanted) = read[slowest], measure("SELECT 1", tables, f'"{slowest}"', args)
    if digest != wanted:
        sys.exit(f"{program.stem}: the view {slowest} gave {digest}, and the table {wanted}")
    print(f"| {program.stem} | {slowest} | {digest[0]:,} | {seconds:.2f} | {stored:.2f} | {seconds / stored:.2f} |")
    return seconds / stored


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--openflights", type=Path, metavar="DIR", help="with OpenFlights' airports.dat and routes.dat")
    parser.add_argument("--cpu", action="store_true", help="measure processor time, for a busy machine")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    print("| Workload | Slowest output | Rows | View s | Tables s | Ratio |\n|---|---|--:|--:|--:|--:|")
    cases = ((WORKLOADS / f"{name}.dl", facts_of(name, args)) for name in args.only)
    ratios = [compare(program, facts, args) for program, facts in cases if facts]
    if args.openflights:
        with tempfile.TemporaryDirectory() as folder:
            ratios.append(compare(WORKLOADS.parent / "routes.dl", legs_of(args.openflights, Path(folder)), args))
    print(f"\nThe greatest ratio is {max(ratios):.2f}")


if __name__ == "__main__":
    main()
