"""Valid time in a store: ending, correcting, superseding, and asking about other instants."""

import os
import time
from datetime import UTC, date, datetime, timedelta, timezone

import duckdb
import pandas as pd
import pytest
from helpers import command

import lemmasql

JOBS = "input job(person: text, firm: text) temporal key(person).\nstaff(F, count()) :- job(_, F).\n"
VIABLE = "input viable(name: text) temporal.\ntry(X) :- viable(X).\n"


def year(number):
    return datetime(number, 1, 1)


def years(db, relation, **when):
    rows = db.relation(relation, **when).rows()
    return {(*row[:-2], *(end and end.year for end in row[-2:])) for row in rows}


def store(rules, path=None):
    db = lemmasql.connect(path, threads=1)
    db.set_rules(rules)
    return db


def test_a_backdated_fact_hides_nothing():
    db = store("office(kim, oslo) [2020-01-01, ...).")
    db.add("office(lee, rome) [2001-01-01, ...).")
    assert db.query("office(P, C)").rows() == [("kim", "oslo"), ("lee", "rome")]
    assert db.query("office(P, _)", as_of=date(2010, 1, 1)).rows() == [("lee",)]


@pytest.mark.parametrize(
    ("valid", "code"),
    [
        ((1678000000, None), "type"),
        (("2020-01-01", None), "type"),
        (year(2020), "type"),
        ((year(2021), year(2020)), "interval"),
    ],
)
def test_a_doubtful_interval_is_refused(valid, code):
    db = store("input chair(who: text) temporal.")
    with pytest.raises(lemmasql.Error) as caught:
        db.insert("chair", [("kim",)], valid=valid)
    assert caught.value.diagnostics[0].code == code
    assert not db.relation("chair")


def test_a_plain_input_takes_no_interval():
    db = store("input chair(who: text).")
    for call in (db.insert, db.delete):
        with pytest.raises(lemmasql.Error, match="not temporal"):
            call("chair", [("kim",)], valid=(year(2020), None))


def test_an_ended_fact_keeps_its_source_and_a_withdrawn_one_is_gone():
    db = store(VIABLE)
    db.insert("viable", [("a",)], valid=(year(2020), None), source="obs_41")
    ending = db.delete("viable", [("a",)], valid=(year(2025), None))
    assert years(db, "try") == {("a", 2020, 2025)}
    assert [row[:5] for row in db.sources("viable")] == [("a", year(2020), year(2025), "caller", "obs_41")]
    assert db.changes(ending.id - 1, relation="try").rows() == [
        ("gained", "a", year(2020), year(2025)),
        ("lost", "a", year(2020), None),
    ]
    assert ("gained", "try", "try(a) [2020-01-01, 2025-01-01)") in db.changes(ending.id - 1).rows()
    db.retract("viable(a) [2022-01-01, 2023-01-01)")
    assert years(db, "try") == {("a", 2020, 2022), ("a", 2023, 2025)}
    assert db.add("viable(a) [2021-01-01, 2024-01-01)").warnings[0].code == "once-retracted"
    assert years(db, "try") == {("a", 2020, 2025)}
    db.delete("viable", [("a",)])
    assert years(db, "try") == set()
    assert years(db, "try", known_at=ending.id - 1) == {("a", 2020, None)}


def test_one_source_can_end_only_its_own_word():
    db = store(VIABLE)
    db.insert("viable", [("a",)], valid=(year(2020), None), source="one")
    db.insert("viable", [("a",)], valid=(year(2021), year(2026)), source="two")
    db.delete("viable", [("a",)], valid=(year(2023), None), source="one")
    assert years(db, "try") == {("a", 2020, 2026)}
    db.retract(source="two")
    assert years(db, "try") == {("a", 2020, 2023)}
    db.delete("viable", [("a",)], source="one")
    assert years(db, "try") == set()


def test_a_derived_fact_cannot_be_ended():
    db = store(VIABLE + "viable(a) [2020-01-01, ...).")
    with pytest.raises(lemmasql.Error, match=r"(?s)try\(a\) \[2020-01-01, \.\.\.\) is derived.*from viable\(a\)"):
        db.delete("try", [("a",)], valid=(year(2025), None))
    assert db.retract("viable(a) [2010-01-01, 2011-01-01)").warnings[0].code == "not-there"


def test_a_fact_derived_from_a_timeline_cannot_be_retracted():
    db = store(VIABLE + "viable(a) [2020-01-01, 2021-01-01). was(X) :- try(X) at 2020-06-01.")
    with pytest.raises(lemmasql.Error, match=r"from try\(a\) at 2020-06-01"):
        db.retract("was(a)")
    with pytest.raises(lemmasql.Error, match=r"from viable\(a\)"):
        db.retract("try(a)")


def test_typed_facts_need_no_full_stop_to_get_the_right_error():
    with pytest.raises(lemmasql.Error, match="ends before it starts"):
        store(VIABLE).add("viable(a) [2021-01-01, 2020-01-01)")


