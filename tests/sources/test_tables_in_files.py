"""Where the table starts and ends, and which of its columns are numbers or dates."""

import json
import warnings
from datetime import date
from decimal import Decimal
from io import BytesIO
from zipfile import ZipFile

import duckdb
import pytest
import xlsxwriter

from lemmasql.errors import DataWarning
from lemmasql.sources.readers.excel_xml import counts_from_1904


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def as_sheet(read, text, **options):
    with xlsxwriter.Workbook(read.folder / "a.xlsx", {"strings_to_numbers": True, **options}) as book:
        sheet = book.add_worksheet()
        for number, line in enumerate(text.split(" / ")):
            sheet.write_row(number, 0, line.split(","))


@pytest.mark.parametrize(
    ("text", "declared"),
    [
        ("company / Acme / Bolt / Cobalt, Inc / Dune, Ltd / Elm, LLC", None),
        ("company / Acme /  / Cobalt, Inc / Dune, Ltd", None),
        ("company / Cobalt,Inc / Dune,Ltd", None),
        ("note / plain / a;b / c;d / e;f", None),
        ("street / Main St / Oak Rd, north / Elm St, 5 / Pine Av, 7", None),
        ("name,age / ann,3 /  / team,size,city / a,4,x / b,5,y / c,6,z", None),
        ("ann,one / who,amt / cy,3", "who: text, amt: int"),
        ("ann,1 /  / who,amt", "who: text, amt: int"),
        ("ann,1 / who,amt,note / cy,3,x", "who: text, amt: int"),
        ("name, / ann, / bo,x / cy,y", None),
        ("ann,1 / bo,2 / who,amt / cy,3", "who: text, amt: int"),
        ("ann,1 /  / who,amt / cy,3", "who: text, amt: int"),
        ("ann, / who,amt / cy,3", "who: text, amt: int?"),
        ("ann,NA / who,amt / cy,3", "who: text, amt: int"),
        ("ann,,1 / who,note,amt / cy,x,3", "amt: int"),
        ("ann,rome / who,city / cy,oslo", "who: text, city: text"),
        ("ann / bo / name / cy", "name: text"),
        ("who,amount / ann,1 / who,amt / cy,3", "who: text, amt: int"),
    ],
)
def test_a_row_that_could_be_data_is_not_a_title(read, text, declared):
    assert "may be part of the table" in (message := read.error(lines(text), declared))
    assert "with (skip: " in message


@pytest.mark.parametrize("declared", [None, "who: text, amt: int"])
@pytest.mark.parametrize("title", ["Payments", "Payments,", "Payments / Q1 / ", "# v2 / # EUR"])
def test_a_title_is_still_left_out(read, title, declared):
    assert read(lines(f"{title} / who,amt / ann,1 / bo,5"), declared) == [("ann", 1), ("bo", 5)]


@pytest.mark.parametrize("title", ["Staff list", "Staff list,", "Unit:,sales / Site:,north / "])
def test_a_title_over_words_alone_is_left_out(read, title):
    assert read(lines(f"{title} / name,city / ann,rome"), "name: text, city: text") == [("ann", "rome")]
    if ":" not in title:
        assert read(lines(f"{title} / name,city / ann,rome")) == [("ann", "rome")]


