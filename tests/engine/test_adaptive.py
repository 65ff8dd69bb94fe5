"""What the planner does with the sizes that it measures, under default settings."""

import time
from random import Random
from string import ascii_lowercase

import duckdb
import pytest
from helpers import refusal, rows_of, run
from test_passes import ALL_OFF

from lemmasql.engine import cte, executor, pace, schedule
from lemmasql.engine.database import interruptibly
from lemmasql.engine.options import Options
from lemmasql.engine.profile import Profiler
from lemmasql.engine.statistics import Input, Measured
from lemmasql.errors import Error
from lemmasql.job import Job
from lemmasql.plan import strategies
from lemmasql.plan.nodes import Fixpoint, Strategy
from lemmasql.plan.show import show_joins
from lemmasql.sql.ordered_recursion import OrderedCte
from lemmasql.syntax.parse import parse

WEB = """
    e(X, Y, K) :- X in 0..299, K in 1..2, Y = (X * X + K) mod 300.
    p(X, Y, K) :- e(X, Y, K).
    p(X, Z, K) :- p(X, Y, K), p(Y, W, K), e(W, Z, _), X != Z.
    output p.
"""
CHAIN = "e(X, X + 1) :- X in 0..29. p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), p(X, W), W = Y, e(Y, Z). output p."
CHAIN_PATHS = {(x, y) for y in range(31) for x in range(y)}


def evaluated(rules, threads=2, **forced):
    job = Job(parse(rules), options=Options(threads=threads, forced=forced))
    done = job.evaluate()
    return done, {output.name: rows_of(job, done.query(output.name), output.name) for output in job.logic.outputs}


def fixpoints(finished):
    return [done.step for done in finished.workspace.done if isinstance(done.step, Fixpoint)]


def test_texts_with_the_same_hash_stay_apart():
    """The second recursion meets texts that clash with those of the first, and with each other."""
    texts = [f"aaaaaaa{first}bbbbbbb{second}" for first in ascii_lowercase for second in ascii_lowercase]
    assert duckdb.execute("SELECT count(DISTINCT hash(unnest)) FROM unnest(?)", [texts]).fetchall()[0][0] < len(texts)
    rng = Random(1)
    edges = [f'e("{rng.choice(texts[:300])}", "{rng.choice(texts[:300])}").' for _ in range(200)]
    edges += [f'f("{rng.choice(texts)}", "{rng.choice(texts)}").' for _ in range(500)]
    rules = f"""{" ".join(edges)} p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z), Z != "{texts[7]}".
        q(X, Y) :- p(X, Y). q(X, Z) :- q(X, Y), f(Y, Z), not f(Z, "{texts[400]}"). output p, q."""
    assert run(rules, {"intern": True}) == run(rules, ALL_OFF)


@pytest.mark.parametrize("rows", [5_000, 400_000])
def test_fan_out_grows_with_skew(rows):
    """Half of the rows have one key and the others one each, so a random row meets a quarter of them all."""
    job = Job(parse("input e(x: int, y: int)."))
    job.connection.execute(f"CREATE TABLE t AS SELECT if(n % 2 = 0, -1, n), n FROM range({rows}) AS numbers(n)")
    measured = Measured(job.connection, job.logic, {"e": Input("t", rows)})
    assert measured.fan_out("e", [0]) == pytest.approx(rows / 4, rel=0.1)
    assert measured.fan_out("e", [1]) == measured.fan_out("e", [0, 1]) == 1


@pytest.mark.parametrize("body", ["wide(X, Z), narrow(X, Z)", "narrow(X, Z), wide(X, Z)"])
def test_a_join_goes_on_by_the_atom_with_fewer_matches(body):
    rules = f"""wide(X, Z) :- X in 1..9, Z in 1..200. narrow(X, X + 1) :- X in 1..3000.
        p(1). p(Z) :- p(X), {body}. output p."""
    done, rows = evaluated(rules, prejoin=False, narrow=False)
    assert rows["p"] == {(n,) for n in range(1, 11)}
    assert "each round: p(Z) :- delta p(X), narrow(X, Z), wide(X, Z)." in show_joins(fixpoints(done)[0])


def test_a_relation_that_comes_out_empty_breaks_a_recursion_up():
    rules = "e(1, 2). e(2, 3). none(X) :- e(X, X). a(X) :- e(X, _). a(X) :- b(X), none(X). b(Y) :- a(X), e(X, Y)."
    done, rows = evaluated(rules + " output b.")
    assert rows == {"b": {(2,), (3,)}}
    assert not fixpoints(done)