def test_a_fact_with_no_interval_holds_from_its_commit():
    db = store(VIABLE)
    with db.transaction() as commit:
        db.insert("viable", [("a",)])
        db.add("viable(b).")
        assert db.query("try(X)").rows() == [("a",), ("b",)]
    assert db.relation("try").rows() == [("a", commit.time, None), ("b", commit.time, None)]
    assert not db.query("try(X)", as_of=commit.time - timedelta(microseconds=1))


def test_rows_may_bring_their_own_intervals():
    db = store(VIABLE)
    zoned = datetime(2020, 1, 1, 2, tzinfo=timezone(timedelta(hours=2)))
    db.insert("viable", [("a", zoned, None), ("b", None, year(2021))])
    db.insert("viable", pd.DataFrame({"name": ["c"], "valid_from": [year(2019)], "valid_to": [year(2022)]}))
    assert db.relation("try").rows()[0] == ("a", year(2020), None)
    copy = store(VIABLE)
    copy.insert("viable", db.relation("viable"))
    assert years(copy, "try") == {("a", 2020, None), ("b", None, 2021), ("c", 2019, 2022)}
    with pytest.raises(lemmasql.Error, match="ends before it starts"):
        db.insert("viable", [("d", year(2022), year(2021))])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (2, 0, 3, 1)])
def test_a_key_follows_valid_time_whatever_the_order_of_arrival(order):
    db, jobs = store(JOBS), [("acme", 2010), ("acme", 2012), ("bolt", 2015), ("acme", 2020)]
    for firm, start in map(jobs.__getitem__, order):
        db.insert("job", [("ann", firm)], valid=(year(start), None))
    assert years(db, "job") == {("ann", "acme", 2010, 2015), ("ann", "bolt", 2015, 2020), ("ann", "acme", 2020, None)}
    db.delete("job", [("ann", "bolt")])
    assert years(db, "staff") == {("acme", 1, 2010, None)}


def test_cutting_a_superseded_value_does_not_revive_it():
    db = store(JOBS)
    db.add("job(ann, acme) [2010-01-01, ...). job(ann, bolt) [2015-01-01, ...).")
    db.retract("job(ann, acme) [2014-01-01, 2018-01-01).")
    db.retract("job(ann, acme) [2011-01-01, 2012-01-01).")
    assert years(db, "job") == {("ann", "acme", 2010, 2011), ("ann", "acme", 2012, 2014), ("ann", "bolt", 2015, None)}
    with pytest.raises(lemmasql.Error, match="two values from the same instant"):
        db.add("job(ann, cogs) [2015-01-01, ...).")


def test_an_ending_outlasts_edits_to_the_file(tmp_path):
    rules, rows = tmp_path / "jobs.dl", tmp_path / "jobs.csv"
    rules.write_text('input job from "jobs.csv" during [hired, left).\nbusy(P) :- job(P, _).')
    rows.write_text("person,firm,hired,left\nann,acme,2010-01-01,\nbo,acme,2011-01-01,\n")
    db = store(rules)
    db.delete("job", [("ann", "acme")], valid=(year(2020), None))
    rows.write_text("person,firm,hired,left\nann,acme,2009-01-01,\nbo,acme,2011-01-01,2012-01-01\n")
    db.set_rules(rules)
    assert years(db, "busy") == {("ann", 2009, 2020), ("bo", 2011, 2012)}
    assert db.overrides().rows() == [("job(ann, acme) [2009-01-01, ...)", "file", "jobs.csv")]
    assert not db.health().problems


def test_each_commit_reads_the_same_across_rule_edits_and_upkeep(tmp_path):
    db, seen = lemmasql.connect(tmp_path / "kb.duckdb"), {}
    steps = [
        lambda: db.set_rules("input viable(name: text).\ntry(X) :- viable(X)."),
        lambda: db.add("viable(a)."),
        lambda: db.set_rules(VIABLE),
        lambda: db.add("viable(b) [2020-01-01, ...)."),
        lambda: db.retract("viable(a) [2021-01-01, ...)."),
        lambda: db.set_rules("input viable(name: text) temporal.\ntry(X) :- viable(X), not viable(b)."),
    ]
    for step in steps:
        commit = step()
        seen[commit.id] = db.relation("try").rows(), db.query("try(X)", as_of=year(2022)).rows()
    assert seen[5] == ([("a", None, year(2021)), ("b", year(2020), None)], [("b",)])
    for upkeep in (db.compact, db.rebuild):
        upkeep()
        for id, rows in seen.items():
            assert (
                db.relation("try", known_at=id).rows(),
                db.query("try(X)", as_of=year(2022), known_at=id).rows(),
            ) == rows
    with pytest.raises(lemmasql.Error, match="does not fit"):
        db.set_rules("input viable(name: text).")
    db.close()