TOTALS = [
    "item,amount / rent,100.00 / fuel,40.00 / Payments Total,140.00",
    "item,amount / rent,10 / fuel,20 / Total payments,30",
    "item,amount / rent,100 / fuel,40 / Yhteensä,140",
    "item,amount / rent,1.25 / fuel,2.25 / المجموع,3.50",
    "item,amount / rent,1 / fuel,2 / 合計,3",
    "item,amount / rent,3 / fuel,4 / ,7",
    "item,amount / rent,50 / fuel,50 / ,100",
    "item,amount / rent,5 / fuel,4 / food,9 / Altogether,18",
    "item,amount / rent,500 / refund,-120 / Net,380",
    "item,amount / a,1 / b,2 / Subtotal,3 / c,4 / Subtotal,4 / Total of all,7",
    "item,amount / rent,100 / fuel,40 / All,140 / Printed today,",
    "amount / 1250 / 437 / 1687",
    "item,amount / a,100 / b,100 / Altogether,200",
    "item,amount / Rent,10 / Fuel,20 / Amount due,30",
    "item,amount / Rent,100.00 / Fuel,40.00 / Spent in March,140.00",
    "item,amount / rent,100 / fuel,200 / Xyzzy,300",
    "item,amount / Rent,12.50 / Fuel,7.25 / Xyzzy,19.75",
    "item,amount / a,33.33 / b,33.33 / c,33.33 / all,100.00",
    "item,amount / a,100 / b,-100 / net total,0",
    "item,amount / a,100 / b,40 / Total (EUR),141",
    "day,item,amount / 2026-01-01,rent,100 / 2026-01-02,fuel,40 / 2026-01-31,Overall,140",
    "year,item,amount / 2026,rent,100 / 2026,fuel,40 / 2026,All,140",
    "day,amount / 2026-01-02,100 / 2026-01-03,40 / ,140",
    "item,amount,rate / a,7,1.5 / b,9,2 / c,4,3 / d,8,1 / e,6,2 / All,34,1.9",
]
ORDINARY = [
    "amount / 1 / 2 / 3",
    "line,words,x,last,rowid,filename / 1,2,3,4,5,a / 6,7,8,9,1,b",
    "item,amount / a,10 / b,20 / c,30",
    "item,amount / a,1 / b,2 / ,3",
    "item,amount,balance / Opening balance,100,100 / pay,40,140 / pay,60,200",
    "who,year,n / Ann,2026,1 / All Saints,2026,7",
    "invoice,status,amount / a,paid,10 / b,paid,20 / c,due,30",
    "id,item / 1,open / 2,shut / 3,all done",
    "item,amount / Winter,10 / Spring,20 / Summer,30",
    "item,amount / Shell,20 / TotalEnergies,10",
    "item,amount / Aisne,5 / Oise,9 / Somme,7",
    "id,who,amount / 1,Ann,100 / 2,Bo,150 / 3,Cy,250",
    "note,who,pay / ,b,10 / ,c,20 / ,a,30",
    "item,amount / a,2 / b,3 / c,5",
    "item,amount / a,100.00 / b,100.00",
    "item,amount / a,50.00 / b,50.00 / c,100.00",
    "item,amount / a,0 / b,0 / c,0",
    "item,amount / a,500 / b,-500 / c,0",
    "item,amount / Alien,3 / Brazil,9 / Total Recall,7",
    "item,amount,balance / a,100,100 / b,40,140 / c,140,280",
    "item,amount,balance / a,100,100 / b,40,140 / c,60,200 / paid,200,0",
    "day,amount / 2026-01-02,100 / 2026-01-03,40 / 2026-01-04,140",
]


@pytest.mark.parametrize("text", TOTALS)
@pytest.mark.slow
def test_a_total_is_caught_however_it_is_worded(read, text):
    assert "total-row" in read.error(lines(text))
    assert "total-row" in read.error(lines(text), "amount: decimal?")
    assert len(read(lines(text), footer="0")) == text.count(" / ")
    as_sheet(read, text)
    assert "total-row" in read.error("a.xlsx", how=read.source)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_rows_are_no_total(read, text):
    with warnings.catch_warnings(action="error"):
        assert len(read(lines(text))) == text.count(" / ")


@pytest.mark.parametrize(
    "text",
    [
        "who,amount / Ann,100 / Bo,150 / Cy,250",
        "parent,child,share / a,b,0.60 / a,c,0.40 / b,d,1.00",
        "n / 1 / 2 / 3 / 4 / 10",
        "id,n / 1,3 / 2,0 / 3,1 / 4,2 / 5,4 / 6,10",
    ],
)
def test_a_sum_that_may_be_chance_loads_with_a_warning(read, text):
    with pytest.warns(DataWarning, match="was read as data"):
        assert len(read(lines(text))) == text.count(" / ")


@pytest.mark.parametrize(
    ("text", "option", "count"),
    [
        ("a,100 / b,40 / Total,140 / Average,70", "footer", "2"),
        ("a,100 / b,40 / Sum,140 / VAT,28 / Tip,5", "footer", "3"),
        ("Total,140 / a,100 / b,40", "subheaders", "1"),
    ],
)
def test_a_total_need_not_be_the_last_row(read, text, option, count):
    assert f"with ({option}: {count})" in read.error(content := lines(f"item,amount / {text}"))
    assert read(content, **{option: count}) == [("a", 100), ("b", 40)]


