"""Inputs from DataFrames, tables, Parquet and CSV, and outputs to Parquet and tables."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from random import Random

import duckdb
import pytest
from helpers import refusal, run
from on_spark import rows_of, run_on_spark

import lemmasql.spark
from lemmasql.errors import DataError, Error
from lemmasql.rule_file import RuleFile

COLUMNS = "id: int, name: text?, amount: decimal?, ratio: float?, day: date?, at: timestamp?, ok: bool?"
SALES = '''\ufeffID,Name,Amount,Ratio,Day,At,OK,Ignored
1,"Ann, ""A""",2.5,1e-3,2026-01-31,2026-01-31T10:14:59.5+01:00,yes,x
2.0,"", -0.25 ,NaN,,2026-01-31 10:14,F,

,,,,,,,
3,,1234567890123456789.125,-0.0,0001-01-01,2026-01-31,TRUE,\\
4," two
lines\\",,,,,,
'''


def rules_for(folder, files, columns, options="", source=None):
    """`files` is the content of data.csv, or has that of each file by its name."""
    files = files if isinstance(files, dict) else {"data.csv": files}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet") and isinstance(content, str):
            duckdb.sql(content).write_parquet(str(folder / name))
        else:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    declared = f"data({columns})" if columns else "data"
    (folder / "rules.dl").write_text(f'input {declared} from "{source or next(iter(files))}" {options}. output data.')
    return folder / "rules.dl"


@pytest.mark.parametrize(
    ("text", "columns", "options"),
    [
        (SALES.replace("NaN", "inf"), COLUMNS, ""),
        ("b;a\r\nNA;1.5\r\n x ;2\r\n", "a: decimal(4, 1), b: text?", 'with (null: "NA")'),
        ('1\t"a"\n2\tb\n', "a: int, b: text", "with (header: false)"),
        ('a, b\n1, x\n2, "y, z"\n', "a: int, b: text", ""),
        ('"a","b"\n"1",""\n"2","x"\n', "a: int, b: text?", ""),
        (',a,b,c,c\r0,5" disk, "x" ,,\r', "a: text, b: text", ""),
        ({"data.tsv": "Lee, A\tx\nLee, B\ty\n"}, "a: text, b: text", "with (header: false)"),
        ('a\n"x"\n  \n\n\0y\0\n', "a: text?", 'with (quote: "")'),
        ({"data[1].csv": "a\nx\ufffd\n", "data1.csv": "a\ny\n"}, "a: text", ""),
        ("word\r\nsentence\r\nword\r\n", "word: text", ""),
        ({"data.facts": "x\ty\tz\n\nw\t\r\n"}, "a: text, b: text", ""),
    ],
    ids=[
        "every type",
        "semicolons",
        "no header",
        "spaces after commas",
        "all quoted",
        "odd headings",
        "commas between tabs",
        "one column",
        "a name like a pattern",
        "a row like the header",
        "facts",
    ],
)
def test_a_csv_file_gives_the_rows_that_it_gives_on_duckdb(spark, tmp_path, text, columns, options):
    rules = rules_for(tmp_path, text, columns, options)
    assert run_on_spark(spark, rules) == run(rules)


@pytest.mark.parametrize("line_ends", [[], ["\n", "\r\n", "\r"]], ids=["a line a row", "rows that span lines"])
def test_random_fields_are_split_as_written_in_a_file_of_many_blocks(spark, tmp_path, line_ends):
    rng, pieces = Random(1), ["a", "é", " ", ",", '"', "\\", "#", "'", "\t", *line_ends]
    rows = {(n, *("".join(rng.choices(pieces, k=rng.randrange(5))) or None for _ in "ab")) for n in range(500)}

    def spelt(cell):
        is_plain = not set(cell) & set(',"\r\n') and rng.random() < 0.8
        return cell if is_plain or not cell else '"' + cell.replace('"', '""') + '"'

    lines = (f"{n},{spelt(a or '')},{spelt(b or '')}" + rng.choice(["\n", "\r\n"]) for n, a, b in sorted(rows))
    rules = rules_for(tmp_path, "n,a,b\n" + "".join(lines), "n: int, a: text?, b: text?")
    spark.conf.set("spark.sql.files.maxPartitionBytes", 2000)
    try:
        assert run_on_spark(spark, rules) == {"data": rows} == run(rules)
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")


@pytest.mark.parametrize(
    ("text", "columns", "code"),
    [
        ("a\n1\n1.6\n", "a: int", "bad-value"),
        ("a\n0.125\n", "a: decimal(4, 2)", "bad-value"),
        ("a\n2026-02-30\n", "a: date", "bad-value"),
        ("a\n9007199254740993\n", "a: float", "bad-value"),
        ("a,b\n1,x\n2,\n", "a: int, b: text", "missing-value"),
        ("a,b\n1,x\n2,y,z\n", "a: int, b: text", "bad-row"),
        ('a,b\n1,"x\n2,y\n', "a: int, b: text", "bad-row"),
        ("a,bb\n1,2\n", "a: int, b: int", "missing-column"),
        ("a,a\n1,2\n", "a: int", "ambiguous-column"),
        ("a,b\nrent,100\nfuel,40\nTotal,140\n", "a: text, b: int", "total-row"),
        ("a,b,c\nname,kg,m\nx,1,2\ny,3,4\n", "a: text", "two-headers"),
        ({"data.facts": "x\ty\nz\n"}, "a: text, b: text?", "bad-row"),
        ({"data.parquet": b"a,b\n1,2\n"}, "a: int", "unreadable-data"),
    ],
)
def test_a_csv_file_is_refused_as_on_duckdb(spark, tmp_path, text, columns, code):
    rules = rules_for(tmp_path, text, columns)
    with pytest.raises(DataError) as caught:
        run_on_spark(spark, rules)
    assert caught.value.diagnostics[0].code == refusal(rules).diagnostics[0].code == code


@pytest.mark.parametrize(
    ("files", "source", "words"),
    [
        ("a;b\n1.234;x\n", None, "decimal mark"),
        (("a,b\n" + "1,x\n" * 200 + "1,café\n").encode("cp1252"), None, "not UTF-8"),
        ("a,b\n1,x\n".encode("utf-16-le"), None, "not UTF-8"),
        ("Sales\n\na,b\n1,x\n", None, "2 lines above its header"),
        ("a,b\n1,x\x1a", None, "0x1A"),
        ({"1.csv": "a,b\n1,x\n", "2.csv": "b,a\n2,3\n"}, "*.csv", "another header"),
        ({"1.csv": "a, b\n1, x\n", "2.csv": "a, b\n2,y\n"}, "*.csv", "only some files"),
        ({"1.csv": "a,b\n1,x\n", "_2.csv": "a,b\n2,y\n"}, "*.csv", "pass over _2.csv"),
        ({"data.facts": "1\tx\r2\ty\r"}, None, "carriage return"),
        ({"data.parquet": "SELECT 1 AS a, '2020-01-01'::TIMESTAMP_NS AS b"}, None, "nanoseconds"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_that_spark_might_misread_is_refused(spark, tmp_path, files, source, words):
    with pytest.raises(DataError, match=words):
        run_on_spark(spark, rules_for(tmp_path, files, "a: decimal, b: text", source=source))


def test_the_folders_of_a_partitioned_dataset_give_columns(spark, tmp_path):
    files = {f"run=1/zip=0{n}/part.parquet": f"SELECT {n} AS a" for n in (1, 2)}
    for columns, source, rows in (
        ("a: int, zip: text", "run=1/*/*.parquet", {(1, "01"), (2, "02")}),
        ("a: int, zip: int", "run=1/", {(1, 1), (2, 2)}),
        ("", "run=1/zip=01/*.parquet", {(1,)}),
    ):
        assert run_on_spark(spark, rules_for(tmp_path, files, columns, source=source)) == {"data": rows}
    with pytest.raises(DataError, match="column `zip`: Spark cannot infer"):
        run_on_spark(spark, rules_for(tmp_path, files, "", source="run=1/*/*.parquet"))


def test_a_frame_keeps_its_values_and_matches_by_name_or_position(spark):
    wide = spark.sql(
        "SELECT 2.0D AS `Unit Price`, 7 AS n, 0.1D AS share, DATE '2020-01-02' AS day, array(1, null) AS parts, "
        "named_struct('y', 'b', 'x', 1.0) AS pair, 'A' COLLATE UTF8_LCASE AS name, map(1, 2) AS other"
    )
    rules = """
        input wide(unit_price: int, n: float, share: decimal, day: timestamp, parts: list(int),
            pair: {x: int, y: text}, name: text).
        input edge(x: int, y: int). input free. input fee(x: decimal). fee(0.25).
        output wide, edge, free, fee, same.
        same(N) :- wide(name: N), N = a."""
    inputs = {
        "wide": wide,
        "edge": spark.sql("VALUES (1, 2), (1, 2)"),
        "free": spark.sql("SELECT 1.50 AS aB, null AS c"),
    }
    assert run_on_spark(spark, rules, inputs) == {
        "wide": {(2, 7.0, Decimal("0.1"), datetime(2020, 1, 2), (1, None), (("x", 1), ("y", "b")), "A")},
        "edge": {(1, 2)},
        "free": {(Decimal("1.50"), None)},
        "fee": {(Decimal("0.25"),)},
        "same": set(),
    }


@pytest.mark.parametrize(
    ("value", "rules", "words"),
    [
        ("1.5D", "input a(x: int). output a.", "does not fit `int`"),
        ("'7'", "input a(x: int). output a.", "holds string, not `int`"),
        ("9223372036854775807L", "input a(x: float). output a.", "does not fit `float`"),
        ("array(0.25)", "input a(x: list(decimal(3, 1))). output a.", "does not fit"),
        ("explode(array(1, 1))", "input a(x: int). total(sum(X)) :- a(X).", r"more than once: a\(1\)"),
        ("1 AS X, 2", "input a. output a.", "several columns that could be `x`"),
        ("named_struct('y', 1)", "input a. output a.", "declare the columns"),
        ("1", "input b(x: int). output b.", "no input `a`"),
    ],
)
def test_a_frame_that_does_not_fit_is_refused(spark, value, rules, words):
    with pytest.raises(Error, match=words):
        run_on_spark(spark, rules, {"a": spark.sql(f"SELECT {value} AS x")})


def test_from_a_table_to_parquet_and_back_to_a_table(spark, tmp_path):
    spark.sql("CREATE SCHEMA raw")
    try:
        spark.sql("SELECT 'ann' AS who, DATE '2020-01-01' AS since").write.saveAsTable("raw.job")
        rules = 'input job(who: text) from table "raw.job" during [since, ...). works(Who) :- job(Who). output works.'
        for _ in range(2):  # The second time replaces what the first wrote.
            lemmasql.spark.write_parquet(lemmasql.spark.run(spark, rules), tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == ["works.parquet"]
        written = duckdb.sql(f"FROM '{tmp_path}/works.parquet/*.parquet'").fetchall()
        assert written == [("ann", datetime(2020, 1, 1), None)]
        rules = RuleFile("input works temporal. now(W) :- works(W). output now.", facts=tmp_path)
        for day, rows in ((date(2019, 1, 1), set()), (date(2021, 1, 1), {("ann",)})):
            lemmasql.spark.save_tables(lemmasql.spark.run(spark, rules, as_of=day), "made")
            assert rows_of(spark.table("made.now")) == rows
        with pytest.raises(DataError, match="lemmasql did not make it"):
            lemmasql.spark.save_tables({"job": spark.range(1)}, "raw")
        assert {table.name for table in spark.catalog.listTables("made") if not table.isTemporary} == {"now"}
    finally:
        spark.sql("DROP SCHEMA raw CASCADE")
        spark.sql("DROP SCHEMA IF EXISTS made CASCADE")


def test_no_output_is_replaced_unless_all_could_be_written(spark, tmp_path):
    lemmasql.spark.write_parquet({"first": spark.range(1)}, tmp_path)
    (tmp_path / "_.lemmasql-0123456789ab.tmp").mkdir()  # as a killed job leaves it
    failing = {"first": spark.range(5), "second": spark.range(1).selectExpr("raise_error('no')::INT AS x")}
    with pytest.raises(Error, match=r"writing second\.parquet"):
        lemmasql.spark.write_parquet(failing, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["first.parquet"]
    assert duckdb.sql(f"FROM '{tmp_path}/first.parquet/*.parquet'").fetchall() == [(0,)]


def test_an_output_keeps_its_permissions_and_survives_an_interrupted_rename(spark, tmp_path, monkeypatch):
    (target := tmp_path / "first.parquet").touch(0o640)
    lemmasql.spark.write_parquet({"first": spark.range(1)}, f"file:{tmp_path}")
    assert target.stat().st_mode & 0o777 == 0o750
    rename = Path.rename

    def interrupted(path, to):
        if path.parent.name.startswith("_"):
            raise KeyboardInterrupt
        return rename(path, to)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lemmasql.spark.write_parquet({"first": spark.range(5)}, tmp_path)
    assert duckdb.sql(f"FROM '{target}/*.parquet'").fetchall() == [(0,)]


def test_the_first_rows_are_in_duckdbs_order_even_if_python_lacks_their_values(spark):
    frame = spark.sql("VALUES (null, null), (1, DATE '+10000-01-05')")
    assert lemmasql.spark.head(frame, 5)[2] == [(1, "+10000-01-05"), (None, None)]
    assert lemmasql.spark.head(spark.sql("SELECT INTERVAL '14' MONTH"), 5)[2] == [("INTERVAL '14' MONTH",)]


@pytest.mark.parametrize(("source", "code"), [('"none.parquet"', "missing-file"), ('table "none"', "missing-table")])
def test_a_source_that_is_not_there(spark, source, code):
    with pytest.raises(DataError, match=code):
        run_on_spark(spark, f"input a(x: int) from {source}. output a.")
