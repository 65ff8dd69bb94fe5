"""Calls of every function that Spark takes, and awkward values for each type of argument."""

import math
from datetime import date, datetime
from decimal import Decimal
from random import Random

from lemmasql.analysis.functions import OVERLOADS
from lemmasql.analysis.list_functions import ELEMENT, FORMS
from lemmasql.analysis.patterns import PATTERNS
from lemmasql.analysis.terms import call
from lemmasql.syntax import types
from lemmasql.syntax.intervals import BEGINNING, END
from lemmasql.syntax.tree import Const, Var
from lemmasql.syntax.types import BOOL, DATE, FLOAT, HUGEINT, INT, INT32, TEXT, TIMESTAMP, DecimalType, RecordType
from lemmasql.syntax.values import Record

MONEY, WIDE, FINE, SHARE = DecimalType(18, 2), DecimalType(38, 3), DecimalType(38, 19), DecimalType(2, 2)
INTS, TEXTS = types.list_of(INT), types.list_of(TEXT)
PAIR = RecordType((("a", INT.or_null()), ("b", TEXT)))
RNG = Random(1)


def decimals(*texts, digits, scale):
    sizes = [RNG.randint(digits // 2, digits) for _ in range(4)]
    random = [f"{RNG.choice('+-')}{RNG.randrange(10**size)}e-{scale}" for size in sizes]
    return [Decimal(text) for text in (*texts, *random)]


# The first few of each type serve calls with three or more variables.
VALUES = {
    INT: [0, 2, -1, 1, -3, 7, -(2**63), 2**63 - 1, 12, -18, 2020, 2**32, -(2**32), 2**32 - 1, 2**53 + 1, 100_001],
    INT32: [0, 2, -1, -(2**31), 2**31 - 1, -7],
    FLOAT: [0.0, -0.3, 2.5, math.nan, math.inf, -2.5, 3.545, 0.5, -1e-300, 1.7e308, -math.inf, 1e15, 1234.5678, 2e23],
    MONEY: decimals("0", "-0.25", "9999999999999999.99", "4.35", "0.05", "-12.50", "3", digits=18, scale=2),
    WIDE: decimals(
        "0", "-0.005", "9" * 34 + ".999", "-" + "7" * 35 + ".777", "2.5", "-18446744073709551616", digits=37, scale=3
    ),
    FINE: decimals("0", "1.0000000000000000001", "-0.3333333333333333333", "1e9", digits=38, scale=19),
    SHARE: decimals("0", "-0.5", digits=2, scale=2),
    HUGEINT: decimals("0", "-1", "9" * 38, str(2**63), digits=38, scale=0),
    TEXT: ["", "a", "é(\\😀b", "a,b,,c", ",", "ab", " a\u00a0", "A_c%", "%", "_", "ß İΣ", "a\n", "it's ${x}", "\ta\0"],
    BOOL: [True, False],
    DATE: [date(1, 1, 1), date(2024, 2, 29), date(9999, 12, 31), date(1582, 10, 10), date(2021, 1, 3)],
    TIMESTAMP: [
        *(
            datetime.min,
            datetime(2024, 2, 29, 13, 2, 3, 400),
            datetime.max,
            datetime(1969, 12, 31, 23, 59, 59, 500_000),
        ),
        *(datetime(2021, 1, 3), datetime(2021, 1, 4, 12), datetime(2020, 12, 27, 23), datetime(1582, 10, 10, 1)),
    ],
    types.BOUND: [BEGINNING, datetime(2024, 2, 29, 1, 2, 3), END, datetime(2025, 1, 31)],
    types.PERIOD: [("days", 0), ("days", -14), ("weeks", 100_000)],
    types.MONTHS: [("months", 0), ("months", -14), ("years", 1), ("years", 400_000)],
    types.INTERVAL: [("hours", 0), ("seconds", -90_001), ("minutes", 10**9)],
    INTS: [(), (1,), (2, None, 1, 2), (None,), (1, 2), (1, None), (2**63 - 1, 1, -5), (2**63 - 1, 1)],
    TEXTS: [(), ("b", None, "", "B"), (None,)],
    types.list_of(FLOAT): [(), (0.1, 0.2, None, 0.3), (1e16, 1.0, -1e16), (math.nan, math.inf)],
    types.list_of(MONEY): [(), (Decimal("0.25"), None, Decimal("-3"))],
    types.list_of(INTS): [(), ((1, None), None, (1, 2), ()), ((2,), (2,))],
    PAIR: [Record(a=1, b="x"), Record(a=None, b="x"), Record(a=None, b=""), Record(a=2, b="")],
}
SPELLINGS = """12|-7|+5| 12 |1.5|1.50|1.|.5|.|-|1e3|1E-2|1e400|1_000|1__0|0x1c0|0XFFFFFFFFFFFFFFFF|
0x00000000000000001|0x|1d|+-1|9223372036854775808|-9223372036854775808|007|-0|-0.0|inf|-Infinity|NaN|
-nan|١٢|12\n|\x0b1|0.1|true|FALSE| true|yes|N|t|1|0|on|2020-01-31|2020-1-3|2020-02-30|0000-01-01|
20200131| 2020-01-31 |2020-01-31 10:14|2020-01-31T10:14:59.1234|2020-01-31 1:02:03.123456000|
2020-01-31 10:14:59.1234567|2020-01-31 10:14Z|2020-01-31 10:14:00+01:30|2020-01-31 10:14 -08|
2020-01-31 10:14:00+013015|2020-01-31 10:14+01:30:15|2020-01-31 10:14+0130:15|
2020-01-31 10:14+01:3015|2020-01-31 24:00|2020-01-31 24:01|2020-01-31 23:60|2020-01-31 23:59:60|
2020-01-31 10:14 UTC|1e|1.5e+2|1_0.0_1|1.500|123456789012345678901234567890123456789||abc""".replace("|\n", "|").split(
    "|"
)
PHRASES = ["", "ab12 cd", "AB\n", "a\rb", "K\u212a\u017f s", "é_é a-b", "a\x0bb&", "aaa", "😀.x", "$1\\"]
REGEXES = [
    *("a", "^a.*", "b$", r"\d+", r"(\w)(\d)?", r"\s", r"\S+", r"[^\s\d]+", "[a-c&&b]", r"\ba", "(a|b)+?", "a.b", "^.$"),
    *(r"\.x\z", "(?i)k", "(?i)[^s]", "a{2}", r"[\]$\\]", r"(?:é|_)\W", r"\x41"),
]
PARTS = ["year", "quarter", "month", "week", "day", "hour", "minute", "Seconds"]
FORMATS = ["%Y-%m-%d %H:%M:%S.%f", "%y %-m %-d %j %B %b %A %a %I%p", "'{%%}\\"]
INEXACT_NUMBERS = "sin cos tan asin acos atan atan2 exp ln log2 log10 pow power cbrt"
INEXACT_TEXTS = "reverse strip_accents jaro_winkler_similarity strptime try_strptime"
VERSIONS = "version_compare version_key try_version_compare try_version_key"
JSON = "json_extract json_extract_string json_keys json_array_length json_type json_exists json_valid to_json"
REFUSED = set(f"{INEXACT_NUMBERS} {INEXACT_TEXTS} {VERSIONS} {JSON}".split())


class Among(list):
    """A text that takes these values, rather than the usual ones."""


def plain_calls():
    """Each is a name and its arguments, of which a type stands for a variable."""
    for name, signatures in OVERLOADS.items():
        if name not in REFUSED and name not in PATTERNS and not name.startswith(("souffle.", "$", "..")):
            for parameters in (signature.parameters for signature in signatures):
                if HUGEINT not in parameters and (name != "round" or len(parameters) == 1):
                    yield name, *parameters


def number_calls():
    for name in ("+", "-", "*", "/", "mod", "<", "=", "least"):
        yield from ((name, MONEY, other) for other in (MONEY, WIDE, INT, 3))
    yield from ((name, FINE, FINE) for name in ("+", "*", "/"))
    for type in (MONEY, WIDE, FINE, SHARE, HUGEINT):
        yield from (
            (name, type) for name in ("negate", "abs", "round", "floor", "ceil", "trunc", "int", "text", "float")
        )
    for places in (-2, 0, 1, 2, 5, 25):
        yield from (("round", type, places) for type in (MONEY, WIDE, FLOAT, INT))
        yield "trunc", MONEY, places
    yield from (("decimal", type, places) for type in (MONEY, WIDE, INT, FLOAT) for places in (0, 1, 4))
    yield from [("decimal", MONEY, 4, 2), ("int", FLOAT), ("float", INT), ("hugeint", MONEY), ("try_int", FLOAT)]
    yield from ((name, type, 3) for name in ("/", "mod") for type in (INT, FLOAT))
    for name in ("add", "sub", "mul", "div", "mod", "band", "bor", "bxor", "min", "max"):
        yield f"souffle.{name}", INT32, INT32
    yield from [
        ("souffle.neg", INT32),
        ("souffle.to_string", INT32),
        ("souffle.strlen", TEXT),
        ("souffle.to_number", INT32),
    ]
    yield from ((f"souffle.{name}", TEXT, TEXT) for name in ("add", "cat", "contains", "not_contains", "min"))


def text_calls():
    for name in ("int", "hugeint", "float", "bool", "date", "timestamp"):
        yield from ((prefix + name, Among(SPELLINGS)) for prefix in ("", "try_"))
    yield from [("decimal", Among(SPELLINGS), 1), ("try_decimal", Among(SPELLINGS), 3, 2), ("try_text", INT)]
    yield from (("text", type) for type in (INT, BOOL, DATE, TIMESTAMP, types.BOUND))
    yield from [("concat", TEXT, MONEY), ("concat", BOOL, DATE)]
    for pattern in REGEXES:
        yield from ((f"regexp_{name}", Among(PHRASES), pattern) for name in ("matches", "full_match", "extract"))
        yield from [("regexp_extract_all", Among(PHRASES), pattern), ("regexp_extract", Among(PHRASES), pattern, 2)]
        yield "regexp_replace", Among(PHRASES), pattern, r"<\01$\\>"
        yield "regexp_replace", Among(PHRASES), pattern, "{}", "g"
    yield "regexp_replace", Among(PHRASES), r"(\w)(\d)?", r"\2\1", "g"
    yield from [("regexp_replace", Among(PHRASES), "b*", "-"), ("regexp_matches", Among(PHRASES), "^[a-z]+ S", "i")]
    for part in PARTS:
        yield from [("date_trunc", part, DATE), ("date_trunc", part, TIMESTAMP), ("date_part", part, TIMESTAMP)]
        yield "date_diff", part, TIMESTAMP, TIMESTAMP
    yield from (("strftime", TIMESTAMP, format) for format in FORMATS)


def structure_calls():
    kinds = {"list": INTS, "element": INT, "int": INT, "text": "; "}
    yield from ((name, *map(kinds.get, form[:-1])) for name, form in FORMS.items() if name != ELEMENT)
    for type in (TEXTS, types.list_of(INTS), types.list_of(FLOAT)):
        yield from ((f"list_{name}", type) for name in ("sort", "reverse_sort", "min", "max", "distinct"))
    yield from (("list_sum", types.list_of(type)) for type in (INT, FLOAT, MONEY))
    yield from [
        ("flatten", types.list_of(INTS)),
        ("array_to_string", TEXTS, ","),
        ("in", INT, INTS),
        ("[]", INT, MONEY),
    ]
    yield from [
        ("[|]", INT, INTS),
        ("{}", "a", INT, "b", TEXT),
        ("[i]", PAIR, "a"),
        ("list_concat", INTS, types.list_of(MONEY)),
    ]
    for type in (INTS, PAIR, FLOAT, TEXT):
        names = ("=", "!=", "<", "<=", ">", ">=", "least", "greatest", "nullif", "coalesce")
        yield from ((name, type, type) for name in names)
    yield from [("if", BOOL, INT, MONEY), ("and", BOOL, BOOL), ("or", BOOL, BOOL), ("not", BOOL), ("is_null", PAIR)]


def cases():
    """Each call, with the values of its variables."""
    for name, *given in (*plain_calls(), *number_calls(), *text_calls(), *structure_calls()):
        args, values = [], {}
        for argument in given:
            if isinstance(argument, int | str):
                args.append(Const(argument, INT if isinstance(argument, int) else TEXT))
            else:
                type = TEXT if isinstance(argument, Among) else argument
                args.append(Var(f"x{len(values)}", type.or_null()))
                values[args[-1]] = argument if isinstance(argument, Among) else VALUES[type]
        yield call(name, *args), {var: [None, *(own[:7] if len(values) > 2 else own)] for var, own in values.items()}
