"""Sums that overflow and groups of nulls have one outcome, however the program is evaluated."""

import duckdb
import pytest
from helpers import run, run_script

import lemmasql
from lemmasql.errors import EvaluationError
from lemmasql.rewrite.recipes import CHOICES

MOST = 2**63 - 1
VALUES = f"v(1, 5). v(2, {MOST}). v(2, 1). k(1). k(2). output q. "
DATED = f"v(1, 5). v(2, {MOST}) [2020-01-01, 2022-01-01). v(2, 1) [%s-01-01, ...). k(1). k(2). output q. "
SETTINGS = [{}, dict.fromkeys(CHOICES, False), dict.fromkeys(CHOICES, True), {"push": False}, {"hoist": True}]
GROUPED = "t(G, sum(X)) :- v(G, X). q(S) :- t(1, S)."
OVERFLOWS = [
    VALUES + GROUPED,
    VALUES + "t(G, sum(X)) :- v(G, X). q(G) :- t(G, _).",
    VALUES + "t(G, sum(-X)) :- v(G, X). t(2, -1). q(S) :- t(G, S), G < 2.",
    VALUES + "q(G) :- k(G), sum { X : v(G, X) } < 9.",
    VALUES + "q(G) :- k(G), A = sum { X : v(G, X) }, B = sum { X : v(G, X), X > 0 }, A > 0, B > 0.",
    VALUES + "q(G) :- k(G), sum { X : v(G, X) } > 0, 4 div (G - 2) != 0.",
    VALUES + "q(G) :- k(G), not (k(H), sum { X : v(H, X) } < G).",
    VALUES + "q(1). q(G + 1) :- q(G), G < 4, sum { X : v(G, X) } > 0.",
    VALUES + "b(2). t(G, sum(X)) :- b(G), v(G, X). b(1) :- t(_, T), T >= 9. q(G) :- b(G).",
    VALUES + "part(3, 1). t(G, sum(X)) :- v(G, X). t(G, sum(X)) :- part(G, H), t(H, X). q(S) :- t(3, S).",
    DATED % 2021 + GROUPED,
    DATED % 2021 + "q(G) :- k(G), sum { X : v(G, X) } < 9.",
    f"v(1, 5.0). v(2, {6 * 10**36}.0). v(2, {7 * 10**36}.0). output q. " + GROUPED,
]
NULLS = "p(a, null, 1). p(b, 2, null). p(b, null, 3). p(c, null, null). output q. "
ROLL_UP = """e(top, a). e(top, b). e(other, c). f(x, y). low(G, min(X)) :- p(G, X, _).
    low(G, min(N)) :- f(G, H), q(H, N). q(G, count()) :- e(G, H), low(H, _). """
ANSWERS = {
    VALUES + "q(S) :- k(G), G < 2, S = sum { X : v(G, X) }.": {(5,)},
    VALUES + "v(2, -1). q(sum(X)) :- v(2, X).": {(MOST,)},
    VALUES + "t(G, sum(X)) :- v(G, X). q(G) :- k(G).": {(1,), (2,)},
    DATED % 2023 + "t(G, sum(X)) :- v(G, X). q(S) :- t(1, S) at 2020-01-01.": {(5,)},
    **{NULLS + f"q(G, {fold}(X)) :- p(G, X, _).": {("b", 2)} for fold in ("min", "max", "avg")},
    NULLS + "q(G, M) :- p(G, _, _), M = min { X : p(G, X, _) }.": {("b", 2)},
    NULLS + "q(G, arg_min(X, Y), arg_max(X, Y)) :- p(G, X, Y).": set(),
    NULLS + "q(min(X)) :- p(a, X, _).": set(),
    NULLS + "q(d, null). q(G, min(X)) :- p(G, X, _).": {("b", 2)},
    NULLS + "q(G, min(X), max(Y)) :- p(G, X, Y).": {("a", None, 1), ("b", 2, 3)},
    NULLS + "q(G, min(X), count(X)) :- p(G, X, _).": {("a", None, 0), ("b", 2, 1), ("c", None, 0)},
    NULLS + "e(a, y). e(b, z). q(G, min(X)) :- p(G, X, _). q(H, min(X + 1)) :- q(G, X), e(G, H).": {("b", 2), ("z", 3)},
    NULLS + ROLL_UP: {("top", 1)},
    NULLS + ROLL_UP + "w(d, top, null). w(z, y, 1). e(up, d). low(G, min(N * W)) :- w(G, H, W), q(H, N).": {("top", 1)},
    NULLS + "p(d, null, 1) [2020-01-01, ...). t(G, max(X)) :- p(G, X, _). q(G) :- t(G, _) at 2021-01-01.": {("b",)},
}


