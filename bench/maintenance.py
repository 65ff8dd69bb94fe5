"""Changes to a store on a file, through the Python API, against recomputing with Soufflé.

Each change deletes facts drawn at random from all the inputs, and the next puts them back. After the last deletion of
each kind, and at the end, every output is compared with a fresh run on the same facts. A ratio is Soufflé's time over
the median. With --programs, each folder has a program.dl and its facts/, or holds such folders.
"""

import math
import random
import statistics
import tempfile
import time
from pathlib import Path

from batch import outside_programs, workloads
from harness import LEMMASQL, arguments, souffle_commands, timed

import lemmasql
from lemmasql.engine.executor import Executor
from lemmasql.engine.options import Options
from lemmasql.engine.statistics import Input
from lemmasql.job import Job
from lemmasql.sql import text
from lemmasql.syntax.names import written
from lemmasql.syntax.parse import parse

SHARES = (0.001, 0.01, 0.1)
BUILD = "import lemmasql, pathlib, sys; _, db, rules, facts, threads = sys.argv\n"
BUILD += "with lemmasql.connect(db, threads=int(threads)) as db: db.set_rules(pathlib.Path(rules), facts=facts)"


class Fresh:
    """Batch runs on the workload's facts less some, which never see the store."""

    def __init__(self, program, facts, threads):
        self.job = Job(parse(program), facts, options=Options(threads))
        self.inputs, self.connection = self.job.inputs(self.job.logic), self.job.connection
        self.whole = self.digests({})

    def sample(self, name, rows, seed):
        distinct = f"SELECT DISTINCT * FROM (FROM {self.inputs[name].table} AS t ORDER BY hash(t, {seed}) LIMIT {rows})"
        return self.connection.sql(distinct).to_arrow_table()

    def digests(self, removed):
        inputs = dict(self.inputs)
        for name, rows in removed.items():
            self.connection.register("removed", rows)
            table = text.name(f"#rest{list(inputs).index(name)}")
            rest = f"CREATE OR REPLACE TABLE {table} AS FROM {inputs[name].table} EXCEPT FROM removed"
            inputs[name] = Input(table, self.connection.execute(rest).fetchall()[0][0])
        self.connection.execute("SET preserve_insertion_order = false")
        self.connection.execute("DROP SCHEMA IF EXISTS fresh CASCADE; CREATE SCHEMA fresh")
        done = Executor(self.connection, self.job.plan(), inputs, self.job.options, "fresh").run()
        return {out.name: digest(self.connection, done.query(out.name)) for out in self.job.logic.outputs}


def digest(connection, table):
    return connection.sql(f"SELECT count(*), sum(hash(t)) FROM {table} AS t").fetchall()


def compare(db, wanted, what):
    tables = {output.name: output.table for output in db.outputs()}
    with db.cursor() as cursor:
        if {name: digest(cursor, tables[name]) for name in wanted} != wanted:
            raise SystemExit(f"the store differs from a fresh run {what}")


def seconds(db, change, facts):
    started = time.perf_counter()
    with db.transaction():
        for name, rows in facts.items():
            change(written(name), rows)
    return time.perf_counter() - started


def single_facts(db, fresh, args):
    rng = random.Random(args.seed)
    names = rng.choices(list(fresh.inputs), [given.rows for given in fresh.inputs.values()], k=args.changes)
    samples = {name: fresh.sample(name, names.count(name), args.seed) for name in set(names)}
    facts = [(name, tuple(row.values())) for name, rows in sorted(samples.items()) for row in rows.to_pylist()]
    deletes = [seconds(db, db.delete, {name: [row]}) for name, row in facts]
    compare(db, fresh.digests(samples), "after one-fact deletes")
    rng.shuffle(facts)
    inserts = [seconds(db, db.insert, {name: [row]}) for name, row in facts]
    return inserts, deletes


def batch(db, fresh, share, args):
    sizes = {name: round(given.rows * share) for name, given in fresh.inputs.items()}
    facts = {name: fresh.sample(name, size, args.seed) for name, size in sizes.items() if size}
    deleted = seconds(db, db.delete, facts)
    compare(db, fresh.digests(facts), f"after deleting {share:.1%}")
    inserted = seconds(db, db.insert, facts)
    compare(db, fresh.whole, f"after inserting {share:.1%}")
    return inserted, deleted


def measure(case, folder, args):
    name, program, facts, store = case.name, case.program, case.facts, folder / "store.duckdb"
    files = ["-F", facts, "-D", folder]
    peers = souffle_commands(program, args, compiled=args.compiled).values()
    souffle = min((timed([*command, *files]).seconds for command in peers), default=math.nan)
    plain = timed([*LEMMASQL, "run", program, f"-j{args.threads}", *files]).seconds
    build = timed([LEMMASQL[0], "-c", BUILD, store, program, facts, str(args.threads)]).seconds
    fresh = Fresh(program, facts, args.threads)
    with lemmasql.connect(store, threads=args.threads) as db:
        inserts, deletes = single_facts(db, fresh, args)
        compare(db, fresh.whole, "after one-fact inserts")
        batches = [cost for share in args.shares for cost in batch(db, fresh, share, args)]
    columns = [f"{name:<16}{souffle:8.2f}{plain:7.2f}{build:7.2f}"]
    for taken in (inserts, deletes):
        median = statistics.median(taken)
        columns.append(f"{median * 1000:7.1f}{percentile(taken) * 1000:7.0f}{souffle / median:7.0f}")
    print("  ".join([*columns, "".join(f"{cost:7.2f}" for cost in batches)]), flush=True)
    return {
        "Soufflé / one-fact insert": souffle / statistics.median(inserts),
        "Soufflé / one-fact delete": souffle / statistics.median(deletes),
        "build / plain run": build / plain,
        "dearest change / build": max(*inserts, *deletes, *batches) / build,
    }


def percentile(values, share=0.95):
    return sorted(values)[math.ceil(share * len(values)) - 1]


def main():
    parser = arguments(__doc__)
    parser.add_argument("--changes", type=int, default=20, help="one-fact deletes, and as many inserts")
    parser.add_argument("--shares", type=float, nargs="*", default=SHARES, help="of the facts in each batch")
    parser.add_argument("--compiled", action="store_true", help="compile Soufflé too, and take the faster")
    parser.add_argument("--programs", nargs="+", type=Path, metavar="FOLDER", help="in place of the workloads")
    args = parser.parse_args()
    print(f"{'':16}{'whole process, s':>22}  {'insert, ms':>21}  {'delete, ms':>21}  {'batches, s':>14}")
    shares = "".join(f"{f'{sign}{share * 100:g}%':>7}" for share in args.shares for sign in "+-")
    print(f"{'':16}{'Soufflé':>8}{'run':>7}{'build':>7}" + f"  {'median':>7}{'95%':>7}{'ratio':>7}" * 2 + f"  {shares}")
    ratios = []
    for case in outside_programs(args.programs) if args.programs else workloads(args):
        with tempfile.TemporaryDirectory() as folder:
            ratios.append(measure(case, Path(folder), args))
    for label in ratios[0] if ratios else ():
        values = [figures[label] for figures in ratios]
        mean = math.exp(statistics.fmean(map(math.log, values)))
        print(f"{label}: geometric mean {mean:.2f}, from {min(values):.2f} to {max(values):.2f}")


if __name__ == "__main__":
    main()
