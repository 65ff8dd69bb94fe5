"""The ways in which people write numbers, dates and truth values.

Each list runs from the plainest, and so the cheapest to read, to the most general. Patterns mean the same to Python
and to DuckDB.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache, partial
from typing import NamedTuple

from lemmasql.sql import text as sql


class Spelling(NamedTuple):
    """`rewrite` turns the SQL for a text that matches `pattern` into what DuckDB casts correctly.

    Two spellings of different `convention` may read the same text differently.
    """

    pattern: str
    rewrite: Callable[[str], str] = str
    convention: str = ""

    def accepts(self, text: str) -> bool:
        return re.fullmatch(self.pattern, text, re.ASCII) is not None

    def accepts_all(self, texts: Iterable[str]) -> bool:
        return all(map(re.compile(self.pattern, re.ASCII).fullmatch, texts))


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {sql.string(pattern)})"


SHEET_ERRORS = r"#n/a|#[a-z/0]+[!?]|#{2,}"
DASHES = "-\u2013\u2014"
MISSING = rf"(?i)n[/.]?a\.?|null|none|nil|nan|unknown|missing|tb[acd]|[{DASHES}]+|\?|\\N|{SHEET_ERRORS}"
NOTHING = Spelling(r"[^\s\S]")

EXPONENT = r"([eE][+-]?\d{1,3})?"
NOT_FINITE = r"[+-]?(?i:nan|inf|infinity)"
GROUP_MARKS = " '\u2019\xa0\u202f"
MINUS = "\u2212"
CURRENCIES = "$€£¥₹"
CODE = r"[+-]?0\d.*|\+[\d ]{7,}|\d+[eE]\d+|0[xX].*"  # text, unless it is declared a number


@cache
def _styled(point: str, group: str, currency: str) -> Spelling:
    """With grouped digits, and a minus and a currency sign in any of the places where accountants put them."""
    mark = f"[{group}{GROUP_MARKS}]"
    lakhs = r"(,\d\d)*" if group == "," else ""
    digits = rf"((\d+|[1-9]\d{{0,2}}{lakhs}({mark}\d{{3}})+)([{point}]\d*)?|[{point}]\d+)"
    sign = f"([ \xa0]*[{currency}][ \xa0]*)?" if currency else ""
    amount = f"{sign}{digits}{sign}"
    marks = sql.string(point + MINUS + group + GROUP_MARKS + currency)
    return Spelling(
        rf"{sign}([-+{MINUS}]?{amount}{EXPONENT}|\({amount}\)|{digits}-){sign}|{NOT_FINITE}",
        lambda text: rf"regexp_replace(translate({text}, {marks}, '.-'), '^\((.*)\)$|^(.*)-$', '-\1\2')",
        point,
    )


WHOLE = Spelling(r"[+-]?\d+")
PLAIN = Spelling(r"[+-]?(\d+(\.\d*)?|\.\d+)", convention=".")
SCIENTIFIC = Spelling(f"{PLAIN.pattern}{EXPONENT}|{NOT_FINITE}", convention=".")
HEXADECIMAL = Spelling(
    rf"0[xX][0-9a-fA-F]{{1,16}}|{WHOLE.pattern}",
    lambda text: f"if({text} ILIKE '0x%', TRY_CAST({text} AS UBIGINT)::VARCHAR, {text})",
)


def numbers(texts: Iterable[str]) -> list[Spelling]:
    """A column may have only one currency, since amounts in different currencies cannot be compared."""
    currency = "".join(re.findall(f"[{CURRENCIES}]", "".join(texts))[:1])
    return [WHOLE, PLAIN, SCIENTIFIC, _styled(".", ",", currency), _styled(",", ".", currency), HEXADECIMAL]


def to_number(text: str, spelling: Spelling) -> Decimal:
    if spelling is HEXADECIMAL:
        return Decimal(int(text, 16) if "x" in text.lower() else text)
    if spelling in (WHOLE, PLAIN):
        return Decimal(text)
    group = "." if spelling.convention == "," else ","
    bare = text.translate(str.maketrans("," + MINUS, ".-", group + GROUP_MARKS + CURRENCIES))
    return Decimal(re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", bare))


TRUE_FALSE = Spelling("(?i)true|false")
BOOLS = (TRUE_FALSE, Spelling("(?i)true|false|yes|no|[tfyn10]"))

SOUFFLE_NUMBERS = {
    "int32": Spelling(r"\s*[+-]?\d+"),
    "uint32": Spelling(r"\s*\+?\d+|0x[0-9a-fA-F]+|0b[01]+"),
    "float32": Spelling(rf"\s*({SCIENTIFIC.pattern})"),
}
SOUFFLE_NUMBERS |= {kind.replace("32", "64"): spelling for kind, spelling in SOUFFLE_NUMBERS.items()}

ISO_DAY = r"\d{4}-\d\d-\d\d"
DAY, MONTH = r"(?:[12]\d|3[01]|0?[1-9])", r"(?:1[0-2]|0?[1-9])"
SECONDS = r":[0-5]\d(:[0-5]\d(\.\d{1,6}0*)?)?"
ZONE = r"( ?(Z|UTC|GMT|[+-](0\d|1[0-5])(:?[0-5]\d)?))?"
CLOCK = rf"((T|,? +)(([01]?\d|2[0-3]){SECONDS}|(0?[1-9]|1[0-2]){SECONDS} ?[AP]M){ZONE})?"
MIDNIGHT = r"((T|,? +)(0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)( ?(Z|UTC|GMT|\+00(:?00)?))?)?"
MONTH_NAME = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DAYS = (
    (rf"\d{{4}}[-/.]{MONTH}[-/.]{DAY}", ["%Y %m %d"], ""),
    (rf"{DAY}[-/.]{MONTH}[-/.]\d{{4}}", ["%d %m %Y"], "day-first"),
    (rf"{MONTH}[-/]{DAY}[-/]\d{{4}}", ["%m %d %Y"], "month-first"),  # nobody writes this order with points
    (
        rf"{DAY}[-/. ]+{MONTH_NAME}[-/., ]+\d{{4}}|{MONTH_NAME}[. ]+{DAY},? \d{{4}}",
        ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"],
        "",
    ),
)
ISO_DATE = Spelling(ISO_DAY)
ISO_TIMESTAMP = Spelling(rf"{ISO_DAY}([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{{1,6}})?Z?)?)?")
COMPACT_DATE = Spelling(r"(19|20)\d{6}", lambda text: f"strptime({text}, '%Y%m%d')")


def _instant(day: str, formats: list[str], has_clock: bool, text: str) -> str:
    """The day, plus the clock time, less the offset from UTC."""
    words = f"regexp_replace(regexp_extract({text}, {sql.string(f'(?i)^(?:{day})')}), '[-/., ]+', ' ', 'g')"
    midnight = f"strptime({words}, {formats})"
    if not has_clock:
        return midnight
    clock = rf"coalesce(nullif(regexp_extract({text}, '\d+:\d\d(:\d\d(\.\d+)?)?'), ''), '0:00')::INTERVAL"
    noon = rf"({text} ILIKE '%PM%')::INTEGER - regexp_matches({text}, '(?i)[T ]12:.*[AP]M')::INTEGER"
    sign, hours, minutes = (rf"regexp_extract({text}, ':.*([+-])(\d\d):?(\d\d)?$', {group})" for group in (1, 2, 3))
    offset = f"({sign} || '1')::INTEGER * (('0' || {hours})::INTEGER * 60 + ('0' || {minutes})::INTEGER)"
    return f"({midnight} + {clock} + to_hours(12 * ({noon})) - to_minutes({offset}))"


def _counted(pattern: str, milliseconds: int, zero: str, has_clock: bool) -> Spelling:
    def rewrite(text: str) -> str:
        # A serial day is a binary fraction, which is exact only to about a millisecond.
        elapsed = f"to_microseconds(round({text}::DECIMAL(28, 12) * {milliseconds})::BIGINT * 1000)"
        return _whole_days(f"(TIMESTAMP '{zero}' + {elapsed})", has_clock)

    return Spelling(pattern, rewrite)


def _whole_days(instant: str, has_clock: bool) -> str:
    return instant if has_clock else f"CASE WHEN {instant} = {instant}::DATE THEN {instant} END"


def times(kind: str, option: str, inferring: bool) -> list[Spelling]:
    has_clock = kind == "timestamp"
    spellings = [ISO_TIMESTAMP if has_clock else ISO_DATE]
    clock = CLOCK if has_clock else "" if inferring else MIDNIGHT
    for day, formats, convention in DAYS:
        spellings.append(Spelling(f"(?i)(?:{day}){clock}", partial(_instant, day, formats, has_clock), convention))
    match option:
        case "excel" | "excel-1904":
            zero = "1899-12-30" if option == "excel" else "1904-01-01"
            return [_counted(r"\d{3,7}(\.\d+)?", 86_400_000, zero, has_clock), *spellings]
        case "epoch-seconds":
            return [_counted(r"-?\d{1,11}(\.\d{1,3}0*)?", 1_000, "1970-01-01", has_clock), *spellings]
        case "epoch-milliseconds":
            return [_counted(r"-?\d{1,14}(\.0*)?", 1, "1970-01-01", has_clock), *spellings]
        case _ if "%" in option:
            return [_formatted(option, has_clock), spellings[0]]
    return spellings if inferring else [*spellings, COMPACT_DATE]


def _formatted(format: str, has_clock: bool) -> Spelling:
    """The pattern need only tell this format from other spellings, since strptime checks the rest."""
    parts = {"%Y": r"\d{4}", "%z": r"[-+Z][\d:]*", "%f": r"\d{1,6}"} | dict.fromkeys(["%a", "%A", "%b", "%B"], r"\w+")
    pattern = "".join(
        parts.get(part, r"(\d\d?|[APap][Mm])") if len(part) > 1 else re.escape(part).replace("\\ ", " ")
        for part in re.findall(r"%-?.|.", format)
    )
    return Spelling(
        pattern,
        lambda text: _whole_days(f"make_timestamp(epoch_us(strptime({text}, {sql.string(format)})))", has_clock),
    )
