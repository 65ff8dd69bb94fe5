"""The functions on dates, times and intervals. The session's time zone is UTC while they run."""

from __future__ import annotations

import re

from lemmasql.analysis.signatures import Signature
from lemmasql.spark.sql.numbers import ATTEMPTED
from lemmasql.spark.sql.values import FIRST, LAST, Inexact, beyond, cast, constant_text, in_template, let, try_cast
from lemmasql.sql.functions.templates import Template
from lemmasql.syntax.tree import Call
from lemmasql.syntax.types import DATE, TIMESTAMP

DAYS_OF_TIMESTAMPS = 106_751_991  # on each side of 1970
SECONDS = {"second": 1, "minute": 60, "hour": 3_600, "day": 86_400, "week": 604_800}
MONTHS = {"month": 1, "quarter": 3, "year": 12}
FIELDS = {
    **{name: f"{name}({{0}})" for name in ("year", "quarter", "month", "day", "dayofyear", "hour", "minute", "second")},
    "week": "weekofyear({0})",
    "dayofweek": "(dayofweek({0}) - 1)",
    "isodow": "(weekday({0}) + 1)",
}
FORMATS = {"Y": "yyyy", "y": "yy", "m": "MM", "-m": "M", "d": "dd", "-d": "d", "j": "DDD", "B": "MMMM", "b": "MMM"}
FORMATS |= {"A": "EEEE", "a": "EEE", "H": "HH", "I": "hh", "p": "a", "M": "mm", "S": "ss", "f": "SSSSSS"}


def micros(time: str) -> str:
    return f"unix_micros({time}::TIMESTAMP)"


def is_finite(bound: str) -> str:
    return f"({bound} > {FIRST} AND {bound} < {LAST})"


def in_our_era(time: str, sql: str) -> str:
    """The engines write years of other than four digits in different ways."""
    return f"if(year({time}) < 1 OR year({time}) > 9999, {beyond('the text of a year outside 1 to 9999')}, {sql})"


def _day(number: str, most: int) -> str:
    return let("_day", number, f"CASE WHEN _day BETWEEN {-most} AND {most} THEN date_from_unix_date(_day::INT) END")


def _moved(call: Call, signature: Signature) -> str:
    """A date or time plus or minus a length of time, in either order."""
    is_swapped = signature.parameters[0] != signature.result
    time, length = ("{1}", "{0}") if is_swapped else ("{0}", "{1}")
    attempt, kind = ATTEMPTED[call.function], signature.parameters[0 if is_swapped else 1].kind
    if kind == "int":
        return _day(f"{attempt}(unix_date({time})::BIGINT, {length})", 2**31 - 2)
    if signature.result == DATE:
        days = f"{attempt}(unix_date({time})::BIGINT, extract(DAY FROM {length}))"
        return _day(days if kind == "period" else f"unix_date({attempt}({time}, {length}))", DAYS_OF_TIMESTAMPS)
    moved = let("_t", f"{attempt}({time}, {length})", f"CASE WHEN {is_finite('_t')} THEN _t END")
    if signature.result == TIMESTAMP:
        return moved
    return f"CASE WHEN {is_finite(time)} THEN {moved} WHEN {length} IS NOT NULL THEN {time} END"


def _length(call: Call, signature: Signature) -> str:
    unit = call.function.removesuffix("s")
    one = f"INTERVAL '{MONTHS[unit]}' MONTH" if unit in MONTHS else f"INTERVAL '{SECONDS[unit]}' SECOND"
    return f"try_multiply({cast(one, signature.result)}, {{0}})"


def _part_of(call: Call, *known: str) -> str:
    given = constant_text(call, 0, "part")
    if (part := given.lower().removesuffix("s")) not in known:
        raise Inexact(f'`{call.function}` of "{given}"', f"use one of {', '.join(known)}")
    return part


def _difference(call: Call, _signature: Signature) -> str:
    part = _part_of(call, *MONTHS, *SECONDS)

    def count(time: str) -> str:
        if part in MONTHS:
            return f"year({time})::BIGINT * {12 // MONTHS[part]} + (month({time}) - 1) div {MONTHS[part]}"
        unit = f"{SECONDS['day' if part == 'week' else part] * 10**6}L"
        return f"({micros(time)} - pmod({micros(time)}, {unit})) div {unit}"

    return f"((({count('{2}')}) - ({count('{1}')})) div {7 if part == 'week' else 1})"


def _formatted(call: Call, _signature: Signature) -> str:
    pieces = []
    for code, plain in re.findall(r"%(-?.)|([^%]+)", constant_text(call, 1, "format"), re.DOTALL):
        if code and code != "%" and code not in FORMATS:
            raise Inexact(f"`strftime` with `%{code}`", f"use only %{', %'.join(FORMATS)}")
        pieces.append(f"date_format({{0}}, '{FORMATS[code]}')" if code in FORMATS else in_template(plain or "%"))
    return in_our_era("{0}", f"concat(left({{0}}::STRING, 0), {', '.join(pieces or [repr('')])})")


def _epoch_of_interval() -> str:
    seconds = "{0}::DECIMAL(38, 6)"
    return f"((extract(DAY FROM {{0}}) * 86400L)::DOUBLE + (({seconds} % 86400) * 1000000)::DOUBLE / 1e6D)"


_MAKE_DATE = "concat(if({0} < 0, '-', ''), lpad(abs({0})::STRING, 7, '0'), '-', {1}, '-', {2})"
_LENGTHS = ("period", "months", "interval")
TIMES: dict[str, Template] = {
    **{f"+ -: {time}, {by}": _moved for time in ("date", "timestamp", "bound") for by in (*_LENGTHS, "int")},
    **{f"+: {by}, {time}": _moved for time in ("date", "timestamp", "bound") for by in _LENGTHS},
    "-: date, date": "(unix_date({0})::BIGINT - unix_date({1}))",
    "-: timestamp, timestamp": f"try_multiply(INTERVAL '0 00:00:00.000001' DAY TO SECOND, "
    f"try_subtract({micros('{0}')}, {micros('{1}')}))",
    "days weeks months years hours minutes seconds": _length,
    **{name: f"{sql}::BIGINT" for name, sql in FIELDS.items()},
    "dayname": "date_format({0}, 'EEEE')",
    "monthname": "date_format({0}, 'MMMM')",
    "last_day": "last_day({0}::DATE)",
    "epoch: timestamp": f"({micros('{0}')}::DOUBLE / 1e6D)",
    "epoch: interval": _epoch_of_interval(),
    "make_date": f"CASE WHEN {{0}} BETWEEN -5877640 AND 5881579 THEN {try_cast(_MAKE_DATE, DATE)} END",
    "date_trunc": lambda call, own: cast(f"date_trunc('{_part_of(call, *MONTHS, *SECONDS)}', {{1}})", own.result),
    "date_part": lambda call, _: FIELDS[_part_of(call, *FIELDS)].format("{1}") + "::BIGINT",
    "date_diff": _difference,
    "strftime": _formatted,
    # Intervals.
    "isfinite: bound": is_finite("{0}"),
    "isinf: bound": f"(NOT {is_finite('{0}')})",
    "timestamp #closed: bound": f"CASE WHEN {is_finite('{0}')} THEN {{0}} END",
    "#closed_list": f"transform({{0}}, _bound -> CASE WHEN {is_finite('_bound')} THEN _bound END)",
}