@pytest.mark.parametrize("text", [text for text in TOTALS if text.startswith("item,amount /")])
@pytest.mark.parametrize("location", ["data.csv", "*.csv"])
@pytest.mark.slow
def test_a_compiled_script_catches_a_later_total(read, text, location):
    for name in ("data.csv", "last.csv"):
        read.save(name, "item,amount\nrent,1.50\n")
    read.source(location, "item: text?, amount: decimal?")
    read.save("data.csv", lines(text))
    with pytest.raises(duckdb.Error, match="looks like a total"):
        read.plain.sql(f"SELECT count(*) FROM ({read.portable})").fetchall()
    assert "last row of data.csv" in read.error(location, "item: text?, amount: decimal?", how=read.source)


def test_a_total_is_reported_before_its_missing_label_and_above_a_footer(read):
    assert "total-row" in read.error(lines("item,amount / rent,100 / fuel,40 / ,140"), "item: text, amount: int")
    with pytest.warns(DataWarning, match="add 1 to `footer`"):
        read(lines("item,amount / rent,100 / fuel,40 / Total,140 / Printed today"), footer="1")


@pytest.mark.parametrize(
    ("before", "after", "options"),
    [
        ("a,b / x,y", "a,c / x,y", {}),
        ("a,b / x,y", "a, b / x, y", {}),
        ("a,b / x,y", '"a","b" / "x",""', {}),
        ("a,b / x,y", "a,b / x,y / Total,3", {}),
        ("a,b / x,y", "a,b / x,y\x1a", {}),
        ("a ,b / x,y", "b,a  / y,x", {}),
        (",a,b / 0,x,y", ",b,a / 0,y,x", {}),
        ("Title / a,b, / x,y,", "a,b, / x,y, / z,z,", {}),
        ("a,b / 1,2 / x,y", "b,a / 2,1 / y,x", {"subheaders": "1"}),
        ('{"a": "x"}', '{"a": "x", "b": "y"}', {"format": "json"}),
        ('{"a": "x", "b": "y"}', '{"a": "x", "B": "y"}', {"format": "json"}),
        ('{"a": "x", "b": "y"}', '{"a": "x"} / 7', {"format": "json"}),
    ],
)
def test_a_compiled_script_raises_rather_than_give_other_rows(read, before, after, options):
    read(lines(before), "a: text?, b: text?", **options)
    read.save("data.csv", lines(after))
    with pytest.raises(duckdb.Error):
        read.plain.sql(read.portable).fetchall()


def test_a_compiled_script_numbers_many_rows_in_order(read):
    read("n\n1\n", "line: row, n: int")
    read.save("data.csv", "n\n" + "".join(f"{n}\n" for n in range(1, 300_000)))
    assert read.plain.sql(f"SELECT count(*), bool_and(line = n) FROM ({read.portable})").fetchall() == [(299_999, True)]


def test_a_compiled_script_does_not_miss_a_new_file(read):
    read.save("1.csv", "a,b\n1,2\n")
    read.save("2.csv", "a;b\n3;4\n")
    read.source("*.csv")
    read.save("3.csv", "a,b\n5,6\n")
    with pytest.raises(duckdb.Error, match="other files"):
        read.plain.sql(read.portable).fetchall()


@pytest.mark.parametrize(
    ("days", "format"),
    [
        (["28.01.26", "03.02.26"], "%d.%m.%y"),
        (["1/28/26", "2/3/26"], "%m/%d/%y"),
        (["28-Jan-26", "03-Feb-26"], "%d-%b-%y"),
        (["2026年1月28日", "2026年2月3日"], "%Y年%m月%d日"),
        (["28. 1. 2026", "3. 2. 2026"], "%d. %m. %Y"),
        (["Wed, 28 Jan 2026", "Tue, 03 Feb 2026"], "%a, %d %b %Y"),
    ],
)
def test_dates_in_an_unknown_spelling_are_not_text(read, days, format):
    content = "day;who\n" + "".join(f"{day};ann\n" for day in days)
    assert "with (dates:" in read.error(content)
    assert read(content, dates=format) == [(date(2026, 1, 28), "ann"), (date(2026, 2, 3), "ann")]
    assert read(content, mixed="text") == [(day, "ann") for day in days]