def test_an_indexed_cte_probes_its_own_rows_through_indexes():
    """Otherwise DuckDB would hash all the rows so far in each round, and still give the right answer."""
    done, _ = evaluated(WEB + "r(X) :- p(X, X, 1). p(X, X, 3) :- r(X), p(_, X, 2).", parts=False, replan=False)
    (step,) = fixpoints(done)
    assert step.strategy is Strategy.INDEXED
    cte = OrderedCte(step, done.catalog)
    done.connection.execute("SET SESSION enable_optimizer = false")
    plan = done.connection.execute(
        f"EXPLAIN (FORMAT json) WITH RECURSIVE {cte.definition()} FROM {cte.name}"
    ).fetchall()
    probes = sum(len(join.reads) - 1 for merge in step.merges for join in merge.variants)
    assert probes >= 4
    assert plan[0][1].count("KEY_JOIN") == probes


@pytest.mark.parametrize("patience", [pace.RUNAWAY * 1e12, 0], ids=["stopped", "interrupted"])
def test_a_recursion_that_takes_too_long_is_planned_again(patience, monkeypatch):
    """No time is allowed at all, and the waiting thread looks before the CTE starts."""
    for name in ("SECONDS_TO_PLAN", "SECONDS_PER_ROUND", "SECONDS_PER_ROW"):
        monkeypatch.setattr(pace, name, 0)
    monkeypatch.setattr(pace, "SECONDS_TO_START", 1e-9)
    monkeypatch.setattr(pace, "RUNAWAY", patience)
    gate = pace.Stopwatch.gate

    def late_gate(watch, delta):
        time.sleep(0.2 if watch.pace.patience == 1 else 0)
        return gate(watch, delta)

    monkeypatch.setattr(pace.Stopwatch, "gate", late_gate)
    done, rows = evaluated(WEB, parts=False)
    assert len(fixpoints(done)) > 1
    assert rows == run(WEB, ALL_OFF)


def test_of_two_failures_side_by_side_the_earlier_is_reported():
    """The first check is the slower."""
    rules = """n(X) :- X in 1..1500. never first: n(X), n(Y), X * Y = 1499 * 1500. never second: n(1)."""
    alone = str(refusal(rules))
    assert "first" in alone and "second" not in alone.partition("\n")[0]
    with pytest.raises(Error) as side_by_side:
        Job(parse(rules), options=Options(threads=3, forced={"threads": True})).evaluate()
    assert str(side_by_side.value) == alone


def test_a_stop_is_noticed_even_if_another_part_overwrites_the_count_of_rows(monkeypatch):
    judge = pace.Stopwatch.seconds_per_round_if_stopped

    def after_a_lost_update(watch):
        watch.cursor.execute(f"SELECT setval({watch.rows}, 0)").fetchall()
        return judge(watch)

    monkeypatch.setattr(pace.Stopwatch, "seconds_per_round_if_stopped", after_a_lost_update)
    done, rows = evaluated(CHAIN, replan=True, parts=True)
    assert len(fixpoints(done)) > 1
    assert rows == {"p": CHAIN_PATHS}


def test_an_interrupted_cte_leaves_nothing_in_the_way_of_the_next_plan(monkeypatch):
    """That plan packs the relation, whose name then goes to a view."""

    def run_away(*_, **__):
        monkeypatch.setattr(cte, "interruptibly", interruptibly)
        raise pace.RanAway

    monkeypatch.setattr(cte, "interruptibly", run_away)
    monkeypatch.setattr(executor, "STREAM_FROM", 0)
    steps = " ".join(f"p(X, Z) :- p(X, Y), p(X, {n}), e(Y, Z)." for n in range(7))
    rules = f"e(X, Y) :- X in 0..599, Y = X div 2. p(X, Y) :- e(X, Y). {steps} output p."
    job = Job(parse(rules), options=Options(threads=1, forced={"narrow": False, "resume": False}))
    done = job.evaluate(streamed=True)
    assert "p" in done.views
    assert rows_of(job, done.query("p"), "p") == run(rules, ALL_OFF)["p"]
    assert not job.connection.execute("FROM duckdb_sequences()").fetchall()


