"""How a job treats the session, lays out its rounds, and goes on after it was stopped."""

import glob
import re
import runpy
import socket
from contextlib import nullcontext
from pathlib import Path
from random import Random

import duckdb
import pytest
from click.testing import CliRunner
from helpers import command, run
from on_spark import rows_of, run_on_spark

import lemmasql.spark
from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.strata import stratify
from lemmasql.cli import lemmasql as cli
from lemmasql.errors import EvaluationError
from lemmasql.spark import checkpoints, rounds, session, shortcuts
from lemmasql.syntax.parse import parse

CLOSURE = "path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."
CHAIN = f"input edge(x: int, y: int). {CLOSURE} far(X, count()) :- path(X, _). output far."
ROOT = Path(__file__).parents[2]
WORKLOADS = ROOT / "bench" / "workloads"


def chain(spark, length):
    return {"edge": spark.range(length).selectExpr("id AS x", "id + 1 AS y")}


def graph(nodes, edges):
    rng = Random(1)
    return "".join(f"edge({rng.randrange(nodes)}, {rng.randrange(nodes)}). " for _ in range(edges))


def test_the_session_is_left_as_it_was_and_its_settings_change_no_answer(spark, tmp_path):
    own = {
        "spark.sql.ansi.enabled": "false",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.caseSensitive": "true",
        "spark.sql.parser.escapedStringLiterals": "true",
        "spark.sql.parser.quotedRegexColumnNames": "true",
        "spark.sql.decimalOperations.allowPrecisionLoss": "true",
    }
    for name, value in own.items():
        spark.conf.set(name, value)
    try:
        frame = spark.sql("SELECT 0.1234567891BD AS x, hour(timestamp_seconds(0)) AS h").cache()
        before = spark.conf.getAll, spark.catalog.listTables()
        rules = "input a(x: decimal(38, 10), h: int). b(X * X, H, hour(2020-01-01)) :- a(X, H)."
        ((square, *hours),) = rows_of(lemmasql.spark.run(spark, rules, {"a": frame})["b"])
        (tmp_path / "times.csv").write_text("2020-01-01 09:00:00")
        times = {"t": spark.read.schema("at TIMESTAMP").csv(str(tmp_path / "times.csv"))}
        assert run_on_spark(spark, "input t(at: timestamp). h(hour(At)) :- t(At).", times) == {"h": {(0,)}}
        with pytest.raises(EvaluationError):
            lemmasql.spark.run(spark, "n(0). m(1 div X) :- n(X).")
        assert (str(square), hours) == ("0.01524157877488187881", [9, 0])
        assert (spark.conf.getAll, spark.catalog.listTables()) == before
        assert frame.storageLevel.useMemory
    finally:
        for name in own:
            spark.conf.unset(name)
        spark.catalog.clearCache()


@pytest.fixture
def plans(monkeypatch):
    """Makes a few rows count as many, and gathers the physical plan of each merge."""
    found, store = [], session.Session.store

    def recording(self, query, *args, **options):
        if '"#known"' in query:
            found.append(self.spark.sql(f"EXPLAIN {query}").collect()[0][0])
        return store(self, query, *args, **options)

    monkeypatch.setattr(session.Session, "store", recording)
    monkeypatch.setattr(session.Session, "partitions_for", lambda _, rows: 1 if rows < 30 else 2)
    return found


def shuffles(plan):
    return plan.count("Exchange hashpartitioning") + plan.count("Exchange SinglePartition")


def test_small_rounds_are_one_task(spark, plans):
    rules = f"{graph(4, 5)} {CLOSURE}"
    assert run_on_spark(spark, rules) == run(rules)
    assert plans[1:] and not any("Exchange" in plan for plan in plans[1:])


