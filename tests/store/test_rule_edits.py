"""Whatever edits led to the rules, the store holds what they give."""

from datetime import date
from pathlib import Path

import pytest

import lemmasql


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with lemmasql.connect() as db:
        yield db
        assert db.health().problems == ()


def saved(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


@pytest.mark.parametrize("rules", ["p(1).", 'input p(x: int) from "p.csv".'])
def test_facts_of_removed_rules_do_not_come_back_with_their_relation(db, rules):
    saved("p.csv", "x\n1\n")
    first = db.set_rules(rules)
    db.remove_rules()
    db.add("p(5).")
    assert (db.relation("p").rows(), db.relation("p", known_at=first).rows()) == ([(5,)], [(1,)])
    db.set_rules(rules)
    assert db.relation("p").rows() == [(1,), (5,)]


def test_rules_with_no_place_for_a_fact_added_by_hand_are_refused(db):
    db.set_rules(".decl p(x: number) .input p")
    db.add("p(1).")
    with pytest.raises(lemmasql.RuleError, match="added by hand"):
        db.set_rules(".decl q(x: number) q(2). .decl p(x: number) p(x) :- q(x).")


@pytest.mark.parametrize("time", ["", " temporal"])
def test_columns_that_change_places_keep_their_values(db, time):
    saved("owns.csv", "parent,child\na,b\ny,z\n")
    db.set_rules('input owns(parent: text, child: text) from "owns.csv".')
    db.add("owns(c, d).")
    before = db.retract("owns(y, z).")
    db.set_rules(f'input owns(child: text, parent: text) from "owns.csv"{time}.')
    for known_at in (None, before):
        assert db.query("owns(parent: P, child: C)", known_at=known_at).rows() == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize("later", ["id,note\n1,a\n2,b\n", "id\n1\n2\nx\n"])
def test_a_retracted_row_does_not_come_back_unnoticed_with_other_columns(db, later):
    saved("p.csv", "id\n1\n2\n")
    db.set_rules('input p from "p.csv".')
    db.retract("p(2).")
    saved("p.csv", later)
    with pytest.raises(lemmasql.RuleError, match=r"p\(2\) was retracted by hand"):
        db.set_rules('input p from "p.csv".')
    db.retract(source="p.csv")
    db.set_rules('input p from "p.csv".')
    assert len(db.relation("p")) == later.count("\n") - 1


def test_renamed_columns_keep_their_places(db):
    db.set_rules("input p(a: int, b: int).")
    db.add("p(1, 2).")
    db.set_rules("input p(z: int, y: int).")
    assert db.relation("p").rows() == [(1, 2)]


def test_a_file_that_two_sets_have_counts_as_it_was_read_last(db):
    saved("common.dl", "big(X) :- n(X), X > 1.")
    db.set_rules(saved("main.dl", 'include "common.dl". n(1). n(2). n(3).'))
    db.set_rules(saved("more/extra.dl", 'include "../common.dl". copy(X) :- big(X).'), "extra")
    saved("common.dl", 'include "limit.dl". big(X) :- n(X), limit(L), X > L.')
    saved("limit.dl", "limit(2).")
    db.set_rules(Path("main.dl"))
    assert db.relation("copy").rows() == [(3,)]
    assert not db.set_rules(Path("more/extra.dl"), "extra").is_new
    db.set_rules(saved("main.dl", "n(2). n(4)."), "again")
    assert db.relation("copy").rows() == [(4,)]


def test_a_parameter_has_the_value_that_was_given_last(db):
    db.set_rules("param k: int = 1. p($k).", settings={"k": 5})
    db.set_rules("q($k, $today).", "extra", settings={"k": 7})
    db.set_rules("param k: int = 1. p($k).", settings={"k": 6, "today": date(2020, 1, 1)})
    assert db.query("p(K), q(K, Day)").rows() == [(6, date(2020, 1, 1))]
    db.set_rules("param k: int = 1. p($k).")
    assert db.query("q(_, Day)").rows()[0][0] > date(2020, 1, 1)


def test_the_ledger_shows_each_entry_once_whatever_became_of_its_columns(db):
    for columns, fact in [("x: decimal", "p(1.5)"), ("x: int", "p(2)"), ("x: text, y: int", "p(a, 3)")]:
        db.set_rules(f"input p({columns}).")
        db.add(fact)
        db.retract(fact)
    entries = db.sql("SELECT fact FROM lemmasql.ledger ORDER BY commit").rows()
    assert entries == [(fact,) for fact in ("p(1.5)", "p(2)", "p(a, 3)") for _ in ("add", "retract")]


def test_each_run_warns_of_what_is_still_wrong(db):
    for _ in range(2):
        assert [warning.code for warning in db.set_rules("p(1). warn odd: p(1).").warnings] == ["constraint"]


def test_explain_cannot_be_made_to_write(db):
    assert db.sql("explain analyze select 1").rows()
    with pytest.raises(lemmasql.StoreError, match="cannot write"):
        db.sql("explain analyze copy (select 1) to 'out.csv'")


@pytest.mark.parametrize(
    "call",
    [
        lambda db: db.query("p($x)", [1]),
        lambda db: db.set_rules("p(1).", settings=None),
        lambda db: db.insert(["p"], [(1,)]),
        lambda db: db.remove_rules(["main"]),
        lambda db: db.log("5"),
        lambda db: db.sql("SELECT ?", 5),
        lambda db: db.changes(between=(None, date(2020, 1, 1))),
        lambda db: db.what_if(add="p(2).", as_of=date(2020, 1, 1)),
        lambda _: lemmasql.connect(threads=-1),
        lambda _: lemmasql.connect(memory_limit=5),
        lambda _: lemmasql.connect("kb.duckdb", wait=None),
        lambda _: lemmasql.compile(None),
    ],
)
def test_a_wrong_argument_is_an_error_of_ours(db, call):
    db.set_rules("p(1).")
    with pytest.raises(lemmasql.Error):
        call(db)
