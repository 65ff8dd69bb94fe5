"""What a store holds after a change, told as stories."""

from decimal import Decimal

import pytest

import lemmasql

CLOSURE = "path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z). input edge(x: int, y: int)."


@pytest.fixture(params=[{"incremental": True}, {"incremental": False}], ids=["incremental", "recomputed"])
def db(request):
    with lemmasql.connect(forced=request.param) as db:
        yield db
        assert db.health().problems == ()


def rows(db, name):
    return db.relation(name).rows()


def test_a_fact_stands_while_one_support_does(db):
    db.set_rules("a. b. c :- a. c :- b.")
    db.retract("a.")
    assert rows(db, "c") == [()]
    db.retract("b.")
    assert rows(db, "c") == []


def test_a_cycle_does_not_feed_itself(db):
    db.set_rules("root(1). link(1,2). link(2,1). live(X) :- root(X). live(Y) :- live(X), link(X,Y).")
    db.retract("root(1).")
    assert rows(db, "live") == []


def test_a_narrowed_rule_drops_its_old_rows(db):
    rules = "bill(1). bill(2). late(2). due(B) :- bill(B){}. chase(B) :- due(B)."
    db.set_rules(rules.format(""))
    commit = db.set_rules(rules.format(", late(B)"))
    assert rows(db, "chase") == [(2,)]
    assert db.changes(commit.id - 1).rows() == [("lost", "chase", "chase(1)"), ("lost", "due", "due(1)")]


def test_no_fault_arises_from_a_state_that_never_was(db):
    db.set_rules("v(4). ok(4). ok(0). q(Y) :- v(X), ok(X), Y = 8 div X.")
    with db.transaction():
        db.add("v(0).")
        db.retract("ok(0).")
    with db.transaction():
        db.add("ok(0).")
        db.set_rules("r(Y) :- q(Y). r(Y) :- r(Y), ok(_).", "more")
        db.retract("v(0).")
        assert rows(db, "r") == [(2,)]
    assert rows(db, "q") == [(2,)]
    with pytest.raises(lemmasql.EvaluationError, match="division by zero"):
        db.add("v(0).")
    assert rows(db, "v") == [(4,)]


def test_totals_in_recursion_follow_their_facts(db):
    db.set_rules("""
        price(bolt, 10). part(frame, side, 2). part(side, bolt, 4).
        cost(P, sum(C)) :- price(P, C). cost(P, sum(N * C)) :- part(P, Sub, N), cost(Sub, C).""")
    db.add("part(frame, bolt, 1).")
    assert db.query("cost(frame, C)").rows() == [(90,)]
    db.retract("part(side, bolt, 4).")
    assert rows(db, "cost") == [("bolt", 10), ("frame", 10)]


def test_a_threshold_sees_totals_rather_than_deltas(db):
    db.set_rules("gift(ana,8). gift(ana,5). gift(ben,6). t(D, sum(A)) :- gift(D,A). major(D) :- t(D,T), T > 10.")
    with db.transaction():
        db.retract("gift(ana,5).")
        db.add("gift(ben,7). gift(cat,20).")
    assert rows(db, "major") == [("ben",), ("cat",)]


def test_rows_with_null_go(db):
    db.set_rules("input phone(who: text, n: int?). card(P,T) :- phone(P,T).")
    db.insert("phone", [("jo", None)])
    with db.transaction():
        db.delete("phone", [("jo", None)])
        db.insert("phone", [("jo", 55)])
    assert rows(db, "card") == [("jo", 55)]


def test_refused_rules_are_not_installed(db):
    db.set_rules("q(1).")
    with pytest.raises(lemmasql.RuleError, match="negation"):
        db.set_rules("p(X) :- q(X), not p(X).", "more")
    assert db.rules() == {"main": "q(1)."}
    assert len(db.log()) == 1


def test_a_superseded_value_may_be_the_only_proof(db):
    db.set_rules("d(a,10). e(a,b,5). e(b,a,5). d(Y, min(W)) :- d(X,_), e(X,Y,W).")
    db.add("e(b,c,1).")
    assert rows(db, "d") == [("a", 5), ("b", 5), ("c", 1)]
    db.retract("d(a,10).")
    assert rows(db, "d") == []


def test_a_minimum_and_a_maximum_recurse_together(db):
    db.set_rules("""
        start(1, 5). start(2, 9). start(3, 1). e(1, 2). e(2, 1). e(3, 2). e(2, 4).
        span(X, min(V), max(V)) :- start(X, V).
        span(Y, min(L), max(H)) :- span(X, L, H), e(X, Y).""")
    db.retract("e(3, 2).")
    assert rows(db, "span") == [(1, 5, 9), (2, 5, 9), (3, 1, 1), (4, 5, 9)]
    db.retract("start(2, 9).")
    assert rows(db, "span") == [(1, 5, 5), (2, 5, 5), (3, 1, 1), (4, 5, 5)]


def test_every_aggregate_follows_its_group(db):
    db.set_rules("""
        input v(g: text, n: int).
        s(G, avg(N), list(N), arg_max(N, N), count_distinct(N)) :- v(G, N).
        whole(count(), min(N)) :- v(_, N).""")
    db.insert("v", [("a", 1), ("a", 2), ("b", 7)])
    db.delete("v", [("a", 2), ("b", 7)])
    assert rows(db, "s") == [("a", 1.0, [1], 1, 1)]
    db.delete("v", [("a", 1)])
    assert (rows(db, "s"), rows(db, "whole")) == ([], [(0, None)])