@pytest.mark.parametrize(("kind", "is_joined"), [("0", False), ("X", True)], ids=["hub", "spread"])
def test_finished_relations_are_not_joined_beforehand_through_a_hub(kind, is_joined):
    """The average kind has two or three members. If every thing is of the one with 200, the join has 6 million rows."""
    rules = f"""kind(X, {kind}) :- X in 1..30000. member(K, -K) :- K in 1..30000. member(0, -Y) :- Y in 1..200.
        p(1). p(Y) :- p(X), kind(X, K), member(K, Y). output p."""
    done, rows = evaluated(rules, narrow=False)
    assert rows["p"] == {(1,), *((-n,) for n in range(1, 2 if is_joined else 201))}
    assert ("prejoin" in {note.choice for note in done.planner.context.notes}) == is_joined


def test_a_cancellation_is_worded_while_strata_run_side_by_side(monkeypatch):
    """It reaches the first connection, on which no stratum runs."""

    def cancelled(*_, **__):
        raise duckdb.InterruptException("INTERRUPT Error: Interrupted!")

    monkeypatch.setattr(schedule, "interruptibly", cancelled)
    with pytest.raises(Error, match="the work was cancelled"):
        Job(parse("a(1). b(X) :- a(X)."), options=Options(threads=2, forced={"threads": True})).evaluate()


@pytest.mark.parametrize(
    ("rule", "packed"),
    [
        ("q(X, Y) :- p(X, Y), a(X, _), a(X, Y).", {"p", "q"}),
        ("q(X, Y, A, B, C) :- p(X, Y), a(X, A), a(X, B), a(X, C).", {"p"}),
        ("q(X, A) :- p(X, Y), w(X, Y, A), w(X, Y, B), A <= B.", {"p"}),
        ("p(X, Z) :- p(X, Y), a(X, A), a(X, B), e(Y, Z), A + B > Y. q(count()) :- p(_, _).", set()),
    ],
)
def test_a_column_is_not_packed_where_each_value_of_a_word_would_meet_the_others(rule, packed):
    rules = f"""e(X, X + 1) :- X in 1..900, X mod 3 != 0. a(X, X + 1) :- X in 1..900. w(X, X + 1, X) :- X in 1..900.
        p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z). {rule} output q."""
    done, rows = evaluated(rules, turn=False, prejoin=False)
    assert {note.relation for note in done.planner.context.notes if note.choice == "pack"} == packed
    assert rows == run(rules, ALL_OFF)


def test_a_recursion_can_decode_texts_that_only_its_rules_spell_out():
    """No table adds to the dictionary, which must not pass for empty."""
    rules = """e(X, X + 1) :- X in 1..6000.
        p("a", 5990) :- e(1, _). p("b", Y) :- p(Tag, X), e(X, Y), upper(Tag) != "C". output p."""
    assert run(rules) == {"p": {("a", 5990), *(("b", n) for n in range(5991, 6002))}}


def test_an_indexed_cte_hashes_its_rows_for_a_join_on_lists():
    """No index holds a list, so the other way is to try every pair of rows."""
    rules = """e([X], [X + 1], X) :- X in 1..5. p(A, B, N) :- e(A, B, N).
        p(A, C, N) :- p(A, B, N), p(B, C, M), M > N. output p."""
    done, rows = evaluated(rules)
    assert rows == {"p": {((x,), (y,), x) for y in range(2, 7) for x in range(1, y)}}
    (step,) = fixpoints(done)
    assert step.strategy is Strategy.INDEXED
    assert "CROSS JOIN" not in OrderedCte(step, done.catalog).definition()


def test_a_run_that_was_planned_again_can_be_repeated_in_the_same_schema():
    job = Job(parse(CHAIN), options=Options(threads=1, forced={"replan": True}))
    for _ in range(2):
        done = job.evaluate()
        assert len(fixpoints(done)) > 1
        assert rows_of(job, done.query("p"), "p") == CHAIN_PATHS


def test_the_rows_so_far_are_dropped_once_the_next_plan_is_done(monkeypatch):
    monkeypatch.setattr(executor, "STREAM_FROM", 0)
    done, rows = evaluated(CHAIN, replan=True, loop=False)
    assert len(fixpoints(done)) > 1
    assert rows == {"p": CHAIN_PATHS}
    assert not done.connection.execute("FROM duckdb_tables() WHERE contains(table_name, 'so_far')").fetchall()


