import csv
import gzip
import io
from datetime import date
from decimal import Decimal
from random import Random

import duckdb
import pytest

from lemmasql.syntax.tree import Declaration

DECLARED = "id: int, payer: text, amount: decimal, day: date, note: text?"
CLEAN = "id,payer,amount,day,note\n1,José,1234.50,2024-02-13,rent\n2,Zoë €,-0.25,2024-03-01,\n"
ROWS = [
    (1, "José", Decimal("1234.50"), date(2024, 2, 13), "rent"),
    (2, "Zoë €", Decimal("-0.25"), date(2024, 3, 1), None),
]
SAVED_AS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-be": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped-utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "empty-line-first": "\r\n" + CLEAN.replace("\n", "\r\n"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed-line-ends": CLEAN.replace("\n", "\r\n", 1),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal-commas": CLEAN.replace(",", ";").replace("1234.", "1.234.").replace(".50", ",50").replace(".25", ",25"),
    "thousands": CLEAN.replace("1234.50", '"1,234.50"').replace("-0.25", "(0.25)"),
    "day-first": CLEAN.replace("2024-02-13", "13/02/2024").replace("2024-03-01", "1/3/2024"),
    "month-first": CLEAN.replace("2024-02-13", "02/13/2024").replace("2024-03-01", "03/01/2024"),
    "month-names": CLEAN.replace("2024-02-13", "13-Feb-2024").replace("2024-03-01", '"March 1, 2024"'),
    "title": "Payments,,,,\nExported,2024-04-01,,,\n,,,,\n" + CLEAN,
    "crlf-title": ("Payments\n\n\n" + CLEAN).replace("\n", "\r\n"),
    "crlf-empty-lines-first": ("\n\n" + CLEAN).replace("\n", "\r\n"),
    "quoted-title": '"Payments\nof 2024"\n\n' + CLEAN,
    "sep-line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty-rows": CLEAN.replace("\n2", "\n\n,,,,\n2") + "\n\n",
    "line-of-spaces": CLEAN + "  \n",
    "headings": CLEAN.replace("id,payer", " ID ,Payer"),
    "all-quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "padded": CLEAN.replace(",", ", "),
    "trailing-separator": CLEAN.replace("\n", ",\n"),
    "empty-column": "".join("," + line for line in CLEAN.splitlines(keepends=True)),
}
MANY = "n,x\n" + "".join(f"{n},{n}\n" for n in range(5000))


@pytest.mark.parametrize("declared", [DECLARED, None])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_rows(read, form, declared):
    assert read(SAVED_AS[form], declared) == ROWS
    assert read.types == DECLARED.replace("decimal", "decimal(18, 2)")


@pytest.mark.parametrize("name", ["r[1].csv", "n=zz/it's *.csv", "é ?.CSV", "a\\b.csv", "plain.csv.gz"])
def test_a_path_is_only_a_path(read, name):
    read.save("r1.csv", "n\n9\n")
    assert read("n\n1\n", "n: int", name) == [(1,)]


def test_columns_match_by_name(read):
    assert read("extra,Unit Price,ID\nx,2,1\n", "n: row, id: int, unit_price: int") == [(1, 1, 2)]
    assert "did you mean `ammount`" in read.error("id,ammount\n1,2\n", "id: int, amount: int")
    assert "several columns" in read.error("Id,ID\n1,2\n", "id: int")


def test_a_file_with_no_header_says_so(read):
    assert "header: false" in read.error("1,2\n3,4\n", "a: int, b: int")
    assert "header: false" in read.error("1,2\n3,4\n")
    assert read("1,2\n3,4\n", "a: int, b: int", header="false") == [(1, 2), (3, 4)]
    assert read("a;1,5\nb;2,5\n", header="false") == [("a", Decimal("1.5")), ("b", Decimal("2.5"))]
    assert read('\ufeff"a,b",c\n', header="false") == [("a,b", "c")]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_some_columns_of_a_headerless_file(read, delimiter):
    content = "2B,410,AER,x\nZM,?,KZN,y\n".replace(",", delimiter)
    wanted = "column_3: text, n: row, column_1: text"
    assert read(content, wanted, header="false") == [("AER", 1, "2B"), ("KZN", 2, "ZM")]
    assert read(content, "column_4: text", header="false") == [("x",), ("y",)]
    assert read("", wanted, header="false") == []
    assert "line 2, column `column_2`" in read.error(content, "column_2: int", header="false")
    assert "4 columns, so there is no `column_5`" in read.error(content, "column_5: text", header="false")
    assert "named by position" in read.error(content, "airline: text, id: text", header="false")
    assert read("name,2023\nx,1\n") == [("x", 1)]


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("1,1.6", "line 5002, column `x`: `1.6` does not fit `int`"),
        ("1,15e-1", "line 5002, column `x`: `15e-1` does not fit `int`"),
        ("1,0x1G", "line 5002, column `x`"),
        ("1,0b11", "line 5002, column `x`"),
        ("1,1.23457E+15", "line 5002, column `x`"),
        ("1,9223372036854775808", "line 5002, column `x`"),
        ("\n\n1,", "line 5004, column `x` is empty"),
        ("1,NA", 'null: "NA"'),
        ("1,2,3", "line 5002 has 3 fields, not 2"),
        ("#note", "line 5002 has 1 field, not 2"),
        ('1,"2', "line 5002 has a quote that is not closed"),
        ("Total,9", "footer: 1"),
    ],
)
def test_a_late_bad_row_is_named(read, last, expected):
    assert expected in read.error(MANY + last + "\n", "n: int, x: int")


