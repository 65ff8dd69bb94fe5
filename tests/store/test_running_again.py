"""A second run reads only the files that changed, writes only the outputs that did, and equals a fresh run."""

import os
import random
import warnings
from datetime import date
from pathlib import Path

import duckdb
import pytest
from helpers import seeds

import lemmasql
from lemmasql.sources import loading
from lemmasql.store import stamps

DECLARED = 'input sale(id: int, amount: int) from "parts/*.csv". total(sum(A)) :- sale(_, A). output sale, total.'


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    with lemmasql.connect() as db:
        yield db


@pytest.fixture
def run(db, monkeypatch):
    """Sets the rules, and gives the names of the files that were loaded."""
    opened, open_file = [], loading.open_file
    monkeypatch.setattr(
        loading, "open_file", lambda request, path: opened.append(path.stem) or open_file(request, path)
    )

    def run(rules=DECLARED, **options):
        opened.clear()
        db.set_rules(rules, **options)
        return "".join(dict.fromkeys(opened))

    return run


def save(header="id,amount", **files):
    for name, rows in files.items():
        Path(f"parts/{name}.csv").write_text("\n".join([header, *rows.split()]) + "\n")


def test_only_changed_files_are_loaded(db, run):
    save(a="1,10", b="2,20 3,31")
    assert (run(), run()) == ("ab", "")
    save(c="4,47", a="1,10")
    assert run() == "c"
    save(b="2,20")
    assert run(DECLARED + "large(I) :- sale(I, A), A > 15.") == "b"
    assert (db.relation("total").rows(), len(db.log())) == ([(77,)], 3)