@pytest.mark.parametrize(
    ("usual", "stray"),
    [
        (["1.50", "2.50", "80.00"] * 33, "about 80.00"),
        (["1.50"] * 400, "12.5O"),
        (["1", "2", "80"] * 33, "about 80"),
        (["1", "2"], "x"),
        (["2026-01-02"] * 99, "soon"),
        (["2026-01-02"] * 99, "03.02.2026"),
        (["", "", "1.50", "2.50"], "free"),
    ],
)
@pytest.mark.parametrize("is_first", [False, True])
def test_strays_are_counted_by_rows(read, usual, stray, is_first):
    content = "x;y\n" + "".join(f"{text};a\n" for text in ([stray, *usual] if is_first else [*usual, stray]))
    assert f"`{stray}` does not fit" in read.error(content)


def test_numbers_that_start_after_the_sample_count(read):
    assert "`pending` does not fit" in read.error("x\n" + "pending\n" * 160 + "1.50\n" * 900)


@pytest.mark.parametrize("texts", ["1 2 4a", "1 2 X", "1 2 3 Senate Senate", "5% 12%", "£1 $2.50", "1.1 1.2 1.2.1"])
def test_numbers_that_may_be_codes_stay_text_with_a_warning(read, texts):
    with pytest.warns(DataWarning, match="looks like numbers"):
        assert read("code\n" + texts.replace(" ", "\n")) == [(text,) for text in texts.split()]


@pytest.mark.parametrize(
    "text",
    [
        "month / Jan 2026 / Feb 2026",
        "day / 28.01. / 03.02.",
        "day / 28.01.26 / 03.02.26 / 32.13.26",
        "price / 9.50 EUR / 10.00 EUR",
        "sku / 1001 / 1002 / misc",
        "version / 1.2 / 1.10 / 2.0rc1",
    ],
)
def test_figures_that_no_type_holds_stay_text_with_a_warning(read, text):
    with pytest.warns(DataWarning, match="makes it text"):
        assert read(lines(text)) == [(cell,) for cell in text.split(" / ")[1:]]


@pytest.mark.parametrize("days", ["28 de enero de 2026", "28.01.2026.", "20260128T101400", "26/2/3"])
def test_more_spellings_of_a_date_are_not_text(read, days):
    assert "does not fit `date`" in read.error(f"day\n{days}\n")


@pytest.mark.parametrize(
    "texts",
    [
        "3.11.10 3.12.11",
        "10-20-30 11-21-31",
        "01067 10115 80331",
        "a b 3",
        "10.0.0.1 10.0.0.2",
        "1.2.10 1.3.11 2.0.1",
        "20-45-67 40-47-84",
    ],
)
def test_plain_text_gets_no_warning(read, texts):
    with warnings.catch_warnings(action="error"):
        assert read("code\n" + texts.replace(" ", "\n")) == [(text,) for text in texts.split()]


@pytest.mark.parametrize(
    "text", ['a,b / 3,1.50 / "1,2",2.50 / 7,3.25', 'a,b / 3,x / "1,2",y / 7,z', "a;b / 3;1.50 / 1,2;2 / 7;3"]
)
def test_a_list_of_numbers_is_not_a_fraction(read, text):
    assert "`1,2` may be a fraction or a list" in read.error(lines(text))
    assert [row[0] for row in read(lines(text), mixed="text")] == ["3", "1,2", "7"]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ('id,Q1 / Response ID,Rate us from 1 to 5 / "{""ImportId"":""id""}","{""ImportId"":""QID1""}" / a,4 / b,5', 2),
        ("id,Q1,Q2 / Who,Question 1,Question 2 / a,4, / b,5,2 / c,,3", 1),
        ("id,Q1,Q2,Q3 / Who,Age,Rank,Day / a,4,1,2026-01-02 / b,5,,", 1),
        ("id,Q1 / Who,Age / text,years / a,4 / b,5", 2),
    ],
)
def test_further_header_rows_are_not_data(read, text, count):
    assert f"with (subheaders: {count})" in read.error(lines(text))
    assert read(lines(text), "id: text, q1: int?", subheaders=str(count))[:2] == [("a", 4), ("b", 5)]