@pytest.mark.parametrize(
    ("last", "type", "value"),
    [
        ("1.625", "decimal(18, 3)", Decimal("1.625")),
        ("007", "text", "007"),
        ("", "int?", None),
        ("1e-3", "float", 0.001),
    ],
)
def test_a_late_value_decides_the_type(read, last, type, value):
    assert read(f"{MANY}1,{last}\n")[-1] == (1, value)
    assert read.types == f"n: int, x: {type}"


@pytest.mark.parametrize("before", ["n,x\n1,2\n", MANY], ids=["early", "late"])
def test_hexadecimal_is_a_number_only_where_one_is_declared(read, before):
    assert read(f"{before}1,0x1F\n", "n: int, x: int")[-1] == (1, 31)
    assert read(f"{before}1,0x1F\n", mixed="text")[-1] == (1, "0x1F")


def test_inference_does_not_hide_a_dirty_column_as_text(read):
    assert "line 5002, column `x`: `NA` does not fit `int`" in read.error(MANY + "1,NA\n")
    assert read("x\nNA\nnone\n") == [("NA",), ("none",)]
    units = "size,cost\nkg,$\n1,2\n3,4\n"
    assert "line 2 looks like a second header row" in read.error(units)
    assert len(read(units, header="true")) == 3


def test_late_evidence_counts(read):
    assert read("n,x\n" + "1,\n" * 300 + "1,5\n")[-1] == (1, 5)
    assert read("d\n" + "01/02/2024\n" * 300 + "01/13/2024\n")[0] == (date(2024, 1, 2),)
    assert read((MANY * 1 + "1,é\n").encode("cp1252"))[-1] == (1, "é")


def test_line_numbers_count_the_lines_of_quoted_fields(read):
    assert "line 5, column `n`" in read.error('Title\nnote,n\n"a\nb",1\nc,x\n', "n: int, note: text")


def test_options(read):
    assert read("a,b\n1,NA\n", "a: int, b: int?", null="NA") == [(1, None)]
    assert read("a,b\n1,2\n3,4\nTotal,6\n\n", footer="1") == [(1, 2), (3, 4)]
    assert read("x,y\na,b\n1,2\n", skip="1") == [(1, 2)]
    assert read('a:b\n"x" y:2\n', delimiter=":", quote="") == [('"x" y', 2)]
    assert read("a\nŁódź\n".encode("cp1250"), encoding="cp1250") == [("Łódź",)]
    assert "did you mean `delimiter`" in read.error("a\n1\n", delimeter=";")
    assert "true or false" in read.error("a\n1\n", header="maybe")
    assert "not text in `klingon`" in read.error("a\n1\n", encoding="klingon")


@pytest.mark.parametrize("content", ["a\n東京都\n".encode("gbk"), "a\nx\né\n".encode() + b"\xe9\n"])
def test_an_encoding_is_not_guessed(read, content):
    assert "with (encoding:" in read.error(content)


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("Wałęsa Łódź", "cp1250"),
        ("Dvořák Přerov", "cp1250"),
        ("Erdoğan Şahin Yeşil", "cp1254"),
        ("Müller Köln", "mac-roman"),
    ],
)
def test_accents_of_another_code_page_are_not_taken_for_western(read, names, encoding):
    content = "\n".join(["name", *names.split(), ""]).encode(encoding)
    assert "line 2 is not UTF-8" in read.error(content)
    assert read(content, encoding=encoding) == [(name,) for name in names.split()]