@pytest.mark.parametrize("is_packed", [False, True])
def test_rounds_that_carry_a_column_have_no_shuffle(spark, plans, monkeypatch, is_packed):
    monkeypatch.setattr(rounds, "VALUES_PER_PARTITION", 1)
    rules = f"{graph(400, 100) if is_packed else graph(30, 30)} {CLOSURE}"
    rules += "".join(f" edge({n}, {n + 1000})." for n in range(200 if is_packed else 0))
    assert run_on_spark(spark, rules, forced={"pack": is_packed}) == run(rules)
    assert plans[2:] and not any(map(shuffles, plans[1:]))
    assert ("bit_or" in plans[-1]) == is_packed


@pytest.mark.parametrize("skew", [4, 0])
def test_large_rounds_shuffle_only_the_candidates(spark, plans, monkeypatch, skew):
    monkeypatch.setattr(rounds, "BROADCAST_CELLS", 0)
    monkeypatch.setattr(rounds, "SKEW", skew)
    rules = f"{graph(12, 50)} far(0, 0). far(Y, min(D + 1)) :- far(X, D), edge(X, Y)."
    assert run_on_spark(spark, rules) == run(rules)
    assert "AdaptiveSparkPlan" in plans[-1] if skew == 0 else shuffles(plans[-1]) == 1


def test_a_recursion_that_joins_itself_keeps_a_sane_estimate_of_its_size(spark):
    rules = "n(1, 1). n(A + 1, A + 1) :- n(A, B), n(B, C), n(C, D), n(D, A), A < 14, A > 0."
    assert run_on_spark(spark, rules, forced={"split": False}) == {"n": {(n, n) for n in range(1, 15)}}


@pytest.mark.parametrize(
    "rules",
    [
        "reach(0). reach(Y) :- reach(X), edge(X, Y).",
        "back(X, max(X)) :- edge(X, _), X > 290. back(X, max(Best)) :- edge(X, Y), back(Y, Best).",
    ],
)
def test_a_deep_recursion_takes_shortcuts(spark, monkeypatch, rules):
    monkeypatch.setattr(shortcuts, "FIRST_ROUND", 1)
    rules, said = f"edge(X, X + 1) :- X in 0 .. 300. {rules}", []
    assert run_on_spark(spark, rules, on_progress=said.append) == run(rules)
    assert 5 < sum("round" in message for message in said) < 20


@pytest.mark.parametrize(
    ("rules", "is_step"),
    [
        ("p(X, Z) :- p(X, Y), e(Y, Z). p(X, Z) :- e(X, Y), p(Y, Z).", True),
        ("p(X, Z) :- p(X, Y), e(Y, Z), Z != 2.", False),
        ("p(Y, Z) :- p(X, Y), e(Y, Z).", False),
        ("p(X, Z) :- p(X, X), e(X, Z).", False),
        ("p(Z, X) :- p(X, Y), e(Y, Z).", False),
        ("p(X, Z) :- p(X, Y), e(Y, Z). p(X, X) :- p(X, Y), not e(X, Y).", False),
        ("p(X, Z) :- q(X, Y), e(Y, Z). q(X, Y) :- p(X, Y), X > 1.", False),
    ],
)
def test_shortcuts_are_only_for_a_relation_that_moves_one_column(rules, is_step):
    strata = stratify(analyse(parse(f"e(1, 2). p(X, Y) :- e(X, Y). {rules}")))
    (recursion,) = (stratum for stratum in strata if stratum.is_recursive)
    assert shortcuts.step_relations(recursion) == (["e"] if is_step else [])


