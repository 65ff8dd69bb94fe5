"""Whole programs give on Spark the rows, faults and warnings that they give on DuckDB."""

from datetime import date
from random import Random

import pytest
from generate import generate
from helpers import refusal, run, seeds
from on_spark import run_on_spark
from oracle import expected
from timelines import dated, with_intervals

import lemmasql.spark
from lemmasql.errors import DataWarning, Error, EvaluationError

PROGRAMS = {
    "aggregates": """
        sale(a, 1, 2.50, 0.1e0). sale(a, 2, 0.05, 0.2e0). sale(a, 3, null, 0.3e0). sale(a, 7, 4.35, 1e16).
        sale(b, 9223372036854775807, 1.10, -1e16). sale(b, -4, 1.10, 1e0). sale(c, null, null, null).
        exact(K, count(), count(P), count_distinct(P), sum(P), avg(P), avg(N), list(P)) :- sale(K, N, P, _).
        real(sum(F), avg(F), median(F), quantile_cont(F, 0.3), quantile_disc(F, 0.4)) :- sale(_, _, _, F).
        middle(K, median(P), quantile(N, 0.5), arg_min(N, P), arg_max(N, P)) :- sale(K, N, P, _).
        pooled(K, arg_max(K, N), count()) :- sale(K, N, _, _).
        pooled(K, arg_max(J, N), count()) :- sale(K, _, _, _), sale(J, N, _, _), J != K.
        inside(K, L, M) :- sale(K, N, _, _), L = list { P : sale(_, O, P, _), O < N },
            M = avg { O : sale(K, O, _, _) }.
        nothing(count()) :- sale(z, _, _, _).
        placed(K, N, R, D, W, Before) :- sale(K, N, P, _), R = rank { P desc }, D = dense_rank { P },
            W = row_number { P, N per K }, Before = lag { N : N per K }.
    """,
    "subqueries": """
        n(1). n(2). n(3). n(5). n(null). e(1, 2). e(2, 3). e(null, 1). minus(1). select(2).
        least(X) :- n(X), not (n(Y), Y < X).
        deep(X) :- n(X), not (e(A, B), A > 0, not (n(C), C > X + A, C != B, C < 3 * B)).
        chain(X, C, D) :- n(X), C = count { n(Y), Y < X }, D = sum { Y + C : n(Y) ; e(Y, C) }, not e(D, _).
        alone() :- not e(7, _), not not e(1, _).
        ranged(X, Y, Day) :- n(X), Y in X .. 3, not Y in 2 .. X, Day in 2024-02-28 .. 2024-02-28 + Y.
        words(Select, From) :- minus(Select), select(From), not minus(From).
        long(Z) :- n(X), Y = round(X / 3, 2), Z = round(round(Y * Y, 1) + Y, 1), Z > Y.
    """,
    "quoting": r"""
        t("${spark.app.name}"). t("a\\'b\\"). t("\\u0041 ? :x {0} -- /* \" @").
        u(concat(X, "${x}@{}")) :- t(X), not regexp_matches(X, "^a@b$").
        uU(User, USER, Current_date) :- t(User), u(USER), t(Current_date), User < Current_date.
    """,
    "structures": """
        type tree = leaf(at: date, price: decimal(4, 2)?) | node(label: text, kids: list(tree), first: tree?).
        name("a\\"b\\\\\\n😀é\\u0001").
        row([1, null], {a: null, b: 1}). row([1, 2], {a: 1, b: 0}). row([], {a: 0, b: 5}).
        small(node(N, [leaf(2020-01-02, 0.50), leaf(2021-01-02, null)], null)) :- name(N).
        large(node(top, [node(mid, [T], T)], T)) :- small(T).
        inner(T, N, Day) :- large(node(_, [node(_, [T], _)], _)), T = node(N, Kids, _), leaf(Day, _) in Kids.
        same(T) :- small(T), inner(T, _, _).
        extremes(min(L), max(L), max(R), list(R)) :- row(L, R).
        ranked(L, Place) :- row(L, R), Place = rank { R desc }.
        each(X) :- row(L, _), X in L.
    """,
    "recursive totals": """
        owns(ann, a, 60). owns(a, b, 30). owns(ann, b, 25). owns(b, c, 49). owns(b, a, 10).
        blocked(ann). blocked(C) :- held(C, T), T >= 50.
        held(C, sum(P)) :- blocked(O), owns(O, C, P).
        part(bike, wheel, 2). part(bike, frame, 1). part(wheel, spoke, 30). price(spoke, 0.10). price(frame, 90.00).
        cost(I, sum(P)) :- price(I, P).
        cost(I, sum(N * C)) :- part(I, P, N), cost(P, C).
    """,
    "time": """
        input pay(who: text, amount: decimal(6, 2)) temporal key(who).
        pay(ann, 10) [2020-01-01, ...). pay(ann, 12.5) [2021-01-01, ...). pay(bo, 12.5) [2020-06-01, 2022-01-01).
        road(a, b, 5) [2020-01-01, 2021-01-01). road(a, b, 7). road(b, c, 1) [2020-06-01, ...).
        total(sum(A), avg(A), count()) :- pay(_, A).
        best(max(A), list(W)) :- pay(W, A).
        top(W, R) :- pay(W, A), R = rank { A desc }.
        underpaid(W, N) :- pay(W, A), N = count { pay(_, B), B > A }, not road(a, b, 5).
        stint(W, From, To) :- pay(W, _) [From, To).
        notice(W) [To, To + days(30)) :- pay(W, _) [_, To), isfinite(To).
        far(a, 0). far(Y, min(D + K)) :- far(X, D), road(X, Y, K).
        both(a, 0, 0). both(Y, min(D + K), max(E + K)) :- both(X, D, E), road(X, Y, K).
    """,
}
FAULTS = [
    "n(0). n(2). half(X, 4 div X) :- n(X).",
    "n(9223372036854775807). n(1). total(sum(X)) :- n(X).",
    "n(1234567890123456789.0123456789). square(X * X) :- n(X).",
    "job(ann, [1]) [2020-01-01, ...). never idle: job(_, L), L != [].",
]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_the_rows_that_it_gives_on_duckdb(spark, name):
    rows = run(PROGRAMS[name])
    assert all(rows.values())
    assert run_on_spark(spark, PROGRAMS[name]) == rows