def test_an_input_stays_until_the_inputs_have_been_interned(monkeypatch, tmp_path):
    """The choice reads `b` as it is, before the recursion asks for the codes of both inputs."""
    monkeypatch.setattr(executor, "STREAM_FROM", 0)
    (rules := tmp_path / "rules.dl").write_text("""
        .decl a, b, p(x: symbol, y: symbol) .decl one(x: symbol, y: symbol) choice-domain x .input a, b .output p
        one(x, y) :- b(x, y). one(y, z) :- one(_, y), b(y, z).
        p(x, y) :- one(x, y). p(x, z) :- p(x, y), a(y, z).""")
    (tmp_path / "a.facts").write_text("v\tw\n")
    (tmp_path / "b.facts").write_text("u\tv\n")
    job = Job(parse(rules), tmp_path, options=Options(threads=1, forced={"intern": True, "intern-inputs": True}))
    done = job.evaluate()
    assert rows_of(job, done.query("p"), "p") == {("u", "v"), ("u", "w")}
    assert [each.step.stratum.names for each in done.workspace.done].count(["b"]) == 1


def test_the_time_of_a_second_plan_goes_to_the_rule_that_did_the_work():
    rules = CHAIN.replace("0..29", "0..99")
    job = Job(parse(rules), options=Options(threads=1, forced={"replan": True, "loop": False}))
    first, second = fixpoints(job.evaluate(observe=(profiler := Profiler()).observe))[:2]
    by_rule = profiler.by_rule([(first, 0), (second, 1)])
    assert max(by_rule, key=lambda origin: by_rule[origin].seconds).span.text.startswith("p(X, Z)")


def test_a_recursion_that_aggregates_its_groups_anew_is_not_stopped_halfway():
    rules = """input e(x: int, y: int) temporal. e(1, 2) [2020-01-01, ...). e(2, 3) [2021-01-01, ...). e(3, 4). e(1, 4).
        d(1, 0, 0). d(Y, min(A + 1), max(B + 1)) :- d(X, A, B), e(X, Y). output d."""
    assert run(rules, {"scan": True}) == run(rules, ALL_OFF)


def test_a_decimal_is_not_computed_for_rows_that_the_recursion_never_reaches():
    rules = f"""e(X, X + 1) :- X in 1..600. e(-5, -4). w(X, 1.5) :- X in 1..600. w(-5, {"9" * 35}.5).
        p(1, 0.000001). p(Y, V) :- p(X, _), e(X, Y), w(X, V). output p."""
    assert len(run(rules)["p"]) == 601


@pytest.mark.parametrize("joined", ["e", "p"])
@pytest.mark.parametrize(
    ("value", "equation"),
    [
        ("{}", "W = Y + 1"),
        ("{}", "K = W * 2, K = Y * 4"),
        ("{}", "not e(Z, 7), W * 2 = Y * 4"),
        ('concat("n", text({}))', "upper(W) = upper(Y)"),
    ],
)
def test_a_join_on_computed_values_does_not_try_every_pair(value, equation, joined):
    """The other rules put all the columns in one domain, so the equation needs values that are held as codes."""
    rules = f"""e({value.format("X")}, {value.format("X + 100")}) :- X in 1..60. p(X, Y) :- e(X, Y). p(Y, X) :- p(X, Y).
        p(X, Z) :- p(X, Y), {joined}(W, Z), {equation}. output p."""
    done, rows = evaluated(rules, intern=True, narrow=True, replan=False)
    assert rows == run(rules, ALL_OFF)
    assert len(rows["p"]) > 120
    (step,) = fixpoints(done)
    assert step.is_ordered
    assert "CROSS JOIN" not in OrderedCte(step, done.catalog).definition()


def test_names_that_start_alike_share_the_words_of_a_packed_column():
    """Each of 20 packages is a chain of 64 names. So two words can hold all the names that reach any one name."""
    names = [(f"p{package:02}.n{n:02}", f"p{package:02}.n{n + 1:02}") for package in range(20) for n in range(64)]
    Random(1).shuffle(names)
    rules = "".join(f'e("{name}", "{after}").' for name, after in names)
    rules += "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z). output p."
    done, rows = evaluated(rules, intern=True, pack=True)
    assert len(rows["p"]) == 20 * 64 * 65 // 2
    (words,) = (each.rows for each in done.workspace.done if isinstance(each.step, Fixpoint))
    assert words <= 2 * len(names)


@pytest.mark.parametrize(("node", "strategy"), [("{}", Strategy.LOOP), ("n{}", Strategy.CTE)])
def test_a_large_relation_is_scanned_in_each_round_only_by_numbers(monkeypatch, node, strategy):
    monkeypatch.setattr(strategies, "COSTLY_TO_HASH", 5)
    edges = "".join(f"e({node.format(n)}, {node.format(n + 1)})." for n in range(9))
    done, rows = evaluated(f"{edges} r({node.format(0)}). r(Y) :- r(X), e(X, Y). output r.")
    assert len(rows["r"]) == 10
    assert [step.strategy for step in fixpoints(done)] == [strategy]
