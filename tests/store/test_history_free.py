"""Whatever edits led to the facts, files and rules, the store has the types and values of a fresh run on them."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow
import pytest
from helpers import run

import lemmasql

SHOWN = "k(T) :- p(A), T = text(A)."
NUMBERED = 'input p(n: row, who: text, amt: int) from "p.csv"'


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with lemmasql.connect(threads=1) as db:
        yield db
        assert db.health().problems == ()


def save(text, name="p.csv"):
    Path(name).write_text(text.replace(" / ", "\n") + "\n")


def rows(db, name):
    return db.relation(name).rows()


@pytest.mark.parametrize("time", ["", " temporal"])
def test_filling_the_last_blank_cell_removes_its_row(db, time):
    rules = f'input p from "p.csv"{time}. o(W, A) :- p(W, A). names(W) :- p(W, _). n(count()) :- o(_, _).'
    save("who,amount / ann, / bo,2")
    db.set_rules(rules)
    save("who,amount / ann,1 / bo,2")
    db.set_rules(rules)
    assert db.query("o(W, A), n(N)").rows() == [("ann", 1, 2), ("bo", 2, 2)]
    assert ("lost", "o", "o(ann, null)") in db.changes(1).rows()
    assert db.sql("SELECT fact FROM lemmasql.ledger WHERE action = 'withdraw'").rows() == [("p(ann, null)",)]


@pytest.mark.parametrize(
    "rules",
    [
        "o(X) :- a(X){}.",
        "o(X) :- a(X){}. o(Y) :- o(X), e(X, Y). e(5, 6).",
        "m(X) :- a(X){}. o(X) :- m(X).",
        "m(X, count()) :- a(X){}. o(X) :- m(X, _).",
        "m(X) :- a(X){}. m(X) :- o(X). o(X) :- m(X).",
    ],
)
def test_a_rule_that_stops_giving_null_loses_the_row(db, rules):
    db.set_rules("a(null). a(1). " + rules.format(""))
    db.set_rules("a(null). a(1). " + rules.format(", X != null"))
    assert rows(db, "o") == [(1,)]


@pytest.mark.parametrize("declaration", ["", "input p(a: decimal)."])
@pytest.mark.parametrize(
    "edits",
    [
        "+1.5 +0.125 -0.125",
        "+0.125 +1.50 -0.125",
        "+0.125,1.50,2 -0.125",
        "+1.5,2.250 -2.250",
        "+2.5 -2.5 +2",
        "+2.0 +1 -2.0",
    ],
)
@pytest.mark.slow
def test_a_decimal_has_the_digits_of_the_standing_facts(db, declaration, edits):
    standing = set()
    for number, edit in enumerate(edits.split()):
        facts = {f"p({value})." for value in edit[1:].split(",")}
        standing = standing | facts if edit[0] == "+" else standing - facts
        if not number:
            db.set_rules(declaration)
        db.add(" ".join(facts), create=True) if edit[0] == "+" else db.retract(" ".join(facts))
        db.set_rules(SHOWN, "shown") if not number else None
    assert set(rows(db, "k")) == run(f"{declaration} {SHOWN} {' '.join(standing)}")["k"]


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize("first", ["narrow", "wide"])
@pytest.mark.parametrize(
    ("narrow", "wide"),
    [(1, Decimal("2.5")), (1, 2.5), (Decimal("1.10"), 2.0), (date(2020, 1, 1), datetime(2021, 1, 1)), (1, None)],
)
@pytest.mark.slow
def test_a_widened_column_narrows_again(db, narrow, wide, first, as_frame):
    def insert(db, value):
        db.insert("p", pyarrow.table({"a": [value]}) if as_frame else [(value,)], source=repr(value))

    for value in (narrow, wide) if first == "narrow" else (wide, narrow):
        insert(db, value)
    db.set_rules(SHOWN)
    widest = db.relations()
    before = db.retract(source=repr(wide)).id - 1
    with lemmasql.connect(threads=1) as fresh:
        insert(fresh, narrow)
        fresh.set_rules(SHOWN)
        assert (db.relations(), rows(db, "k")) == (fresh.relations(), rows(fresh, "k"))
        assert widest != fresh.relations()
    assert len(db.relation("p", known_at=before)) == 2


def test_the_history_keeps_a_value_that_no_longer_fits(db):
    db.set_rules("input p(a: decimal).")
    db.add("p(1.5).")
    db.add("p(0.125).")
    assert db.retract("p(0.125).").changes == {"p": (0, 1, True)}
    assert db.changes(3).rows() == [("lost", "p", "p(0.125)")]
    assert db.changes(2, 3, relation="p").rows() == [("gained", Decimal("0.125"))]
    assert db.sql("SELECT commit FROM lemmasql.changes WHERE fact = 'p(0.125)' ORDER BY 1").rows() == [(3,), (4,)]
    assert [warning.code for warning in db.add("p(0.125).").warnings] == ["once-retracted"]
    assert db.sql("SELECT commit FROM lemmasql.ledger ORDER BY 1").rows() == [(2,), (3,), (4,), (5,)]


def test_a_fact_with_more_digits_is_not_taken_for_a_stored_one(db):
    db.set_rules("input p(a: decimal). input t(a: decimal) temporal.")
    db.add("p(1.5). t(1.5) [2020-01-01, ...).", source="ann")
    for source in (None, "ann"):
        assert not db.retract("p(1.54). t(1.54).", source=source).is_new


@pytest.mark.parametrize("rows", [pyarrow.table({"A b": [1.5, 0.125]}), [{"A b": 1.5}, {"A b": 0.125}], [1.5, 0.125]])
def test_each_float_of_a_batch_gives_a_decimal_its_own_digits(db, rows):
    db.set_rules(f"input p(a_b: decimal). {SHOWN}")
    db.insert("p", rows)
    db.retract("p(0.125).")
    assert db.relation("k").rows() == [("1.5",)]


def test_a_column_of_nulls_takes_any_later_type(db):
    db.add("p(null).")
    for value in ("1", "a", "2020-01-01"):
        db.add(f"p({value}).")
        assert len(rows(db, "p")) == 2
        db.retract(f"p({value}).")
    db.retract("p(null).")
    assert rows(db, "p") == []


@pytest.mark.parametrize("chosen", [{"matching": {"p": {"who": ["cy", "dee"]}}}, {"sources": ["tip"]}])
def test_erasing_reaches_facts_that_no_longer_fit_the_types(db, chosen):
    db.set_rules("input p(who: text, a: decimal).")
    db.add("p(ann, 1.50).")
    db.add("p(cy, 0.125). p(dee, 7.7).", source="tip")
    db.retract("p(cy, 0.125). p(dee, 7.7).")
    db.erase(**chosen)
    history = db.sql("SELECT fact FROM lemmasql.ledger UNION SELECT fact FROM lemmasql.changes WHERE fact IS NOT NULL")
    assert history.rows() == [("p(ann, 1.5)",)]
    assert not db.sql('FROM "lemmasql#meta".given_types WHERE len(only_values) > 0')
    assert len(db.relation("p", known_at=2)) == 1


@pytest.mark.parametrize(
    ("edits", "standing"),
    [
        ("+p(1) | +p(2) [2020-01-01, 2021-01-01) | -p(2) | +p(3)", "p(1). p(3)."),
        ("+p(1). p(2) | +p(3) [2020-01-01, ...) | -p(2) [..., 2020-01-01) | -p(3) | -p(2) [2020-01-01, ...)", "p(1)."),
        ("+p(2) [2020-01-01, ...) | -p(2) | +p(3)", "p(3)."),
        ("+p(2) [2020-01-01, ...) | -p(2) | +p(a)", "p(a)."),
        ("+p(1) | +p(2) [2020-01-01, ...) | -p(2) | +p(3) [2022-01-01, ...)", "p(1). p(3) [2022-01-01, ...)."),
        ("+p(1) | -p(1) | +p(a) | -p(a) | +p(1.50)", "p(1.50)."),
    ],
)
@pytest.mark.slow
def test_an_undeclared_relation_forgets_the_types_and_time_of_past_facts(db, edits, standing):
    for number, edit in enumerate(edits.split(" | ")):
        (db.add if edit[0] == "+" else db.retract)(edit[1:])
        if not number:
            db.set_rules(SHOWN)
    with lemmasql.connect(threads=1) as fresh:
        fresh.add(standing)
        fresh.set_rules(SHOWN)
        assert (db.relations(), rows(db, "k")) == (fresh.relations(), rows(fresh, "k"))
    assert len(db.relation("p", known_at=1)) == edits.partition("|")[0].count("p(")


def test_an_ordinary_fact_changes_no_type(db):
    db.set_rules("input p(a: decimal).")
    db.add("p(1.25).")
    for change, fact in [(db.add, "p(2.5)."), (db.add, "p(7)."), (db.retract, "p(2.5).")]:
        change(fact)
    assert [summary for _, _, summary, *_ in db.log(3)] == ["retract p", "add p", "add p"]


def test_a_file_whose_scale_shrinks_gives_shorter_digits(db):
    rules = f'input p(a: decimal) from "p.csv". {SHOWN}'
    save("a / 1.5 / 0.125")
    db.set_rules(rules)
    db.add("p(7).")
    save("a / 1.5")
    db.set_rules(rules)
    assert rows(db, "k") == [("1.5",), ("7.0",)]
    assert not db.set_rules(rules).is_new


def test_a_retraction_outlasts_types_that_could_not_hold_it(db):
    for number, text in enumerate(["ann, / bo,2", "bo,2", "ann, / bo,2"]):
        save(f"who,amount / {text}")
        db.set_rules('input p from "p.csv".')
        if not number:
            db.retract("p(ann, null).")
        assert rows(db, "p") == [("bo", 2)]


@pytest.mark.parametrize(
    ("before", "edits"),
    [
        ("ann,1 / bo,2", {"cy,3 / ann,1 / bo,2": ["cy", "ann"], "bo,2 / ann,1": ["ann"]}),
        ("ann,1 / bo,2", {"ann,1": ["ann"], "ann,1 / cy,3 / bo,2": ["ann", "cy"]}),
        ("bo,2 / bo,2", {"cy,3 / bo,2 / bo,2": ["cy", "bo"], "bo,2 / bo,2 / bo,2": ["bo", "bo"]}),
    ],
)
def test_a_retracted_row_stays_retracted_under_another_number(db, before, edits):
    save(f"who,amt / {before}")
    db.set_rules(f"{NUMBERED}.")
    db.retract("p(2, bo, 2).")
    for text, names in edits.items():
        save(f"who,amt / {text}")
        db.set_rules(f"{NUMBERED}.")
        assert [who for _, who, _ in rows(db, "p")] == names
        assert len(db.overrides()) == ("bo" in text)
        assert not db.set_rules(f"{NUMBERED}.").is_new


def test_a_retraction_that_cannot_follow_its_row_refuses_the_run(db):
    save("who,amt / ann,1 / bo,2 / bo,2")
    db.set_rules(f"{NUMBERED}.")
    db.retract("p(2, bo, 2).")
    save("who,amt / bo,2")
    with pytest.raises(lemmasql.DataError, match=r"p\(2, bo, 2\) was retracted by hand"):
        db.set_rules(f"{NUMBERED}.")
    db.add("p(2, bo, 2).", source="lift")
    db.retract(source="lift")
    db.set_rules(f"{NUMBERED}.")
    assert rows(db, "p") == [(1, "bo", 2)]


def test_a_temporal_row_that_was_cut_cannot_be_renumbered(db):
    save("who,amt / ann,1 / bo,2")
    db.set_rules(f"{NUMBERED} temporal.")
    db.retract("p(2, bo, 2) [2020-01-01, ...).")
    save("who,amt / bo,2")
    with pytest.raises(lemmasql.DataError, match="was retracted by hand"):
        db.set_rules(f"{NUMBERED} temporal.")


@pytest.mark.parametrize("columns", ["", "(a: decimal)"])
@pytest.mark.parametrize("later", ["mon", "tue"])
def test_an_empty_file_does_not_take_the_place_of_a_full_one(db, columns, later):
    save("a / 1.5", "mon.csv")
    db.set_rules(f'input p{columns} from "mon.csv".')
    save("a", f"{later}.csv")
    with pytest.raises(lemmasql.DataError, match=r"mon\.csv had 1 row of `p`"):
        db.set_rules(f'input p{columns} from "{later}.csv".')
    db.set_rules(f'input p{columns} from "{later}.csv".', allow_empty=True)
    assert rows(db, "p") == []


def test_an_empty_file_may_join_full_ones(db):
    for name, text in [("mon.csv", "a / 1"), ("tue.csv", "a")]:
        save(text, name)
        db.set_rules('input p(a: int) from "*.csv".')
    assert rows(db, "p") == [(1,)]