def test_a_change_that_recurses_without_end_is_refused():
    db = lemmasql.connect(recursion_limit=50)
    db.set_rules("input e(x: int, y: int, w: int). d(1, 0). d(Y, min(D + W)) :- d(X, D), e(X, Y, W).")
    db.insert("e", [(1, 2, 1)])
    with pytest.raises(lemmasql.EvaluationError, match="does not settle"):
        db.insert("e", [(2, 1, -2)])
    assert rows(db, "d") == [(1, 0), (2, 1)]


def test_a_deep_change_gives_up_its_rounds_and_is_still_right():
    db = lemmasql.connect()
    db.set_rules("input o(o: int, x: int). input e(x: int, y: int). r(O, X) :- o(O, X). r(O, Y) :- r(O, X), e(X, Y).")
    db.insert("e", [(n, n + 1) for n in range(9000) if n % 1000 != 999])
    db.insert("o", [(n, n * 1000) for n in range(9)])
    assert db.delete("e", [(2100, 2101)]).changes["r"][:2] == (0, 899)
    assert db.insert("e", [(2050, 2500)]).changes["r"][:2] == (500, 0)
    assert db.health().ok


def test_a_broken_constraint_undoes_the_whole_commit(db):
    db.set_rules(CLOSURE + "never loop: path(X, X). warn big: edge(X, _), X > 9.")
    with pytest.raises(lemmasql.ConstraintError, match="`loop` is broken"), db.transaction():
        db.insert("edge", [(1, 2)])
        db.insert("edge", [(2, 1)])
    assert rows(db, "edge") == []
    assert [warning.code for warning in db.insert("edge", [(10, 11)]).warnings] == ["constraint"]


def test_retracting_a_derived_fact_names_its_supports(db):
    db.set_rules(CLOSURE + "edge(1, 2). edge(2, 3).")
    with pytest.raises(lemmasql.DataError, match=r"(?s)path\(1, 3\) is derived.*from path\(1, 2\), edge\(2, 3\)"):
        db.delete("path", [(1, 3)])


def test_each_source_supports_a_fact_on_its_own(db):
    db.set_rules(CLOSURE)
    db.insert("edge", [(1, 2), (2, 3)], source="ann", confidence=0.5)
    db.insert("edge", [(1, 2)], source="bo")
    assert not db.insert("edge", [(1, 2)], source="bo").is_new
    db.retract(source="ann")
    assert db.sources("edge").rows() == [(1, 2, "caller", "bo", None, None, 3)]
    db.delete("edge", [(1, 2)], source="bo")
    assert rows(db, "path") == []


def test_a_retraction_by_hand_overrides_the_rules_until_the_fact_is_added_again(db):
    db.set_rules("p(1). p(2).")
    db.retract("p(1).")
    db.set_rules("p(1). p(2). p(3).")
    assert (rows(db, "p"), db.overrides().rows()) == ([(2,), (3,)], [("p(1)", "rules", "")])
    assert db.add("p(1).").warnings[0].message == "p(1) was retracted in commit 2"
    assert db.overrides().rows() == []


def test_later_digits_widen_a_decimal(db):
    db.set_rules("input r(x: decimal). p(Y) :- r(X), Y = X * X. total(sum(X)) :- r(X).")
    first = db.insert("r", [(Decimal("0.5"),)])
    second = db.insert("r", [(Decimal("0.125"),)])
    assert rows(db, "p") == [(Decimal("0.015625"),), (Decimal("0.25"),)]
    assert second.changes == {"p": (1, 0, True), "r": (1, 0, True), "total": (1, 1, True)}
    assert db.relation("total", known_at=first).rows() == [(Decimal("0.5"),)]


def test_facts_added_by_hand_outlast_rule_edits(db):
    db.add("v(1, a).")
    db.set_rules("v(2, b). w(N) :- v(N, _).")
    db.add("v(2.5, null).")
    db.set_rules("w(N) :- v(N, _).")
    assert rows(db, "w") == [(1,), (Decimal("2.5"),)]
    with pytest.raises(lemmasql.RuleError, match=r"v\(2.5, null\) was added by hand"):
        db.set_rules("input v(n: int, t: text).")


def test_numbered_rows_go_on_from_the_last(db):
    db.set_rules("input sale(n: row, amount: int). total(sum(A)) :- sale(_, A).")
    db.insert("sale", [(20,), (20,)])
    db.insert("sale", [(20,)])
    db.delete("sale", [(1, 20)])
    assert (rows(db, "sale"), rows(db, "total")) == ([(2, 20), (3, 20)], [(40,)])


def test_a_commit_reports_only_its_net_change(db):
    db.set_rules(CLOSURE)
    with db.transaction() as commit:
        db.insert("edge", [(1, 2), (2, 3)])
        assert len(db.relation("path")) == 3
        db.delete("edge", [(2, 3)])
    assert commit.changes == {"edge": (1, 0, True), "path": (1, 0, True)}
    assert db.changes(0, relation="path").rows() == [("gained", 1, 2)]


def test_a_library_that_two_sets_use_counts_once(db):
    db.set_rules("use graph. edge(1, 2).")
    before = db.sql("SELECT name, rows FROM lemmasql.relations ORDER BY ALL").rows()
    assert db.set_rules("use graph.", "more").changes == {}
    assert db.sql("SELECT name, rows FROM lemmasql.relations ORDER BY ALL").rows() == before
