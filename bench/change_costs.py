"""What one small change costs in a store on a file, as the store or its rules grow.

Each figure is the median of some one-fact commits. The sizes of a case take turns, and every store is then checked
against a recomputation from its ledger. It uses the public API alone, so it can time another release too.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import duckdb

import lemmasql

CLOSURE = "input edge(x: int, y: int). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."
SUM = "input sale(id: int, shop: int, cents: int). takings(Shop, sum(Cents)) :- sale(_, Shop, Cents)."
HUB = "input e(x: int, y: int). shares(X) :- e(X, Y), e(Z, Y), Z != X."
ROLL_UP = """
input price(item: int, cents: int). input part(whole: int, sub: int, n: int).
cost(P, sum(C)) :- price(P, C).
cost(P, sum(N * C)) :- part(P, Sub, N), cost(Sub, C).
"""
LINKS = 300
WARM_UP = 4  # commits, which make the tables and plans that later ones use


class Stores(ExitStack):
    def __init__(self, args):
        super().__init__()
        self.args, self.opened = args, []
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def new(self, rules, **queries):
        """A store whose inputs have the rows of the queries."""
        path = self.folder / f"{len(self.opened)}.duckdb"
        db = self.enter_context(lemmasql.connect(path, threads=self.args.threads))
        with db.transaction():
            for name, query in queries.items():
                db.insert(name, duckdb.sql(query).to_arrow_table())
            db.set_rules(rules)
        self.opened.append(db)
        return db

    def medians(self, *changes):
        """Each change takes a number that is new to it. Gives milliseconds."""
        clock, taken = time.process_time if self.args.processor else time.perf_counter, [[] for _ in changes]
        for number in range(WARM_UP + self.args.changes):
            for change, seconds in zip(changes, taken, strict=True):
                started = clock()
                change(number)
                seconds.append(clock() - started)
        return [statistics.median(seconds[WARM_UP:]) * 1000 for seconds in taken]

    def check(self):
        for db in self.opened:
            if problems := db.health().problems:
                sys.exit(f"a store differs from a fresh run: {problems[0]}")


def changing(change, relation, row_for):
    def commit(number):
        if not change(relation, [row_for(number)]).changes:
            sys.exit(f"{relation}{row_for(number)} changed nothing")

    return commit


def tiny_closure(stores):
    edges = "SELECT 10 * n + k AS x, 10 * n + k + 1 AS y FROM range(100) AS chains(n), range(3) AS links(k)"
    db = stores.new(CLOSURE, edge=edges)
    bare = stores.enter_context(duckdb.connect(stores.folder / "bare.duckdb", config={"threads": stores.args.threads}))
    bare.execute("CREATE TABLE edge (x BIGINT, y BIGINT)")
    for verb, change in (("insert into", db.insert), ("delete from", db.delete)):
        yield (
            f"One {verb} a tiny closure, against a bare DuckDB commit",
            *stores.medians(
                lambda number: bare.execute(f"INSERT INTO edge VALUES ({number}, 1)"),
                changing(change, "edge", lambda number: (10 * number + 3, 10 * number + 4)),
            ),
        )


def large_sum(stores):
    sizes = 200_000, round(20_000_000 * stores.args.scale)
    sales = "SELECT n AS id, n % 2 AS shop, n % 997 AS cents FROM range({}) AS sales(n)"
    opened = [stores.new(SUM, sale=sales.format(size)) for size in sizes]

    def sale(size, number):
        id = number * 7919 * 7919 % size
        return id, id % 2, id % 997

    changes = (changing(db.delete, "sale", partial(sale, size)) for db, size in zip(opened, sizes, strict=True))
    yield f"One delete under a `sum` of two groups, {sizes[1]:,} rows against {sizes[0]:,}", *stores.medians(*changes)


def hub(stores):
    sizes = 1200, 12_000
    opened = [stores.new(HUB, e=f"SELECT n AS x, 0::BIGINT AS y FROM range({size}) AS spokes(n)") for size in sizes]
    changes = (changing(db.delete, "e", lambda number: (number, 0)) for db in opened)
    yield f"One delete at a hub, {sizes[1]:,} spokes against {sizes[0]:,}", *stores.medians(*changes)


def roll_up(stores):
    """A forest in which each item has ten parts, three levels deep. Item `n` is part of item `n // 10`."""
    sizes, changes = (20_000, 200_000), []
    for leaves in sizes:
        items = "SELECT n // 10 AS whole, n AS sub, 2::BIGINT AS n FROM range({0}, 2 * {0}) AS items(n)"
        parts = " UNION ALL ".join(items.format(leaves // share) for share in (1, 10, 100))
        prices = f"SELECT n AS item, n % 997 AS cents FROM range({leaves}, {2 * leaves}) AS items(n)"
        db = stores.new(ROLL_UP, price=prices, part=parts)
        changes.append(changing(db.insert, "price", lambda number, first=leaves: (first + 101 * number, 1000)))
    yield f"One more price in a roll-up, {sizes[1]:,} parts against {sizes[0]:,}", *stores.medians(*changes)


def chain(stores):
    opened = []
    for links in (LINKS // 10, LINKS):
        rules = "".join(f"r{link + 1}(X) :- r{link}(X), X != -{link + 1}.\n" for link in range(links))
        opened.append(stores.new(f"input r0(x: int).\n{rules}", r0="SELECT n AS x FROM range(1000, 1005) AS rows(n)"))
    for verb, method in (("insert into", "insert"), ("delete from", "delete")):
        changes = (changing(getattr(db, method), "r0", lambda number: (number,)) for db in opened)
        yield f"One {verb} a chain of {LINKS} relations, against {LINKS // 10}", *stores.medians(*changes)


CASES = {case.__name__: case for case in (tiny_closure, large_sum, hub, roll_up, chain)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--changes", type=int, default=15, choices=range(1, 97), metavar="N", help="for each figure")
    parser.add_argument("--scale", type=float, default=1.0, help="of the large sum")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for DuckDB")
    parser.add_argument("--processor", action="store_true", help="give processor time, as on a busy machine")
    args = parser.parse_args()
    print("| Change | ms | Against, ms | Ratio |\n|---|--:|--:|--:|")
    for name in args.only:
        with Stores(args) as stores:
            figures = list(CASES[name](stores))
            stores.check()
        for what, against, taken in figures:
            print(f"| {what} | {taken:.1f} | {against:.1f} | {taken / against:.1f} |", flush=True)


if __name__ == "__main__":
    main()
