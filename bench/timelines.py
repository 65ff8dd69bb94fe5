#!/usr/bin/env python3
"""What time costs: a whole timeline against no intervals, and ending one fact against recomputing."""

import tempfile
import time
from datetime import timedelta
from pathlib import Path
from statistics import median as middle

import duckdb
from harness import LEMMASQL, arguments, facts_of, median, timed

import lemmasql

DATES = 1000
ENDED = 9
INPUTS = {
    "payments": {
        "payment": "id: int, payer: text, payee: text, cents: int, day: int",
        "owns": "parent: text, child: text",
        "sanctioned": "company: text",
        "cleared": "id: int",
    },
    "debian": {"package": "name: text, section: text, kilobytes: int", "depends": "name: text, needed: text"},
}
RULES = {
    "payments": """
        tainted(C) :- sanctioned(C).
        tainted(C) :- tainted(P), owns(P, C).
        flagged(I, P, C) :- payment(I, P, Q, C, _), tainted(Q), not tainted(P), not cleared(I), C > 5000.
        exposure(P, count(), sum(C)) :- flagged(_, P, C).
        round_trip(A, B) :- payment(_, A, B, _, D), payment(_, B, A, _, E), D < E, E <= D + 30.
    """,
    "debian": """
        needs(P, Q) :- depends(P, Q).
        needs(P, R) :- needs(P, Q), depends(Q, R).
        footprint(P, T) :- package(P, _, _), T = sum { K : needs(P, Q), package(Q, _, K) }.
        unused_library(P) :- package(P, libs, _), not depends(_, P).
    """,
}
EDITED = {"payments": ["payment", "owns"], "debian": ["depends"]}


def date_facts(name: str, facts: Path, folder: Path, seed: int) -> None:
    """Each fact starts on one of the dates. Half of them still hold, and the others end on a later one."""
    for relation, columns in INPUTS[name].items():
        names = [column.partition(":")[0] for column in columns.split(", ")]
        source = f"SELECT DISTINCT * FROM read_csv(?, delim = '\t', header = false, quote = '', names = {names})"
        first, second, third = (f"(hash(concat(rows, {seed}, {n})) % {DATES})::INT" for n in range(3))
        duckdb.execute(
            f"""COPY (
                SELECT *, DATE '2020-01-01' + least({first}, {second}) AS since,
                    if({third} % 2 = 0, NULL, DATE '2020-01-01' + greatest({first}, {second})) AS until
                FROM ({source}) AS rows ORDER BY 1
            ) TO '{folder / relation}.csv'""",
            [str(facts / f"{relation}.facts")],
        )


def rule_file(name: str, folder: Path, suffix: str) -> Path:
    inputs = (f'input {it}({columns}) from "{it}.csv"{suffix}.\n' for it, columns in INPUTS[name].items())
    path = folder / ("timed.dl" if suffix else "plain.dl")
    path.write_text("".join(inputs) + RULES[name])
    return path


def ending_seconds(db: lemmasql.Database, relation: str, seed: int) -> list[float]:
    """Ends random facts that still hold, a day after they start."""
    chosen = f"FROM {relation} AS fact WHERE valid_to IS NULL ORDER BY hash(concat(fact, {seed})) LIMIT {ENDED}"
    seconds = []
    for *fact, start, _ in db.sql(chosen).rows():
        started = time.perf_counter()
        commit = db.delete(relation, [tuple(fact)], valid=(start + timedelta(days=1), None))
        seconds.append(time.perf_counter() - started)
        assert relation in commit.changes
    return seconds


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--no-store", action="store_true", help="measure only the batch runs")
    parser.set_defaults(runs=1)
    args = parser.parse_args()
    for name in (name for name in args.only if name in RULES):
        if not (facts := facts_of(name, args)):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            date_facts(name, facts, folder := Path(scratch), args.seed)
            files = [rule_file(name, folder, suffix) for suffix in ("", " during [since, until)")]
            commands = [[*LEMMASQL, "run", it, "-w", "-D", folder / it.stem, "-j", str(args.threads)] for it in files]
            plain, whole = (median([timed(command) for _ in range(args.runs)]).seconds for command in commands)
            print(
                f"{name}: no intervals {plain:.2f} s, whole timeline {whole:.2f} s ({whole / plain:.1f}x)", flush=True
            )
            if args.no_store:
                continue
            with lemmasql.connect(folder / "store.duckdb", threads=args.threads) as db:
                db.set_rules(files[1])
                for relation in EDITED[name]:
                    seconds = ending_seconds(db, relation, args.seed)
                    print(
                        f"  ending one `{relation}`: median {middle(seconds) * 1000:.0f} ms "
                        f"({whole / middle(seconds):.0f}x faster than a run), slowest {max(seconds) * 1000:.0f} ms"
                    )


if __name__ == "__main__":
    main()