@pytest.mark.parametrize("seed", seeds("2:5"))
def test_generated_programs_agree_with_clingo_and_duckdb(spark, seed):
    program = generate(seed, structured=seed % 4 == 3)
    assert run_on_spark(spark, program.text()) == expected(program) == run(program.text())


@pytest.mark.parametrize("seed", seeds("4:5"))
def test_generated_timelines_agree_with_clingo_at_each_instant(spark, seed):
    case = dated(seed, Random(seed))
    assert with_intervals(run_on_spark(spark, case.text()), case.program) == case.expected()


@pytest.mark.parametrize("rules", FAULTS)
def test_faults_and_constraints_are_worded_as_on_duckdb(spark, rules):
    with pytest.raises(Error) as caught:
        run_on_spark(spark, rules)
    assert (type(caught.value), str(caught.value)) == (type(wanted := refusal(rules)), str(wanted))


def test_a_warning_a_parameter_and_an_instant(spark):
    rules = """param most: int = 9. n(1) [2020-01-01, 2021-01-01). n(2). n(3) [2021-01-01, ...).
        small(X) :- n(X), X <= $most. warn large: n(X), X > $most."""
    with pytest.warns(DataWarning, match="`large` is broken by 2 solutions"):
        frames = lemmasql.spark.run(spark, rules, settings={"most": 1}, as_of=date(2020, 6, 1))
    assert [row.asDict() for row in frames["small"].collect()] == [{"x": 1}]


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("n(0). n(X + 1) :- n(X).", "does not settle"),
        ('t("2020-01-01 10:00 Europe/Paris"). at(timestamp(T)) :- t(T).', "met a time with the name of a zone"),
    ],
)
def test_what_cannot_be_known_beforehand_stops_the_job(spark, rules, words):
    with pytest.raises(EvaluationError, match=words):
        run_on_spark(spark, rules, recursion_limit=200)
