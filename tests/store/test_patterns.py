"""Retracting by pattern, and asking under other parameters."""

from datetime import date, datetime
from decimal import Decimal

import pytest
from click.testing import CliRunner
from helpers import run

import lemmasql
from lemmasql.cli import lemmasql as cli

ROUTES = {("pom", "nrt", "px"), ("pom", "nrt", None), ("pom", "syd", "qf"), ("syd", "syd", "qf"), ("nrt", "sfo", "ua")}
RULES = """
input route(src: text, dst: text, airline: text?).
input closed(port: text).
param origin: text = pom.
param hops: int = 1.
start($origin).
reach(S, 0) :- start(S).
reach(D, N + 1) :- reach(S, N), route(src: S, dst: D), N < $hops.
hub(S) :- route(src: S).
"""


@pytest.fixture
def db():
    with lemmasql.connect() as db:
        with db.transaction():
            db.set_rules(RULES)
            db.insert("route", list(ROUTES))
            db.add("closed(syd).")
        yield db


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("route(src: pom, dst: nrt)", lambda src, dst, _: (src, dst) == ("pom", "nrt")),
        ("route(_, _, null).", lambda _src, _dst, airline: airline is None),
        ("route(Src, nrt, X)", lambda _src, dst, _: dst == "nrt"),
        ("route(P, P, _)", lambda src, dst, _: src == dst),
        ("route(dst: D), closed(D)", lambda _src, dst, _: dst == "syd"),
        ("route(S, D, _), not route(D, _, _)", lambda _src, dst, _: dst == "sfo"),
        ("route(src: $origin)", lambda src, *_: src == "pom"),
        (["route(src: pom)", "route(dst: nrt)", "route(dst: D), not hub(D)"], lambda src, *_: src != "syd"),
    ],
)
def test_every_base_fact_that_matches_goes(db, pattern, matches):
    supposed = db.what_if(matching=pattern).rows()
    commit = db.retract(matching=pattern)
    assert set(db.relation("route")) == {route for route in ROUTES if not matches(*route)}
    assert (db.changes(commit.id - 1).rows(), commit.warnings) == (supposed, [])


def test_a_column_named_rowid_is_like_any_other(db):
    db.set_rules("input export(rowid: int, size: int).", "other")
    db.add("export(1, 10). export(1, 20). export(2, 30).")
    db.retract(matching="export(size: 10)")
    assert db.relation("export").rows() == [(1, 20), (2, 30)]


def test_a_relation_with_no_columns_can_be_matched(db):
    db.set_rules("strike.", "other")
    assert db.retract(matching="strike, closed(syd)").changes["strike"].lost == 1


def test_a_source_withdraws_only_its_own_word(db):
    db.add("route(pom, syd, qf). route(pom, lae, px).", source="timetable")
    commit = db.retract(matching="route(src: pom)", source="timetable")
    assert (set(db.relation("route")), commit.warnings) == (ROUTES, [])
    assert "no fact from `timetable` matches" in str(
        db.retract(matching="route(src: pom)", source="timetable").warnings
    )


@pytest.mark.parametrize(
    ("pattern", "code"),
    [
        ("hub(pom)", "derived-relation"),
        ("rout(src: pom)", "unknown-relation"),
        ("route(source: pom)", "column"),
        ("route(pom)", "arity"),
        ("not route(src: pom)", "bad-goal"),
        ("route(src: 1)", "type"),
        ("route(src: pom) [2026-01-01, ...)", "not-temporal"),
        ("route(src: pom) at 2026-01-01", "bad-goal"),
        ("route(src: pom) [From, To)", "bad-goal"),
        ("", "syntax"),
        ("route(src: SFO)", "bad-goal"),
        ("route(pom, Sydney, _)", "bad-goal"),
        ("route(src: S), closed(T)", "bad-goal"),
        ("route(src: S), route(src: S, airline: QF)", "bad-goal"),
    ],
)
def test_a_mistaken_pattern_retracts_nothing(db, pattern, code):
    with pytest.raises(lemmasql.Error) as caught:
        db.retract(matching=pattern)
    assert code in caught.value.diagnostics[0].code and "candidate" not in str(caught.value)


@pytest.mark.parametrize("pattern", ["route(airline: Q)", "route(dst: SYD), closed(SYD)"])
def test_a_variable_that_is_spelt_as_a_value_is_refused(db, pattern):
    db.add('route(pom, "SYD", "Q").')
    with pytest.raises(lemmasql.RuleError, match="is a variable"):
        db.retract(matching=pattern)


