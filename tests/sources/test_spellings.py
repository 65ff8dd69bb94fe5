from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from random import Random

import pytest
from pyarrow import table

from lemmasql.errors import DataError
from lemmasql.sources import parse_value
from lemmasql.syntax import types


def column(*texts):
    return "x;y\n" + "".join(f"{text};a\n" for text in texts)


@pytest.mark.parametrize(
    ("type", "texts", "expected"),
    [
        ("int", ["007", "+1", " 2 ", "3.0", "1e3"], [7, 1, 2, 3, 1000]),
        ("int", ["1,234,567", "(12)", "5-", "\u22123", "12,34,567"], [1234567, -12, -5, -3, 1234567]),
        ("int", ["1 234", "1'000"], [1234, 1000]),
        ("decimal", ["1.234", "1,5"], [1234, Decimal("1.5")]),
        ("decimal", ["1.234", "0.125"], [Decimal("1.234"), Decimal("0.125")]),
        ("decimal", ["1.5E-3", ".5"], [Decimal("0.0015"), Decimal("0.5")]),
        ("decimal", ["1234567890123456789012.123456789"], [Decimal("1234567890123456789012.123456789")]),
        ("decimal(4, 1)", ["1.50", "999"], [Decimal("1.5"), 999]),
        (
            "decimal",
            ["$1,234.50", "-$5", "($7.25)", " $ (1.00)", "3"],
            [Decimal("1234.5"), -5, Decimal("-7.25"), -1, 3],
        ),
        ("decimal", ["1.234,50 €", "-2,00\xa0€"], [Decimal("1234.5"), -2]),
        ("float", ["1,5", "-inf", "2,5E+10"], [1.5, float("-inf"), 2.5e10]),
        ("bool", ["TRUE", "no", "1"], [True, False, True]),
        ("date", ["01.02.2024"], [date(2024, 2, 1)]),
        ("date", ["2024/1/2", "2024-01-03 00:00:00"], [date(2024, 1, 2), date(2024, 1, 3)]),
        ("date", ["05/05/2024"], [date(2024, 5, 5)]),
        ("date", ["20240102"], [date(2024, 1, 2)]),
        ("timestamp", ["2024-01-02", "2024-01-02T03:04:05Z"], [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5)]),
        ("timestamp", ["1/13/2024 12:30 AM"], [datetime(2024, 1, 13, 0, 30)]),
    ],
)
def test_spellings(read, type, texts, expected):
    assert [x for (x,) in read(column(*texts), f"x: {type}")] == expected


@pytest.mark.parametrize(
    ("type", "text"),
    [
        ("decimal(4, 1)", "1.25"),
        ("decimal(4, 2)", "125.50"),
        ("decimal(4, 1)", "125e-2"),
        ("decimal", "nan"),
        ("decimal", "0." + "1" * 39),
        ("decimal", "5%"),
        ("int", "1_000"),
        ("int", "1,5"),
        ("float", "1e999"),
        ("bool", "2"),
        ("date", "2024-02-30"),
        ("date", "2024-01-02 10:00"),
        ("date", "01/02/24"),
        ("date", "infinity"),
        ("timestamp", "2024-01-02 10:00:00.1234567"),
        ("timestamp", "2024-01-02 10:00 CET"),
    ],
)
def test_a_value_is_never_rounded(read, type, text):
    assert f"line 2, column `x`: `{text}` does not fit" in read.error(column(text), f"x: {type}")


@pytest.mark.parametrize(
    ("text", "type", "option", "setting", "expected"),
    [
        ("1.234", "decimal", "decimal", ",", 1234),
        ("1,234", "float", "decimal", ",", 1.234),
        ("01/02/2024", "date", "dates", "month-first", date(2024, 1, 2)),
        ("01/02/24", "date", "dates", "%d/%m/%y", date(2024, 2, 1)),
        ("45292", "date", "dates", "excel", date(2024, 1, 1)),
        ("45292.5", "timestamp", "dates", "excel", datetime(2024, 1, 1, 12)),
        ("1700000000", "timestamp", "dates", "epoch-seconds", datetime(2023, 11, 14, 22, 13, 20)),
    ],
)
def test_an_error_names_the_option_that_settles_it(read, text, type, option, setting, expected):
    assert f"with ({option}:" in read.error(column(text), f"x: {type}")
    assert read(column(text), f"x: {type}", **{option: setting}) == [(expected,)]


