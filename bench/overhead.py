"""What compiling costs: the package example against hand-written SQL, and a tiny program against starting DuckDB."""

import sys
import tempfile
from pathlib import Path

from harness import LEMMASQL, arguments, digests, facts_of, median, timed

PACKAGES = Path(__file__).parent.parent / "rules/examples/packages/packages.dl"
TINY = "edge(1, 2). edge(2, 3). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."
# The best that we can write by hand without packing bits: text is interned, and the closure is one recursive CTE.
BY_HAND = """
SET preserve_insertion_order = false;
CREATE TABLE package AS SELECT DISTINCT * FROM read_csv('{facts}/package.facts', {options},
    columns = {{name: 'VARCHAR', section: 'VARCHAR', kilobytes: 'BIGINT'}});
CREATE TABLE depends AS FROM read_csv('{facts}/depends.facts', {options},
    columns = {{name: 'VARCHAR', "on": 'VARCHAR'}});
CREATE TABLE names AS SELECT name, (row_number() OVER ())::INTEGER AS id
    FROM (SELECT name FROM package UNION SELECT name FROM depends UNION SELECT "on" FROM depends);
CREATE TABLE edge AS SELECT a.id AS a, b.id AS b FROM depends JOIN names a USING (name) JOIN names b ON b.name = "on";
CREATE TABLE needs AS
    WITH RECURSIVE needs(a, b) AS (FROM edge UNION SELECT needs.a, edge.b FROM needs JOIN edge ON edge.a = needs.b)
    FROM needs;
COPY (SELECT x.name, y.name AS "on" FROM needs JOIN names x ON x.id = a JOIN names y ON y.id = b) TO '{out}/needs.csv';
COPY (
    SELECT name, coalesce(total, 0) AS kilobytes FROM names SEMI JOIN package USING (name) LEFT JOIN (
        SELECT a, sum(kilobytes) AS total FROM needs JOIN (FROM package JOIN names USING (name)) ON id = b GROUP BY a
    ) ON a = id
) TO '{out}/footprint.csv';
COPY (SELECT DISTINCT name FROM package ANTI JOIN depends ON "on" = package.name WHERE section = 'libs')
    TO '{out}/unused_library.csv';
"""


def report(title: str, ours: list[str | Path], theirs: list[str | Path], runs: int) -> None:
    pairs = [(timed(ours), timed(theirs)) for _ in range(runs)]
    first, second = (median(list(side)).seconds for side in zip(*pairs, strict=True))
    print(f"{title}: {first:.3f} s against {second:.3f} s, {first / second:.2f}x")


def main() -> None:
    args = arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tiny, ours, theirs = (Path(scratch, name) for name in ("tiny.dl", "ours", "theirs"))
        tiny.write_text(TINY)
        theirs.mkdir()
        report("A tiny program", [*LEMMASQL, "run", tiny], [sys.executable, "-c", "import duckdb"], 5 * args.runs)
        if facts := facts_of("debian", args):
            script = BY_HAND.format(facts=facts, out=theirs, options="delim = '\t', header = false, quote = ''")
            by_hand = [sys.executable, "-c", f"import duckdb; duckdb.execute({script!r})"]
            report("Debian's packages", [*LEMMASQL, "run", PACKAGES, "-F", facts, "-D", ours], by_hand, args.runs)
            if digests(ours) != digests(theirs):
                sys.exit(f"the outputs differ: {digests(ours)} and {digests(theirs)}")


if __name__ == "__main__":
    main()