def test_facts_that_rules_derive_too_stay(db):
    db.set_rules(RULES + "closed(P) :- route(P, P, _). closed(sfo) :- start(_).")
    assert db.matching("closed(_)").rows() == [("closed(syd)",)]
    db.retract(matching=["closed(_)", "closed(syd)"])
    assert (db.relation("closed").rows(), db.sources("closed").rows()) == ([("sfo",), ("syd",)], [])


def test_an_interval_ends_the_facts_that_match():
    with lemmasql.connect() as db:
        db.set_rules("input job(who: text, firm: text) temporal.")
        db.add("job(ada, acme) [2020-01-01, ...). job(ada, bolt) [2019-01-01, 2020-01-01). job(bo, acme).")
        assert not db.retract(matching="job(who: ada) [2024-01-01, ...)").warnings
        assert db.query("job(ada, acme)", history=True).rows() == [(datetime(2020, 1, 1), datetime(2024, 1, 1))]
        db.retract(matching="job(firm: acme)")
        assert [row[:2] for row in db.relation("job")] == [("ada", "bolt")]


@pytest.mark.parametrize("settings", [{"origin": "nrt"}, {"hops": 2}, {"origin": "syd", "hops": 3}])
def test_an_answer_under_other_parameters_is_that_of_a_fresh_run(db, settings):
    facts = "".join(f"route({src}, {dst}, {airline or 'null'})." for src, dst, airline in ROUTES)
    before = db.relation("reach").rows()
    assert set(db.query("reach(P, N)", settings=settings)) == run(RULES + facts, settings=settings)["reach"]
    assert db.query("X = $origin", settings=settings).rows() == [(settings.get("origin", "pom"),)]
    db.retract(matching="route(src: _)")
    assert set(db.query("reach(P, N)", settings=settings, known_at=1)) == run(RULES + facts, settings=settings)["reach"]
    assert (db.relation("reach", known_at=1).rows(), len(db.log())) == (before, 2)


@pytest.mark.parametrize("declaration", ["", "input rate(value: decimal)."])
@pytest.mark.parametrize("usual", [Decimal(2), Decimal("1.255")])
def test_a_parameter_with_other_digits_rounds_no_fact(declaration, usual):
    with lemmasql.connect() as db:
        db.set_rules(f"param usual: decimal = 1.25. {declaration} rate($usual).")
        db.add("rate(3.5). rate(2.25).")
        db.retract("rate(2.25).")
        answers = db.query("rate(R), Triple = R * 3", settings={"usual": usual}).rows()
        assert answers == [(rate, rate * 3) for rate in (usual, Decimal("3.5"))]


@pytest.mark.parametrize(("kind", "cut"), [("", ""), ("temporal", "[2022-01-01, ...)")])
def test_a_retraction_by_hand_holds_under_another_parameter(kind, cut):
    rules = f"param who: text = ada. input staff(who: text) {kind}. staff($who)."
    with lemmasql.connect() as db:
        db.set_rules(rules)
        db.retract(f"staff(ada) {cut}.")
        wanted = db.query("staff(W)", history=True).rows()
        db.set_rules(rules, settings={"who": "bob"})
        assert db.query("staff(W)", history=True, settings={"who": "ada"}).rows() == wanted


def test_another_day_can_be_asked_about():
    with lemmasql.connect() as db:
        db.set_rules("due(a, 2001-01-01). due(b, 2999-01-01). late(X) :- due(X, D), D < $today.")
        assert db.query("late(X)", spelt={"today": "3000-01-01"}).rows() == [("a",), ("b",)]
        assert db.query("late(X)", settings={"today": date(2000, 1, 1)}).rows() == []


def test_the_commands(tmp_path):
    def call(*args, status=0):
        result = CliRunner().invoke(cli, [*args, "--db", str(tmp_path / "kb.duckdb")], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout + result.stderr

    call("rules", "add", RULES + "route(pom, nrt, px). route(nrt, sfo, ua).")
    assert call("query", "reach(P, 2)", "--set", "hops=2", "--format", "csv") == "P\nsfo\n"
    assert "did you mean `hops`" in call("query", "reach(P, 2)", "--set", "hop=2", status=1)
    assert "`two`" in call("query", "reach(P, 2)", "--set", "hops=two", status=1)
    assert call("what-if", "--matching", "route(src: pom)", "hub(pom)") == "false\n"
    assert "route: 0 gained, 1 lost" in call("retract", "--matching", "route(src: pom)")
    assert "no base fact matches route(src: pom)" in call("retract", "--matching", "route(src: pom)")
