"""The nearest miss of each rule."""

import json
from datetime import date, datetime

import pytest

import lemmasql


def blockers(answer):
    return [[(blocker.text, blocker.outcome, *blocker.instead) for blocker in miss.blockers] for miss in answer.misses]


@pytest.mark.parametrize(
    ("rules", "fact", "expected"),
    [
        ("a(1). b(2). c(2). p :- a(X), b(X), c(X).", "p", [[("a(2)", "missing")]]),
        (
            "u(1). ban(1, spam). p(X) :- u(X), not ban(X, _).",
            "p(1)",
            [[("not ban(1, _)", "contradicted", "ban(1, spam)")]],
        ),
        ("v(a, 30). p(X) :- v(X, N), N > 50.", "p(a)", [[("30 > 50", "false")]]),
        ("v(a, 3). p(X, N + 1) :- v(X, N).", "p(a, 9)", [[("3 + 1 = 9", "false", "4")]]),
        (
            "u(1). e(1, 2). p(X, N) :- u(X), N = count { e(X, _) }.",
            "p(1, 5)",
            [[("count { e(1, _) } = 5", "false", "1")]],
        ),
        (
            "u(1). p(X, on) :- u(X). p(X, X2) :- u(X), X2 = off.",
            "p(2, off)",
            [[("u(2)", "missing")], [("p(X, on)", "head")]],
        ),
        ("u(1). u(2). p(X, X) :- u(X).", "p(1, 2)", [[("p(X, X)", "head")]]),
        ("a(1). b(2). c(2). p(X) :- (a(X), b(X), c(X) ; c(X), b(X), X > 2).", "p(2)", [[("a(2)", "missing")]]),
        ("n(1, 4). n(2, null). p(X, Y) :- n(X, Y).", "p(1, null)", [[("4 = null", "false")]]),
        ("s(a, 1). s(b, 2). top(X) :- s(X, N), rank { N desc } = 1.", "top(a)", [[("rank { N desc } = 1", "false")]]),
        ("a(1, 1). b(1, 1). n(X, count()) :- (a(X, Y) ; b(X, Y)).", "n(2, _)", [[("a(2, _)", "missing")]]),
        ("road(1, 2, 0). p :- road(X, X, 0).", "p", [[("road(X, X, 0)", "missing")]]),
        ("r(1, 1, 2, 3). p :- r(X, X, Y, Y).", "p", [[("r(X, X, Y, Y)", "missing")]]),
        ("e(1, 1). e(2, 3). p :- not e(X, X).", "p", [[("not e(X, X)", "contradicted", "e(1, 1)")]]),
        ("a(null). a(1). b(null). b(2). p :- a(X), b(X).", "p", [[("b(1)", "missing")]]),
        ("a(1, null). a(2, 2). b(null). b(2). p(K) :- a(K, X), b(X).", "p(1)", [[("b(null)", "null")]]),
        ("a(1). b(2). p(X, Y) :- a(X), b(Y).", "p(5, 6)", [[("a(5)", "missing"), ("b(6)", "missing")]]),
    ],
)
def test_what_blocks_a_rule(given, rules, fact, expected):
    assert blockers(given(rules).why_not(fact)) == expected


def test_what_is_missing_is_explained_in_turn(given):
    db = given("input a(x: int). b(X) :- a(X). c(X) :- b(X). d(X) :- c(X). d(X) :- d(X).")
    answer = db.why_not("d(1)", depth=4)
    chain = [answer]
    while chain[-1].misses:
        chain.append(chain[-1].misses[0].blockers[0].cause)
    assert [(link.fact, link.is_input) for link in chain] == [
        ("d(1)", False),
        ("c(1)", False),
        ("b(1)", False),
        ("a(1)", True),
    ]
    assert answer.misses[1].blockers[0].cause is None
    assert db.why_not("d(1)", depth=1).misses[0].blockers[0].cause is None
    assert json.loads(json.dumps(answer.data()))["misses"][0]["findings"][0]["cause"]["fact"] == "c(1)"


def test_a_repeated_variable_still_counts_further_down(given):
    db = given("input e(a: int, b: int). link(A, B) :- e(A, B). loop :- link(X, X). open :- not link(X, X).")
    db.add("e(1, 2). e(3, 3). e(4, 5).")
    lost = db.retract("e(3, 3).")
    db.retract("e(4, 5).")
    cause = db.why_not("loop").misses[0].blockers[0].cause
    assert (cause.fact, cause.removal.commit, blockers(cause)) == ("link(X, X)", lost.id, [[("1 = 2", "false")]])
    assert db.why("open").absences == ["not link(X, X)"]


def test_a_repeated_variable_counts_at_other_instants(given):
    db = given("e(1, 2) [2026-01-01, 2026-02-01). e(3, 4) [2026-04-01, ...). e(5, 5) [2026-05-01, ...). p :- e(X, X).")
    assert "e(X, X)  (missing; it holds only from 2026-05-01)" in db.why_not("p", as_of=date(2026, 3, 1)).text()


def test_a_negation_does_not_claim_that_a_row_with_a_null_is_absent(given):
    db = given("a(null). a(1). b(null). b(1). p(X) :- a(X), not b(X).")
    assert db.why("p(null)").absences == ["not b(null), as null joins with nothing"]


def test_facts_that_hold_instead(given):
    db = given("paid(1, ann, 20). paid(2, ann, 20). total(P, sum(A)) :- paid(_, P, A).")
    assert db.why_not("total(ann, 20)").similar == ("total(ann, 40)",)
    assert db.why_not("paid(1, ann, 30)").similar == ("paid(1, ann, 20)",)
    assert db.why_not("total(ann, 40)").holds


def test_the_commit_that_removed_a_fact(given):
    db = given("a. b. c :- a. c :- b.")
    db.retract("a")
    last = db.retract("b")
    answer = db.why_not("c")
    assert answer.removal[:3] == (last.id, last.time, "retract b")
    assert [miss.blockers[0].cause.removal.commit for miss in answer.misses] == [last.id - 1, last.id]
    assert db.why_not("b", known_at=last.id - 1).holds
    db.add("a")
    db.retract("a")
    assert db.why_not("c", known_at=last.id).removal.commit == last.id


def test_a_change_of_rules_can_remove_a_fact(given):
    db = given("bill(1). bill(2). late(2). due(B) :- bill(B).")
    commit = db.set_rules("bill(1). bill(2). late(2). due(B) :- bill(B), late(B).")
    assert db.why_not("due(1)").removal.commit == commit.id


def test_the_end_of_an_interval(given):
    db = given("viable(a) [2026-03-01, 2026-03-05). try(X) :- viable(X).")
    answer = db.why_not("try(a)", as_of=date(2026, 4, 1))
    assert answer.removal == (None, None, "", datetime(2026, 3, 5))
    assert "viable(a)  (missing; it held until 2026-03-05)" in answer.text()
    assert db.why_not("try(a)", as_of=date(2026, 1, 1)).removal is None
    assert "viable(a)  (missing; it holds only from 2026-03-01)" in db.why_not("try(a)", as_of=date(2026, 1, 1)).text()


@pytest.mark.parametrize("depth", [0, 1000, "2"])
def test_a_depth_out_of_range(given, depth):
    with pytest.raises(lemmasql.DataError, match="is no depth"):
        given("a.").why_not("a", depth=depth)
