"""Whether a store's time and space grow with the job: with new files, intervals, cuts, relations and long texts.

Each result is checked against a fresh run with no store. Times are given by the clock, and in processor seconds.
"""

import argparse
import os
import random
import resource
import statistics
import string
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import duckdb
from harness import LEMMASQL, digests, timed

import lemmasql

START, HOUR = datetime(2000, 1, 1), timedelta(hours=1)
FILES, ROWS_PER_FILE = 100, 100_000
SALES = """
input sale(id: int, customer: text, amount: int) from "parts/*.parquet".
total(C, sum(A)) :- sale(_, C, A).
large(I, C) :- sale(I, C, A), A >= 999.
output total, large.
"""
TEMPORAL = {
    "join": "result(K, X * Y) :- one(K, X), other(K, Y).",
    "negation": "result(K) :- one(K, _), not other(K, _).",
}


class Cost(NamedTuple):
    seconds: float
    processor: float


def cost_of(work, repeats=1):
    """The median cost of a call, with that of the processes that it waits for."""

    def clocks():
        return time.perf_counter(), time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    costs = []
    for _ in range(repeats):
        before = clocks()
        work()
        costs.append([now - then for now, then in zip(clocks(), before, strict=True)])
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def show(case, cost=None, base=None, note=""):
    """`base` is the cost that this one is a multiple of."""
    cells = [f"{value:.3f}" for value in cost] if cost else ["", ""]
    cells += [f"{own / other:.2f}x" for own, other in zip(cost, base, strict=True)] if base else ["", ""]
    print(f"{case:58}{''.join(f'{cell:>11}' for cell in cells)}  {note}".rstrip(), flush=True)


def check(stored, fresh, case):
    if not fresh or stored != fresh:
        sys.exit(f"{case}: the store differs from a fresh run")


def fresh_rows(rules, name):
    return lemmasql.RuleFile(f"{rules} output {name}.").run()[name].result().rows()


def megabytes(path):
    return f"{os.path.getsize(path) / 1e6:.1f} MB"


def files(folder):
    def write_part(number):
        ids = f"range({number * ROWS_PER_FILE}, {(number + 1) * ROWS_PER_FILE}) AS ids(id)"
        rows = f"SELECT id, 'c' || hash(id) % 5000 AS customer, (hash(-id) % 1000)::BIGINT AS amount FROM {ids}"
        duckdb.execute(f"COPY ({rows}) TO '{folder}/parts/{number:03}.parquet'")

    def run():
        timed([*LEMMASQL, "run", folder / "sales.dl", "--db", folder / "store.duckdb", "-D", folder / "out"])

    def check_outputs(case):
        timed([*LEMMASQL, "run", folder / "sales.dl", "-D", folder / "fresh"])
        check(digests(folder / "out"), digests(folder / "fresh"), case)

    (folder / "parts").mkdir()
    (folder / "sales.dl").write_text(SALES)
    for number in range(FILES):
        write_part(number)
    show(f"run --db, {FILES} Parquet files of {ROWS_PER_FILE:,} rows", first := cost_of(run))
    show("  nothing changed", cost_of(run, 3), first)
    write_part(FILES)
    show("  one more file", cost_of(run), first)
    check_outputs("one more file")
    (folder / "parts/000.parquet").unlink()
    show("  one file fewer", cost_of(run), first)
    check_outputs("one file fewer")


def timelines(folder, count):
    """Two inputs with one key, whose intervals overlap by turns."""
    lines = []
    for name, offset in (("one", 0), ("other", 1)):
        rows = (
            f"k,{n % 3},{START + (4 * n + offset) * HOUR},{START + (4 * n + offset + 2) * HOUR}\n" for n in range(count)
        )
        (path := folder / f"{name}{count}.csv").write_text("key,size,valid_from,valid_to\n" + "".join(rows))
        lines.append(f'input {name}(key: text, size: int) from "{path.as_posix()}" temporal.')
    return "\n".join(lines)


def interval_costs(rules):
    fresh = []
    costs = {"run": cost_of(lambda: fresh.append(fresh_rows(rules, "result")), 3)}
    with lemmasql.connect() as db:
        costs["into a store"] = cost_of(lambda: db.set_rules(rules))
        check(db.relation("result").rows(), fresh[0], "intervals")
        days = [
            f"one(k, 1) [{1990 + n}-01-01, {1990 + n}-02-01). other(k, 2) [{1990 + n}-01-15, {1990 + n}-03-01)."
            for n in range(3)
        ]
        added = iter(days)
        costs["one more interval"] = cost_of(lambda: db.add(next(added)), len(days))
        check(db.relation("result").rows(), fresh_rows(rules + " ".join(days), "result"), "one more interval")
    return costs