def test_the_job_in_the_manual(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in re.findall(r'(?s)```\w+ title="(.+?)"\n(.*?)```', (ROOT / "docs" / "spark.md").read_text()):
        Path(name).write_text(text)
    spark.sql("VALUES ('ann', 'bolt', 60), ('bolt', 'cobalt', 50) AS t(owner, company, percent)").write.parquet(
        str(tmp_path / "owns")
    )
    monkeypatch.setattr("pyspark.sql.SparkSession.Builder.getOrCreate", lambda _: spark)
    monkeypatch.setattr("sys.argv", ["job.py", str(tmp_path)])
    runpy.run_path("job.py")
    rows = duckdb.sql("FROM 'out/controls.parquet/*.parquet' ORDER BY ALL").fetchall()
    assert rows == [("ann", "bolt"), ("ann", "cobalt"), ("bolt", "cobalt")]


def test_a_stopped_job_goes_on_from_its_checkpoints_unless_they_are_outdated(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SNAPSHOTS", 0)
    monkeypatch.setattr(checkpoints, "WORK_PER_SNAPSHOT", 0)
    folder = tmp_path / "kept [1]"

    def attempt(length, stop_at="the end"):
        said = []

        def listen(message):
            said.append(message)
            if stop_at in message:
                raise KeyboardInterrupt

        try:
            rows = run_on_spark(spark, CHAIN, chain(spark, length), checkpoints=folder, on_progress=listen)
            assert rows == {"far": {(n, length - n) for n in range(length)}}
        except KeyboardInterrupt:
            assert stop_at in said[-1]
        return "\n".join(said)

    attempt(3, stop_at="round 2")
    assert "round 2" not in (said := attempt(3, stop_at="computing `far`")) and "round 3" in said
    assert "restoring `path`" in (said := attempt(3)) and "round" not in said
    assert "restoring" not in attempt(1)
    for part in list(folder.glob("*/0/*.parquet")):  # Rows that a cleaner of old files took are computed again.
        duckdb.sql(f"FROM '{glob.escape(str(part))}' LIMIT 0").write_parquet(str(part.with_name("empty.parquet")))
        part.unlink()
    assert "restoring" not in attempt(1)


def test_the_command_writes_parquet_through_spark_connect(address, tmp_path):
    (tmp_path / "edge.facts").write_text("1\t2\n2\t3\n")
    done = command("run", WORKLOADS / "closure.dl", "-F", tmp_path, "--spark", address, "-D", tmp_path / "out")
    assert (done.returncode, done.stderr) == (0, "")
    assert duckdb.sql(f"FROM '{tmp_path}/out/path.parquet/*.parquet' ORDER BY ALL").fetchall() == [
        (1, 2),
        (1, 3),
        (2, 3),
    ]


def test_the_command_shows_rows_or_a_fault_in_our_words(address, tmp_path):
    (tmp_path / "rules.dl").write_text("param d: int = 1. n(2). m(X div $d) :- n(X).")
    done = command("run", "rules.dl", "--spark", address, cwd=tmp_path)
    assert (done.stdout, done.stderr) == (command("run", "rules.dl", cwd=tmp_path).stdout, "")
    done = command("run", "rules.dl", "--spark", address, "--set", "d=0", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, command("run", "rules.dl", "--set", "d=0", cwd=tmp_path).stderr)


def test_the_command_makes_no_tables_in_a_catalog_that_ends_with_it(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(lemmasql.spark, "connected", lambda *_: nullcontext(spark))
    monkeypatch.setattr("logging.disable", lambda _: None)
    (rules := tmp_path / "rules.dl").write_text("n(1). m(X) :- n(X).")
    result = CliRunner().invoke(cli, ["run", str(rules), "--spark", "local", "--schema", "derived"])
    assert "no lasting catalog" in result.output + str(result.exception)


def test_the_command_says_when_there_is_no_spark_at_the_address(installed, tmp_path):
    (tmp_path / "rules.dl").write_text("n(1). m(X) :- n(X).")
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        silent = f"sc://127.0.0.1:{unserved.getsockname()[1]}"
        for address, words in ((silent, "does not answer"), ("two-cores", "no address of Spark's")):
            done = command("run", "rules.dl", "--spark", address, cwd=tmp_path)
            assert (done.returncode, len(done.stderr.strip().splitlines())) == (1, 2), done.stderr
            assert words in done.stderr
