"""Many small commits on one file: whether they slow down, how the file grows, and what crashes and rivals lose."""

import argparse
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import lemmasql
from lemmasql.store.upkeep import size_of

sys.path.append(str(Path(__file__).parents[1] / "tests" / "store"))
import durability

RULES = """
input edge(x: int, y: int).
path(X, Y) :- edge(X, Y).
path(X, Z) :- path(X, Y), edge(Y, Z).
reach(X, count()) :- path(X, _).
root(X) :- edge(X, _), not edge(_, X).
"""
GROUPS, GROUP_SIZE, EDGES = 100, 20, 1000
WINDOW = 100


def random_edge(rng):
    first = rng.randrange(GROUPS) * GROUP_SIZE
    return first + rng.randrange(GROUP_SIZE), first + rng.randrange(GROUP_SIZE)


def small_commits(path, args):
    """Inserts and deletes take turns, so the data stays the same size while the ledger grows."""
    rng, seconds = random.Random(args.seed), []
    with lemmasql.connect(path) as db:
        db.set_rules(RULES)
        edges = db.relation("edge").rows() or list({random_edge(rng) for _ in range(EDGES)})
        db.insert("edge", edges)
        print(f"{'commits':>8}{'median ms':>11}{'file bytes':>13}{'ledger rows':>13}{'feed rows':>11}")
        for number in range(1, args.commits + 1):
            started = time.perf_counter()
            if number % 2:
                db.delete("edge", [edges.pop(rng.randrange(len(edges)))])
            else:
                edges.append(next(edge for edge in iter(lambda: random_edge(rng), None) if edge not in edges))
                db.insert("edge", edges[-1:])
            seconds.append(time.perf_counter() - started)
            if number == WINDOW or number % max(WINDOW, args.commits // 5) == 0:
                db.release()
                counts = "SELECT (SELECT count(*) FROM lemmasql.ledger), (SELECT count(*) FROM lemmasql.changes)"
                [(ledger, feed)] = db.sql(counts).rows()
                median, made = statistics.median(seconds[-WINDOW:]) * 1000, db.log(1).rows()[0][0]
                print(f"{made:8,}{median:11.1f}{size_of(path):13,}{ledger:13,}{feed:11,}", flush=True)
        if sorted(edges) != db.relation("edge").rows() or not db.health().ok:
            sys.exit("the store is wrong")
    slowdown = statistics.median(seconds[-WINDOW:]) / statistics.median(seconds[:WINDOW])
    print(f"last hundred / first hundred: {slowdown:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--commits", type=int, default=10_000, help="of one fact each")
    parser.add_argument("--kills", type=int, default=200, help="of a writer, at random moments")
    parser.add_argument("--writers", type=int, default=8, help="processes that write at once")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--db", type=Path, help="go on with the small commits in this store")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.commits:
            small_commits(args.db or folder / "commits.duckdb", args)
        if args.kills:
            durability.prepare(folder / "kills.duckdb")
            durability.kill_repeatedly(folder / "kills.duckdb", args.kills, args.seed)
            print(f"{args.kills} kills: no acknowledged commit lost, and no half of one")
        if args.writers:
            durability.prepare(folder / "writers.duckdb")
            durability.write_at_once(folder / "writers.duckdb", args.writers, commits=30)
            print(f"{args.writers} writers at once: nothing lost")


if __name__ == "__main__":
    main()