@pytest.mark.parametrize("declared", [None, "id: int, name: text?, tons: int?"])
@pytest.mark.parametrize("end", ["\r\n\x1a", "\x1a", "\r\n\x1a\r\n"])
def test_padded_null_markers_and_an_end_mark(read, declared, end):
    content = f'id,name,tons\r\n1,"Ann",-0- \r\n2,-0- ,5\r\n7, -0-,-0-{end}'
    assert read(content, declared, null="-0-") == [(1, "Ann", None), (2, None, 5), (7, None, None)]
    assert read(f"name\r\nann{end}") == [("ann",)]


@pytest.mark.parametrize("before", [1, 300])
def test_rows_may_leave_out_their_last_fields(read, before):
    content = "a,b,c\n" + "1,x,y\n" * before + "2\n3,x\n4,x,y\n"
    assert "with (ragged: true)" in read.error(content)
    assert read(content, ragged="true")[-3:] == [(2, None, None), (3, "x", None), (4, "x", "y")]


@pytest.mark.parametrize(
    "value",
    ['{"n":12345678901234567890.123}', "[0.10,1e400,-0.0]", '{"a":{"b":[1.10,"2.50\\"3"]},"4":5}', '[1,"x",1.50]'],
)
def test_nested_json_keeps_every_digit(read, value):
    assert read(f'{{"a": {value}, "z": "no 7"}}', name="a.json") == [(value, "no 7")]


def test_a_json_number_is_not_confused_with_a_nested_one(read):
    content = '{"b": {"n": 0.10000000000000000001}, "n": 0.10000000000000000002, "f": -Infinity}'
    assert read(content, "n: decimal, f: float", "a.json") == [(Decimal("0.10000000000000000002"), float("-inf"))]


def test_amounts_in_json_strings_are_text_with_a_warning(read):
    with pytest.warns(DataWarning, match="`amount` looks like numbers"):
        assert read('{"id": "7", "amount": "9.50"}', name="a.json") == [("7", "9.50")]


def test_one_wide_object_among_narrow_ones(read):
    wide = {f"k{n}": n + 0.5 for n in range(150)}
    assert read('{"a": 1}\n' * 150 + json.dumps(wide), name="a.jsonl")[-1] == (None, *wide.values())


@pytest.mark.parametrize(("name", "encoding"), [("Dvořák", "cp1250"), ("Doğan", "cp1254")])
def test_a_guessed_code_page_shows_how_it_was_read(read, name, encoding):
    content = f"name\n{name}\n".encode(encoding)
    with pytest.warns(DataWarning, match=name.encode(encoding).decode("cp1252")):
        read(content)
    with warnings.catch_warnings(action="error"):
        assert read(content, encoding=encoding) == [(name,)]
        assert read("name\nJosé Müller\n".encode("cp1252")) == [("José Müller",)]
        assert read("cost\n£5\n".encode("cp1252")) == [(5,)]


@pytest.mark.parametrize(
    ("part", "content", "expected"),
    [
        ("content.xml", b'<table:null-date table:date-value="1904-01-01"/>', True),
        ("content.xml", b'<table:null-date/><table:table-cell office:date-value="1904-01-01"/>', False),
        ("xl/workbook.bin", b"\x83\x01\0\x99\x01\x0c\x21\0\x01\0" + bytes(8), True),
        ("xl/workbook.bin", b"\x83\x01\0\x99\x01\x0c\x20\0\x01\0" + bytes(8), False),
    ],
)
def test_other_kinds_of_workbook_may_start_in_1904(part, content, expected):
    with ZipFile(stream := BytesIO(), "w") as book:
        book.writestr(part, content)
    assert counts_from_1904(stream) == expected


@pytest.mark.parametrize(("serial", "options"), [(45292, {}), (43830, {"date_1904": True})])
def test_serial_days_count_from_the_start_of_their_workbook(read, serial, options):
    as_sheet(read, f"day / {serial}", **options)
    assert read.source("a.xlsx", "day: date", dates="excel") == [(date(2024, 1, 1),)]
