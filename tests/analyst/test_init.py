import gzip
from pathlib import Path

import duckdb
import pytest
import xlsxwriter
from helpers import run


def test_the_file_declares_the_data_and_runs(cli, save):
    save(
        "data/Sales 2026.csv", "Report\n\nID;Unit Price;Day;Zip;Note\n1;1.234,50;13.02.2026;01067;\n2;3;1.3.2026;2;x\n"
    )
    assert cli("init", "data/Sales 2026.csv").exit_code == 0
    text = Path("rules.dl").read_text()
    columns = "id: int, unit_price: decimal, day: date, zip: text, note: text?"
    assert f'% 2 rows\ninput sales_2026({columns}) from "data/Sales 2026.csv".\n' in text
    Path("rules.dl").write_text(text.replace("% output", "output").replace("% zip_seen", "zip_seen"))
    assert run(Path("rules.dl"))["zip_seen"] == {("01067",), ("2",)}


def test_a_partitioned_folder_is_one_input(cli):
    duckdb.execute("COPY (SELECT 5 AS n, unnest([2025, 2026]) AS year) TO 'sales' (FORMAT parquet, PARTITION_BY year)")
    assert cli("init", "sales").exit_code == 0
    assert run(Path("rules.dl")) == {"sales": {(5, 2025), (5, 2026)}}


def test_every_kind_of_source(cli, save):
    save("data/input.csv", "a\n1\n1\n")
    save("data/input.jsonl.gz", gzip.compress(b'{"a": 2}\n'))
    save("data/~$book.xlsx", "locked")
    save("data/notes.md", "not data")
    save("parts/day-1.csv", "a\n3\n")
    save("parts/day-2.csv", "a\n4\n")
    with xlsxwriter.Workbook("data/book.xlsx") as book:
        book.add_worksheet("North").write_column(0, 0, ["a", 5])
        book.add_worksheet("2026").write_column(0, 0, ["a", 6])
        book.add_worksheet("Empty")
    with duckdb.connect("w.duckdb") as connection:
        connection.execute('CREATE SCHEMA s; CREATE TABLE s."a.b" AS SELECT 7 a; CREATE VIEW tags AS SELECT [8] a')
    Path("out").mkdir()
    assert cli("init", "data", "parts/day-*.csv", "w.duckdb", "-o", "out/all.dl").exit_code == 0
    assert run(Path("out/all.dl")) == {
        "data_input": {(1,)},
        "data_input_2": {(2,)},
        "day": {(3,), (4,)},
        "north": {(5,)},
        "data_2026": {(6,)},
        "a_b": {(7,)},
        "tags": {((8,),)},
    }
    assert "% 2 rows\n% 1 repeated" in Path("out/all.dl").read_text()


@pytest.mark.parametrize("header", ["a,A", "a b,a_b", "ab,a b", "not,2nd", "名前,Größe", '"x\n). evil(1",%'])
def test_awkward_headings_keep_their_own_values(cli, save, header):
    save('o"dd [1].csv', f"{header}\n1,2\n3,4\n")
    assert cli("init", 'o"dd [1].csv').exit_code == 0
    assert run(Path("rules.dl")) == {"o_dd_1": {(1, 2), (3, 4)}}


def test_an_ambiguous_file_names_the_option_as_it_is_typed(cli, save):
    save("d.csv", "day\n01/02/2026\n")
    assert '--with dates="day-first"' in cli("init", "d.csv").stderr
    assert not Path("rules.dl").exists()
    assert 'with (dates: "day-first").' in cli("init", "d.csv", "--with", "dates=day-first", "-o", "-").stdout


def test_a_stray_word_among_numbers_is_pointed_out(cli, save):
    save("d.csv", "floor,zip,name\n1,01067,a\n2,2,b\n3a,3,4\n")
    notes = [line for line in cli("init", "d.csv", "-o", "-").stdout.splitlines() if "numbers" in line]
    assert notes == ["% d.csv, column `floor` looks like numbers, but `3a` makes it text."]


def test_a_run_says_when_nothing_fills_an_input(cli, save):
    save("r.dl", "input p(x: int). q(X) :- p(X).")
    assert "nothing fills the input `p`" in cli("run", "r.dl").stderr
    assert "nothing fills" not in cli("run", "r.dl", "--db", "kb.duckdb").stderr
    save("p.csv", "x\n")
    assert not cli("run", "r.dl", "--facts", ".").stderr


def test_a_run_shows_how_it_read_a_doubtful_file(cli, save):
    save("p.csv", "name\nDvořák\n".encode("cp1250"))
    save("r.dl", 'input p from "p.csv". output p.')
    assert cli("run", "r.dl").stderr.startswith("warning[guessed-encoding]: p.csv is not UTF-8")
    assert not cli("run", "r.dl", "--no-warn").stderr


def test_nothing_is_overwritten(cli, save):
    save("d.csv", "a\n1\n")
    save("rules.dl", "mine.")
    done = cli("init", "d.csv")
    assert (done.exit_code, Path("rules.dl").read_text()) == (1, "mine.")
    assert "exists already" in done.stderr


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("dta.csv", "did you mean `data.csv`"),
        ("no.db", "as a DuckDB file"),
        ("no.xlsx", "cannot read"),
        ("e", "no data"),
    ],
)
def test_what_is_not_data(cli, save, data, cause):
    for name in ("data.csv", "no.db", "no.xlsx", "e/readme"):
        save(name, "a\n1\n")
    done = cli("init", data)
    assert done.exit_code == 1
    assert cause in done.stderr
