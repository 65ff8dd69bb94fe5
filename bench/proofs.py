"""Times `why` against a full run, a proof 5,000 steps deep, and a bound query against evaluating everything."""

import argparse
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median

from harness import LEMMASQL, WORKLOADS, arguments, facts_of, timed

import lemmasql
from lemmasql.syntax.show import show_fact

ASKED = {"closure": ["path"], "debian": ["needs", "footprint", "unused_library"]}
FACTS = 9
STEPS = 5_000
DEEP = {
    "reach": ("reach(0). reach(Y) :- reach(X), edge(X, Y).", f"reach({STEPS})"),
    "distance": ("distance(0, 0). distance(Y, min(D + 1)) :- distance(X, D), edge(X, Y).", f"distance({STEPS}, _)"),
    "closure": ("path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).", f"path(0, {STEPS})"),
}


def seconds_of(work, *args, **options):
    started = time.perf_counter()
    result = work(*args, **options)
    return time.perf_counter() - started, result


def some_facts(db, relation, seed):
    [(size,)] = db.sql(f"SELECT count(*) FROM {relation}").rows()
    offsets = Random(seed).sample(range(size), FACTS)
    return [show_fact(relation, db.sql(f"FROM {relation} LIMIT 1 OFFSET {it}").rows()[0]) for it in offsets]


def why_on_store(name: str, args: argparse.Namespace, folder: Path) -> None:
    if not (facts := facts_of(name, args)):
        return
    store, command = folder / f"{name}.duckdb", [*LEMMASQL, "run", WORKLOADS / f"{name}.dl", "-F", facts]
    batch = timed([*command, "-j", str(args.threads), "-D", folder]).seconds
    build = timed([*command, "-j", str(args.threads), "-D", folder, "--db", store]).seconds
    print(f"{name}: a full run takes {build:.2f} s into a store, and {batch:.2f} s without one")
    with lemmasql.connect(store, read_only=True, threads=args.threads) as db:
        for relation in ASKED[name]:
            asked = some_facts(db, relation, args.seed)
            times = [seconds_of(db.why, fact)[0] for fact in asked]
            whole = timed([*LEMMASQL, "why", asked[times.index(median(times))], "--db", store]).seconds
            middle, slowest = median(times), max(times)
            shares = f"1/{build / middle:.0f} of the store's run, 1/{batch / middle:.0f} of the other"
            print(f"  why {relation}: median {middle * 1000:.0f} ms ({shares}), slowest {slowest * 1000:.0f} ms")
            print(f"    as a command, with start-up: {whole * 1000:.0f} ms")


def deep_proofs(args: argparse.Namespace) -> None:
    for name, (rules, fact) in DEEP.items():
        with lemmasql.connect(threads=args.threads) as db:
            db.insert("edge", [(node, node + 1) for node in range(STEPS)])
            db.set_rules(rules)
            seconds, proof = seconds_of(db.why, fact)
            rows = db.sql(f"SELECT count(*) FROM {proof.relation}").rows()[0][0]
        lines = len(proof.text().splitlines())
        print(f"deep {name}: {proof.height:,} steps among {rows:,} rows in {seconds:.2f} s, shown in {lines} lines")


def bound_query(args: argparse.Namespace, folder: Path) -> None:
    facts = facts_of("closure", argparse.Namespace(**vars(args) | {"scale": 10 * args.scale}))
    rules, given = WORKLOADS / "closure.dl", ["-F", facts, "-j", str(args.threads)]
    everything = timed([*LEMMASQL, "query", "N = count { path(_, _) }", "--rules", rules, *given]).seconds
    written = timed([*LEMMASQL, "run", rules, *given, "-D", folder]).seconds
    print(f"closure at scale {10 * args.scale:g}: {written:.2f} s to run, {everything:.2f} s only to count its rows")
    for goal in ("path(1, Y)", "path(X, 1)", "path(1, 2)"):
        runs = [timed([*LEMMASQL, "query", goal, "--rules", rules, *given]).seconds for _ in range(args.runs)]
        ratios = f"{written / median(runs):.0f}x and {everything / median(runs):.0f}x faster"
        print(f"  query {goal}: {median(runs):.2f} s as a command, {ratios}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=["why", "deep", "demand"], default=["why", "deep", "demand"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in ASKED if name in args.only and "why" in args.parts):
            why_on_store(name, args, Path(folder))
        if "deep" in args.parts:
            deep_proofs(args)
        if "demand" in args.parts:
            bound_query(args, Path(folder))


if __name__ == "__main__":
    main()