@pytest.mark.parametrize("has_change_times", [True, False])
def test_a_file_rewritten_with_its_old_size_and_time_is_noticed(db, run, monkeypatch, has_change_times):
    if not has_change_times:
        monkeypatch.setattr(stamps, "status_of", lambda _: f"1 2 3 {stamps.COARSE_TIME}")
    save(a="1,10", b="2,20")
    run()
    before = os.stat("parts/a.csv")
    save(a="1,11")
    os.utime("parts/a.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (run(), db.relation("total").rows()) == ("a", [(31,)])


def test_a_file_that_changes_while_it_is_read_is_read_again(db, run, monkeypatch):
    save(a="1,10")
    with monkeypatch.context() as patch:
        patch.setattr(loading, "_refuse_unmatched_path", lambda _: save(a="1,99"))
        run()
    save(a="1,10")
    assert (run(), db.relation("total").rows()) == ("a", [(10,)])


def test_a_removed_file_takes_the_rows_that_no_other_has(db, run):
    rules = 'input sale(id: int, amount: int) from "parts/*.csv".'
    save(a="1,10 2,20", b="2,20", c="3,30 4,41")
    run(rules)
    os.remove("parts/a.csv")
    assert "c" not in run(rules)
    assert db.relation("sale").rows() == [(2, 20), (3, 30), (4, 41)]
    with pytest.raises(lemmasql.DataError, match="emptied-source"):
        save(b="")
        run(rules)


def test_files_outside_the_folder_of_the_rules_go_by_their_own_names(db, run, tmp_path):
    Path("rules").mkdir()
    Path("rules/r.dl").write_text(DECLARED.replace("parts", (tmp_path / "parts").as_posix()))
    save(b="1,10", c="2,20")
    run(Path("rules/r.dl"))
    save(a="3,35")
    assert run(Path("rules/r.dl")) == "a"
    assert [Path(row[3]).name for row in db.sources("sale")] == ["b.csv", "c.csv", "a.csv"]


def test_what_was_done_to_the_ledger_by_hand_is_seen(db, run):
    save(a="1,10", b="2,20")
    run()
    db.retract(source=os.path.join("parts", "a.csv"))
    assert (run(), db.relation("total").rows()) == ("ab", [(30,)])
    db.retract("sale(1, 10).")
    assert (run(), db.relation("total").rows()) == ("", [(20,)])
    db.erase({"sale": {"id": [1]}})
    assert (run(), db.relation("total").rows()) == ("ab", [(30,)])


def test_a_new_total_finds_an_old_repeat(run):
    save(a="1,10", b="1,10")
    run('input sale(id: int, amount: int) from "parts/*.csv".')
    with pytest.raises(lemmasql.DataError, match="repeated-row"):
        run()


def test_a_spared_file_repeats_its_warning(run):
    save("item,amount", a="rent,100 fuel,40 food,140")
    for loaded in ("a", ""):
        with pytest.warns(UserWarning, match="total-row"):
            assert run('input sale from "parts/*.csv".') == loaded


def test_rows_of_a_new_last_file_are_numbered_on(db, run):
    rules = 'input sale(n: row, id: int) from "parts/*.csv".'
    save("id", a="7 7", c="9")
    run(rules)
    save("id", d="5 5", e="4")
    assert run(rules) == "de"
    save("id", a="7 6")
    assert run(rules) == "a"
    assert db.relation("sale").rows() == list(enumerate([7, 6, 9, 5, 5, 4], 1))


def test_a_column_named_rowid_is_like_any_other(db, run):
    rules = 'input sale(n: row, rowid: int) from "parts/*.csv".'
    save("rowid", a="90 8")
    run(rules)
    save("rowid", b="70", c="0")
    assert run(rules) == "bc"
    assert db.relation("sale").rows() == list(enumerate([90, 8, 70, 0], 1))
    assert [row[4] for row in db.sources("sale")] == [1, 2, 1, 1]
    save("rowid,valid_from,valid_to", d="50,2021-01-01,2020-01-01")
    with pytest.raises(lemmasql.DataError, match="row 1:"):
        run('input job from "parts/d.csv" temporal.')


def test_inferred_columns_may_owe_their_nulls_to_a_spared_file(run):
    save(a="1, 2,5", b="3,6")
    run('input sale from "parts/*.csv".')
    save(c="4,7")
    assert run('input sale from "parts/*.csv".') == "c"


INPUTS = [
    'input t from "parts/*.csv".',
    'input t from "parts/*.csv". s(count()) :- t(id: _).',
    'input t(id: int, amount: decimal?) from "parts/*.csv". s(sum(A)) :- t(_, A).',
    'input t(n: row, id: text) from "parts/*.csv".',
    'input t(id: text) from "parts/*.csv" temporal. s(count()) :- t(_).',
]
ROWS = {
    "id,amount": ["1,5", "2,7", "3,9", "4,11", "5,13", "6,17", "7,19", "8,", "9,1.5", "10,2.25"],
    "amount,id": ["5,1", "23,11"],
    "id": ["1", "12"],
    "id,amount,valid_from": ["1,5,2020-01-01", "1,5,2021-01-01"],
}


def outcome(db, rules):
    with warnings.catch_warnings(record=True, action="always") as given:
        try:
            db.set_rules(rules, allow_empty=True)
        except lemmasql.Error as error:
            return error.diagnostics[0].code
    relations = {name: (columns, db.relation(name).rows()) for name, columns in db.relations().items()}
    return relations, sorted({str(warning.message) for warning in given})


UNDECLARED = 'input t from "parts/*.csv".'
WORDS = "id,size 5,ant 6,bee 7,cow 8,doe 9,elk"


@pytest.mark.parametrize(
    ("rules", "before", "after"),
    [
        (UNDECLARED, {"a": "id,size 1,true 2,", "b": WORDS}, {"b": "id,size 3,"}),
        (UNDECLARED, {"a": "id,size 1,true 2,false", "b": WORDS}, {"b": "id,size"}),
        (UNDECLARED, {"a": "id,size 1,9.50 2,10.25 3,4.75", "b": WORDS}, {"b": "id,size 5,ant"}),
        (UNDECLARED, {"a": WORDS}, {"b": "id,size 1,4a 2,17 3,29"}),
        (UNDECLARED, {"a": "id 1", "b": "id,x,y 2,3,4", "c": "id,y,x 5,6,7"}, {"b": "id 2", "d": "id,x,y 2,3,4"}),
        ('input t(id: int, x: int?) from "parts/*.csv".', {"a": "id,y 1,2", "b": "id,x,y 3,4,5"}, {"b": "id,x 3,4"}),
        ('input t(id: int) from "parts/*.csv" temporal.', {"a": "id,valid_to 1,2020-01-01"}, {"b": "id,note 2,new"}),
    ],
)
@pytest.mark.slow
def test_files_that_bear_on_each_other_are_read_together(db, rules, before, after):
    for files in (before, after):
        for name, lines in files.items():
            header, _, rows = lines.partition(" ")
            save(header, **{name: rows})
        found = outcome(db, rules)
    with lemmasql.connect() as fresh:
        assert found == outcome(fresh, rules)


def test_one_file_with_no_intervals_does_not_drop_those_of_the_others(db):
    save("id,valid_to", a="1,2020-01-01")
    save("id,note", b="2,new")
    assert outcome(db, 'input t(id: int) from "parts/*.csv" temporal.') == "missing-column"


def test_a_spared_output_repeats_its_warning(db):
    db.set_rules('cell("=1+1"). output cell.')
    first, second = db.write_outputs("out"), db.write_outputs("out")
    assert second.kept and first.warnings == second.warnings != []


@pytest.mark.slow
@pytest.mark.parametrize("rules", INPUTS)
@pytest.mark.parametrize("seed", seeds(1))
def test_any_edits_to_the_files_give_what_a_fresh_run_gives(db, rules, seed):
    chance = random.Random(f"{seed} {rules}")
    for _ in range(12):
        for name in chance.sample("abcde", chance.choice([1, 1, 2])):
            header = chance.choices(list(ROWS), [12, 1, 1, 1])[0]
            if chance.random() < 0.35:
                Path(f"parts/{name}.csv").unlink(missing_ok=True)
            else:
                save(header, **{name: " ".join(chance.sample(ROWS[header], chance.choice([0, 1, 1, 1, 2])))})
        with lemmasql.connect() as fresh:
            assert outcome(db, rules) == outcome(fresh, rules)


def test_only_outputs_that_are_out_of_date_are_written(db, run):
    def written(*arguments, **options):
        return [path.stem for path in db.write_outputs("out", *arguments, **options).written]

    save(a="1,10")
    run()
    assert (written(), written()) == (["sale", "total"], [])
    db.add("sale(2, 0).")
    assert written() == ["sale"]
    before = os.stat("out/total.csv")
    Path("out/total.csv").write_text(Path("out/total.csv").read_text().replace("10", "99"))
    os.utime("out/total.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime("out/sale.csv")
    assert written() == ["total"]
    os.remove("out/sale.csv")
    assert (written(), written("tsv"), written()) == (["sale"], ["sale", "total"], [])
    run(DECLARED.replace("sum(A)) :- sale(_, A)", "sum(A)) :- sale(_, A), A > 0") + "output other. other(1).")
    assert written() == ["other"]
    assert Path("out/total.csv").read_text().split()[1:] == ["10"]
    assert len(db.log()) == 3


def test_an_output_of_records_follows_its_relation(db):
    rules = ".type Two = [a: number, b: number] .decl p(v: Two) .output p .decl e(x: number) p([X, X]) :- e(X). e({})."
    for number in (1, 2):
        db.set_rules(rules.format(number))
        assert db.write_outputs("out").written and db.write_outputs("out").kept
        assert Path("out/p.csv").read_text() == f"[{number}, {number}]\n"
        db.publish("published.duckdb")
    db.add("e(3).")
    db.write_outputs("out")
    assert Path("out/p.csv").read_text().splitlines() == ["[2, 2]", "[3, 3]"]
    db.publish("published.duckdb")
    with duckdb.connect("published.duckdb") as published:
        assert published.execute("FROM p ORDER BY ALL").fetchall() == [("[2, 2]",), ("[3, 3]",)]


def test_an_output_is_written_again_for_another_instant_or_heading(db):
    db.set_rules("job(ada) [2020-01-01, 2021-01-01). works(Who) :- job(Who). output works.")
    for year, lines in ((2020, ["who", "ada"]), (2022, ["who"])):
        db.write_outputs("out", as_of=date(year, 6, 1))
        assert Path("out/works.csv").read_text().split() == lines
    db.set_rules("job(ada) [2020-01-01, 2021-01-01). works(Name) :- job(Name). output works.")
    db.write_outputs("out", as_of=date(2022, 6, 1))
    assert Path("out/works.csv").read_text().split() == ["name"]