def stored(rules):
    with lemmasql.connect() as db:
        db.set_rules(rules)
        return set(db.relation("q"))


@pytest.mark.parametrize("rules", OVERFLOWS)
@pytest.mark.slow
def test_a_sum_that_overflows_is_always_a_fault(rules):
    for forced in SETTINGS:
        with pytest.raises(EvaluationError, match=r"error\[fault\]"):
            run(rules, forced)
    for tables in (False, True):
        with pytest.raises(duckdb.Error, match=r"(?i)overflow|division by zero"):
            run_script(rules, tables)
    with pytest.raises(EvaluationError, match=r"error\[fault\]"):
        stored(rules)


@pytest.mark.parametrize("rule", [GROUPED, "q(S) :- k(G), S = sum { X : v(G, X) }."])
def test_a_store_refuses_the_change_that_overflows(rule):
    with lemmasql.connect() as db:
        db.set_rules(f"input v(g: int, x: int). k(1). k(2). v(1, 5). v(2, {MOST}). {rule}")
        before = set(db.relation("q"))
        with pytest.raises(EvaluationError, match=r"(?s)overflow of a sum.*with G = 2"):
            db.add("v(2, 1).")
        assert set(db.relation("q")) == before


@pytest.mark.parametrize("rules", ANSWERS)
@pytest.mark.slow
def test_answer(rules):
    for forced in SETTINGS:
        assert run(rules, {**forced, "prune": True})["q"] == ANSWERS[rules]
    assert run_script(rules)["q"] == ANSWERS[rules]
    if rules.startswith(NULLS):
        assert stored(rules) == ANSWERS[rules]


@pytest.mark.parametrize("push", [False, True])
def test_a_recursion_has_faults_only_where_it_is_read(push):
    rules = "e(1, 2, 1). e(3, 4, 1). e(4, 5, 0). p(X, Y) :- e(X, Y, _). p(X, Z) :- p(X, Y), e(Y, Z, W), X div W > 0. "
    assert run(rules + "q(Y) :- p(1, Y). output q.", {"push": push})["q"] == {(2,)}
    with pytest.raises(EvaluationError, match="division by zero"):
        run(rules + "q(Y) :- p(3, Y). output q.", {"push": push})


@pytest.mark.parametrize("rules", [GROUPED, "q(S) :- k(G), S = sum { X * G - 1 : v(G, X) }."])
def test_a_sum_that_cannot_overflow_is_not_checked(rules):
    plan = lemmasql.RuleFile("v(1, 5). v(2, 1000000). k(1). output q. " + rules).explain(sql=False)
    assert "overflow of a sum" not in plan and ("push" in plan) == (rules == GROUPED)


@pytest.mark.parametrize(
    "rules",
    [
        "q(sum(X)) :- v(X), k(_), k(_), k(_).",
        "w(X * 8) :- v(X). w(X) :- v(X). q(sum(X)) :- w(X), k(_).",
        "w(A, sum(X)) :- v(X), k(A), k(_). q(sum(X)) :- w(_, X), k(_).",
        "q(sum(X)) :- v(X), N in 1..64.",
        "q(S) :- v(X), S = sum { -X : k(_), k(_), k(_) }.",
        "n(0). n(N + 1) :- n(N), N < 64. q(sum(X)) :- v(X), n(_).",
    ],
)
def test_a_sum_of_small_values_that_a_join_repeats_is_still_checked(rules):
    with pytest.raises(EvaluationError, match="overflow of a sum"):
        run(f"v({2**58 + 1}). k(1). k(2). k(3). k(4). output q. {rules}")


def test_a_proof_shows_only_the_tests_for_null_that_were_written():
    rules = lemmasql.RuleFile(NULLS + "q(G, min(X)) :- p(G, X, _). r(G, min(X)) :- p(G, X, _), X != null.")
    assert [str(rules.why(f"{name}(b, 2)")).count("2 != null") for name in "qr"] == [0, 1]
    assert "the value to aggregate is not null  (false)" in str(rules.why_not("q(a, _)"))


def test_explain_names_no_hidden_relation_as_pruned():
    plan = lemmasql.RuleFile(VALUES + "t(sum(X)) :- v(_, X). q(G) :- k(G).").explain(sql=False)
    assert "no output needs `t`" in plan and "#fault" not in plan