def test_an_undeclared_relation_turns_temporal_with_its_first_interval():
    db = lemmasql.connect()
    db.add("open(shop).")
    db.add("open(bar) [2020-01-01, 2021-01-01). closed [2022-01-01, ...).")
    assert years(db, "open") == {("shop", None, None), ("bar", 2020, 2021)}
    assert years(db, "closed") == {(2022, None)}
    assert db.query("closed", as_of=year(2022)).rows() == [()]


def test_goals_read_one_instant_or_all():
    db = store(
        JOBS + "job(ann, acme) [2010-01-01, ...). job(ann, bolt) [2015-01-01, ...). job(bo, acme) [..., 2012-01-01)."
    )
    assert db.query("job(ann, F)").rows() == [("bolt",)]
    assert db.query("job(ann, F), job(ann, G) at 2011-01-01").rows() == [("bolt", "acme")]
    assert db.query("job(bo, _) [From, To)").rows() == [(None, year(2012))]
    history = db.query("job(P, acme), not (job(Q, acme), Q != P)", history=True)
    assert history.columns == ["P", "valid_from", "valid_to"]
    assert history.rows() == [("ann", year(2012), year(2015)), ("bo", None, year(2010))]
    assert db.what_if("staff(acme, N)", add="job(cy, acme) [2013-01-01, ...)", as_of=year(2014)).rows() == [(2,)]
    assert db.changes(between=(year(2011), year(2016))).rows() == [
        ("gained", "job", "job(ann, bolt) [2015-01-01, ...)"),
        ("lost", "job", "job(ann, acme) [2010-01-01, 2015-01-01)"),
        ("lost", "job", "job(bo, acme) [..., 2012-01-01)"),
        ("gained", "staff", "staff(bolt, 1) [2015-01-01, ...)"),
        ("lost", "staff", "staff(acme, 2) [2010-01-01, 2012-01-01)"),
    ]


def test_plain_duckdb_reads_an_instant_in_any_zone(tmp_path):
    store(VIABLE + "viable(a) [2020-01-01 10:00, ...).", tmp_path / "kb.duckdb").close()
    with duckdb.connect(tmp_path / "kb.duckdb", read_only=True) as plain:
        plain.execute("SET TimeZone = 'Asia/Tokyo'")
        assert plain.execute("FROM try").fetchall() == [("a", datetime(2020, 1, 1, 10), None)]
        held = ["'2020-01-01 10:00'", "'2020-01-01 05:00-05:00'", "TIMESTAMP '2020-01-01 10:00'", "now()"]
        early = ["DATE '2020-01-01'", "'2020-01-01 11:00+02'", "TIMESTAMPTZ '2020-01-01 18:59'"]
        assert [bool(plain.execute(f"FROM try_at({moment})").fetchall()) for moment in held + early] == [True] * 4 + [
            False
        ] * 3


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be set here")
@pytest.mark.slow
def test_the_commands(tmp_path, monkeypatch):
    def said(*args):
        done = command(*args, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    monkeypatch.setitem(os.environ, "TZ", "Etc/GMT-3")
    (tmp_path / "rules.dl").write_text(VIABLE + "viable(b) [2020-01-01, 2021-01-01).")
    today = (datetime.now(UTC) + timedelta(hours=3)).date()
    said("run", "rules.dl", "--db", "store.duckdb")
    assert f"try(a) [{today} 07:14, {today} 09:37)" in said("add", "viable(a) [10:14, 12:37)")
    assert said("query", "try(X)", "--as-of", "11:00", "--format", "csv") == "X\na\n"
    assert said("changes", "--between", "2020-06-01", "2021-06-01", "--format", "csv").count("lost") == 2
    history = "X,valid_from,valid_to\nb,2020-01-01 00:00:00,2021-01-01 00:00:00\n"
    assert said("query", "try(X)", "--history", "--known-at", "1", "--format", "csv") == history
    assert said("query", "try(X)", "--history", "--rules", "rules.dl", "--format", "csv") == history
    assert said("query", "try(X)", "--rules", "rules.dl", "--format", "csv") == "X\n"


def test_numbered_rows_and_a_column_named_like_an_end():
    db = store("input pay(n: row, valid_to: int) temporal. total(sum(A)) :- pay(_, A).")
    db.insert("pay", [(5,), (5,)], valid=(datetime.min, datetime.max))
    db.insert("pay", [(7, year(2020), None)])
    db.delete("pay", [(1, 5, year(2021), None)])
    assert years(db, "total") == {(10, None, 2020), (17, 2020, 2021), (12, 2021, None)}
    assert db.relation("pay").columns == ["n", "valid_to", "valid_from", "valid_to_2"]
    assert db.sql("SELECT name, kind FROM lemmasql.relations ORDER BY 1").rows() == [
        ("pay", "base"),
        ("total", "derived"),
    ]