def intervals(folder):
    interval_costs(timelines(folder, 10) + TEMPORAL["negation"])  # the first call imports what it needs
    for name, rules in TEMPORAL.items():
        few, many = (interval_costs(timelines(folder, count) + rules) for count in (1500, 15_000))
        for step, cost in many.items():
            show(f"15,000 intervals of a key against 1,500, {name}" if step == "run" else f"  {step}", cost, few[step])


def cut_cost(count, history):
    """The key holds in every other hour. Its last few hours are added and ended one by one, and the ends are timed."""
    hours = [(START + 2 * n * HOUR, START + (2 * n + 1) * HOUR) for n in range(count + 3)]
    with lemmasql.connect() as db:
        db.set_rules("input open(key: text) temporal. staffed(K) :- open(K).")
        history(db, hours[:count])
        costs = []
        for start, end in hours[count:]:
            db.insert("open", [("k",)], valid=(start, None))
            costs.append(cost_of(partial(db.delete, "open", [("k",)], valid=(end, None))))
        rules = f"staffed(k) [T, T + hours(1)) :- N in 0..{count + 2}, T = {START.date()}T00:00 + hours(2 * N)."
        check(db.relation("staffed").rows(), fresh_rows(rules, "staffed"), "cuts")
    return sorted(costs)[1]


def one_long_fact(db, hours):
    db.insert("open", [("k", hours[0][0], hours[-1][1] + HOUR)])
    db.delete("open", [("k", end, end + HOUR) for _, end in hours])


def many_short_facts(db, hours):
    db.insert("open", [("k", start, end + HOUR / 2) for start, end in hours])
    db.delete("open", [("k", end, end + HOUR) for _, end in hours])


def cuts(_):
    for history, name in ((one_long_fact, "one fact"), (many_short_facts, "as many facts")):
        few, many = cut_cost(1000, history), cut_cost(10_000, history)
        show(f"an end after 10,000 cuts against 1,000, of {name}", many, few)


def chain_cost(folder, length):
    rules = "input r0(x: int)." + "".join(f"r{n}(X) :- r{n - 1}(X), X != -{n}." for n in range(1, length))
    path = folder / f"chain{length}.duckdb"

    def build():
        with lemmasql.connect(path) as db:
            db.set_rules(rules)
            db.add("r0(1). r0(2). r0(-7).")

    built = cost_of(build)
    with lemmasql.connect(path) as db:
        numbers = iter(range(10, 13))
        commit = cost_of(lambda: db.insert("r0", [(next(numbers),)]), 3)
        fresh = fresh_rows(f"{rules} r0(1). r0(2). r0(-7). r0(10). r0(11). r0(12).", last := f"r{length - 1}")
        check(db.relation(last).rows(), fresh, "chain")
    return built, commit, megabytes(path)


def relations(folder):
    (built, commit, size), (longer, later, larger) = (chain_cost(folder, length) for length in (300, 1000))
    show("a chain of 300 tiny relations", built, note=size)
    show("  a commit through all of it", commit)
    show("a chain of 1,000", longer, built, larger)
    show("  a commit through all of it", later, commit)


def store_texts(path):
    """Runs in a process of its own, for the sake of its peak memory."""
    chance, rules = random.Random(1), "input note(id: int, body: text). size(I, length(B)) :- note(I, B)."
    notes = [(n, "".join(chance.choices(string.ascii_letters + " ", k=1_000_000))) for n in range(50)]

    def store():
        with lemmasql.connect(path) as db:
            db.set_rules(rules)
            db.insert("note", notes)

    cost = cost_of(store)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    with lemmasql.connect(path) as db:
        check(db.relation("note").rows(), notes, "texts")
        check(db.relation("size").rows(), [(n, len(body)) for n, body in notes], "texts")
    return cost, peak


def texts(folder):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        cost, peak = pool.submit(store_texts, path := folder / "texts.duckdb").result()
    show("fifty random texts of 1 MB, in one commit", cost, note=f"{megabytes(path)}, and {peak:.0f} MB of memory")


CASES = {case.__name__: case for case in (texts, files, intervals, cuts, relations)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    print(f"{'':58}{'seconds':>11}{'processor':>11}{'ratio':>11}{'processor':>11}")
    for name in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as folder:
            CASES[name](Path(folder))


if __name__ == "__main__":
    main()