@pytest.mark.parametrize(
    ("type", "usual", "odd"),
    [
        ("decimal", "$5.00", "€5.00"),
        ("decimal(9, 2)", "5.00", "5.001"),
        ("int", "15", "15e-1"),
        ("date", "2024-01-02", "  24-01-02"),
        ("date", "2024-01-02", "20244-01-2"),
        ("timestamp", "2024-01-02 10:00:00", "  24-01-02 10:00:00"),
    ],
)
def test_a_value_past_the_sample_is_checked_as_strictly(read, type, usual, odd):
    assert f"line 302, column `x`: `{odd.strip()}`" in read.error(column(*[usual] * 300, odd), f"x: {type}").replace(
        "`  ", "`"
    )


@pytest.mark.parametrize("before", [9, 300])
@pytest.mark.parametrize(("usual", "stray"), [("{}.50", "about 5"), ("1{:03}-01-02", "soon"), ("{}.50", "\uff15")])
def test_a_stray_word_does_not_turn_amounts_or_dates_into_text(read, usual, stray, before):
    content = column(*map(usual.format, range(1, before)), stray)
    assert f"line {before + 1}, column `x`: `{stray}` does not fit" in read.error(content)
    assert read(content, mixed="text")[-1] == (stray, "a")


def test_other_columns_and_the_delimiter_settle_a_doubt(read):
    assert read("a;b\n1.234;0,5\n") == [(1234, Decimal("0.5"))]
    assert read("a,b\n01/02/2024,13/02/2024\n") == [(date(2024, 2, 1), date(2024, 2, 13))]
    assert read('a,b\n1.234,"1,234"\n') == [(Decimal("1.234"), 1234)]
    assert "line 3" in read.error(column("13/02/2024", "02/13/2024"), "x: date")


@pytest.mark.parametrize(
    ("texts", "type"),
    [
        (["1", "-2"], "int"),
        (["1", "2.50"], "decimal(18, 2)"),
        (["£1", "£2.50"], "decimal(18, 2)"),
        (["£1", "$2.50"], "text"),
        (["9" * 20], "decimal(38, 0)"),
        (["9" * 40], "text"),
        (["1.5", "NaN"], "float"),
        (["007"], "text"),
        ([*"123456789", "4a"], "text"),
        (["1.1", "1.2", "1.3", "1.4", "1.4.1"], "text"),
        (["+4930123456"], "text"),
        (["12E3"], "text"),
        (["Nan"], "text"),
        (["yes"], "text"),
        (["True", ""], "bool?"),
        (["2024-01-02", "2024-01-02 10:00"], "timestamp"),
        ([""], "text?"),
    ],
)
def test_inference(read, texts, type):
    read(column(*texts))
    assert read.types == f"x: {type}, y: text"


@pytest.mark.parametrize(
    "format",
    ["%Y-%m-%dT%H:%M:%S.%f%z", "%d/%m/%Y %H:%M:%S.%f %z", "%m/%d/%Y %I:%M:%S.%f %p %z", "%d %B %Y %H:%M:%S.%f%z"],
)
def test_timestamps_go_to_utc(read, format):
    random = Random(format)
    instants = [
        (datetime(1960, 1, 1, tzinfo=UTC) + timedelta(microseconds=random.randrange(3 * 10**15))).astimezone(
            timezone(timedelta(minutes=30 * random.randint(-24, 28)))
        )
        for _ in range(300)
    ]
    rows = read(column(*(instant.strftime(format) for instant in instants)), "x: timestamp")
    assert rows == [(instant.astimezone(UTC).replace(tzinfo=None),) for instant in instants]


def test_parse_value():
    assert parse_value("12", types.INT) == 12
    assert parse_value("0.125", types.DECIMAL) == Decimal("0.125")
    assert parse_value(" x ", types.TEXT) == " x "
    assert parse_value("null", types.DATE.or_null()) is None
    assert parse_value("2026-01-01T10:00+02:00", types.TIMESTAMP) == datetime(2026, 1, 1, 8)
    for text, type in [("1.5", types.INT), ("", types.INT), ("01/02/2026", types.DATE), ("maybe", types.BOOL)]:
        with pytest.raises(DataError):
            parse_value(text, type)


def test_no_source_brings_a_negative_zero(read):
    for rows in (
        read(column("-0"), "x: float"),
        *(read.frame(data, "x: float") for data in ([-0.0], table({"x": [-0.0]}))),
    ):
        assert repr(rows) == "[(0.0,)]"
