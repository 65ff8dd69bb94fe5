"""Times `lemmasql.spark.run` against a hand-written PySpark loop, and against DuckDB, on equal outputs.

Both runs on Spark share one warm session, read the same Parquet files and write Parquet. Starting Spark is not timed.
DuckDB's time is that of a whole `lemmasql run`.
"""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from harness import LEMMASQL, WORKLOADS, facts_of, timed
from platformdirs import user_cache_path
from spark_loops import LOOPS

import lemmasql.spark

WARM_UP = "closure"


def as_parquet(name: str, facts: Path, folder: Path) -> dict[str, str]:
    """A Parquet file for each input of the workload."""
    program, files = (WORKLOADS / f"{name}.dl").read_text(encoding="utf-8"), {}
    for relation, declared in re.findall(r"\.decl (\w+)\((.*)\)\n\.input", program):
        columns = dict.fromkeys(re.findall(r"(\w+):", declared), "INTEGER")
        files[relation] = str(folder / f"{relation}.parquet")
        rows = duckdb.read_csv(str(facts / f"{relation}.facts"), delimiter="\t", header=False, columns=columns)
        rows.write_parquet(files[relation])
    return files


def checksum(folder: Path) -> tuple[int, int]:
    files = [str(path) for path in folder.rglob("*.parquet") if path.is_file()]
    return duckdb.execute("SELECT count(*), sum(hash(*COLUMNS(*))) FROM read_parquet(?)", [files]).fetchall()[0]


def measure(session, name: str, args: argparse.Namespace) -> tuple[int, dict[str, float]]:
    """The rows of the output, and the median seconds of each way."""
    program, facts = WORKLOADS / f"{name}.dl", facts_of(name, args)
    with tempfile.TemporaryDirectory() as scratch:
        files = as_parquet(name, facts, Path(scratch))

        def inputs():
            return {relation: session.read.parquet(path) for relation, path in files.items()}

        ways = {
            "lemmasql": lambda out: lemmasql.spark.write_parquet(lemmasql.spark.run(session, program, inputs()), out),
            "hand": lambda out: LOOPS[name](**inputs()).write.parquet(str(out)),
            "duckdb": lambda out: timed([*LEMMASQL, "run", program, "-F", facts, "-D", out, "--format", "parquet"]),
        }
        seconds: dict[str, list[float]] = {way: [] for way in ways}
        checksums = {}
        for number in range(args.runs):
            for way, run in ways.items():
                started = time.perf_counter()
                run(out := Path(scratch, f"{way}{number}"))
                seconds[way].append(time.perf_counter() - started)
                checksums[way] = checksum(out)
                session.catalog.clearCache()
            if len(set(checksums.values())) > 1:
                sys.exit(f"{name}: the outputs differ: {checksums}")
    return checksums["hand"][0], {way: statistics.median(own) for way, own in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=LOOPS, default=list(LOOPS), metavar="NAME", help="workloads")
    parser.add_argument("--seed", type=int, default=3, help="of the generated data")
    parser.add_argument("--scale", type=float, default=0.2, help="of the generated data")
    parser.add_argument("--runs", type=int, default=1, help="of each way")
    parser.add_argument("--master", default=f"local[{os.cpu_count()}]", help="or address of Spark")
    parser.add_argument("--partitions", type=int, default=os.cpu_count(), help="of the hand-written loops")
    parser.add_argument("--gigabytes", type=int, default=6, help="of memory for Spark's driver")
    parser.add_argument("--data", type=Path, default=user_cache_path("lemmasql-bench"), help="keeps generated data")
    args = parser.parse_args()
    with lemmasql.spark.connected(args.master, args.gigabytes << 30) as session:
        # The hand-written loops get the settings that they need. Spark's 200 partitions would slow them many times.
        session.conf.set("spark.sql.shuffle.partitions", args.partitions)
        session.conf.set("spark.sql.constraintPropagation.enabled", "false")
        measure(session, WARM_UP, argparse.Namespace(**{**vars(args), "scale": args.scale / 4, "runs": 1}))
        print(
            "| Workload | Rows | lemmasql on Spark s | By hand s | Ratio | lemmasql on DuckDB s |\n|---|" + "--:|" * 5
        )
        ratios = []
        for name in args.only:
            rows, seconds = measure(session, name, args)
            ratios.append(seconds["hand"] / seconds["lemmasql"])
            figures = (seconds["lemmasql"], seconds["hand"], ratios[-1], seconds["duckdb"])
            print(f"| {name} | {rows:,} | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True)
    print(f"\nAgainst the loops: geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