def test_broken_files(read):
    assert "is empty" in read.error("", "a: int")
    assert "cannot read" in read.error(gzip.compress(MANY.encode())[:-900], name="a.csv.gz")
    assert "did you mean `data.csv`" in read.error("date.csv", how=read.source)


def test_null_and_empty_text_differ(read):
    assert read('a,b\n"",\n,x\n,\n', "a: text?, b: text?") == [("", None), (None, "x"), (None, None)]
    assert read("a,b\n", "a: int, b: decimal") == []


def test_a_wide_file_is_read(read):
    assert read(",".join(f"c{n}" for n in range(1100)) + "\n" + "x," * 1099 + "1\n") == [("x",) * 1099 + (1,)]


@pytest.mark.parametrize("character", "x1")
@pytest.mark.slow
def test_a_long_row_is_read(read, character):
    cell = character * 3_000_000 + "x"
    assert read(f"a,b\n1,{cell}\n")[0][1] == cell


@pytest.mark.parametrize("seed", range(12))
def test_texts_come_back_as_python_wrote_them(read, seed):
    random = Random(seed)
    rows = [(n, *("w" + "".join(random.choices("a ,;\t|\"'\n\\#é", k=4)) + "w" for _ in "ab")) for n in range(30)]
    text = io.StringIO()
    csv.writer(text, delimiter=random.choice(",;\t|")).writerows([("n", "a", "b"), *rows])
    assert read(text.getvalue(), random.choice(["n: int, a: text, b: text", None])) == rows


def test_files_of_a_pattern_share_one_type(read):
    read.save("parts/1.csv", "a,b\n1,x\n")
    read.save("parts/2.csv", "b;a\ny;2,5\n")
    assert read.source("parts/*.csv") == [(1, "x"), (Decimal("2.5"), "y")]
    assert read.source("parts/*.csv", "b: text, n: row") == [("x", 1), ("y", 2)]
    assert "parts/2.csv, line 2" in read.error("parts/*.csv", "a: int", how=read.source)


def test_the_portable_query_reads_later_files_of_a_pattern(read):
    read.save("parts/1.csv", "a,b\n1,2\n")
    read.source("parts/*.csv", "a: int, b: int")
    read.save("parts/2.csv", "b,a\n4,3\n")
    assert read.plain.sql(read.portable).fetchall() == [(1, 2), (3, 4)]


@pytest.mark.parametrize("later", ["1.6,1.00", "1,1.005", ",1.00", "1,1.00,3", "1", "#x"])
def test_the_portable_query_raises_when_the_file_goes_bad(read, later):
    read("a,b\n1,2.50\n", "a: int, b: decimal")
    read.save("data.csv", f"a,b\n1,2.50\n{later}\n")
    with pytest.raises(duckdb.Error):
        read.plain.sql(f"SELECT count(*) FROM ({read.portable})").fetchall()


def test_an_input_with_no_source_looks_in_the_facts_folder(read):
    edge = Declaration("edge", read.columns("a: int, b: text?"))
    assert read.declaration(edge) == []
    assert "no file for `edge`" in read.error(edge, read.folder, how=read.declaration)
    read.save("edge.facts", "1\tx\n")
    assert read.declaration(edge, read.folder) == [(1, "x")]
    read.save("edge.csv.gz", "")
    assert "several files" in read.error(edge, read.folder, how=read.declaration)


@pytest.mark.parametrize("seed", range(12))
def test_a_long_file_is_mended_with_its_text_intact(read, seed):
    random = Random(seed)
    notes = ["plain", "a,b", 'say "x", ', *random.sample(["two\r\nlines", "one\rmore", '5" pipe', '"'], seed % 3)]
    rows = [(n, random.choice(notes if n > 160 else notes[:1])) for n in range(300)]
    ends = ["\n", "\r\n", "\r"][: 1 + seed % 4]

    def line(n, note):
        cell = note if note in ("plain", '5" pipe') else '"' + note.replace('"', '""') + '"'
        return f"{n},{cell}{random.choice(ends)}"

    table = "id,note\n" + "".join(line(*row) for row in rows)
    assert read(table, "id: int, note: text") == rows
    assert read(table + "\nTotal,300\n,\nPrinted today\n\n", "id: int, note: text", footer="2") == rows
    lines = len((table + "x").splitlines())
    assert f"line {lines}, column `id`" in read.error(table + "x,y\nTotal,1", "id: int", footer="1")
