"""Our functions in DuckDB's SQL."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.conversions import may_lose_digits
from lemmasql.analysis.functions import ATTEMPTS
from lemmasql.analysis.signatures import LONGEST_MADE, Signature
from lemmasql.sql.functions.json_text import JSON
from lemmasql.sql.functions.lists import LISTS
from lemmasql.sql.functions.records import RECORDS
from lemmasql.sql.functions.souffle import FUNCTORS
from lemmasql.sql.functions.templates import Template, table, template_of
from lemmasql.sql.functions.time_text import timestamp_by_format, timestamp_of_text
from lemmasql.sql.functions.versions import VERSIONS
from lemmasql.sql.text import type_name
from lemmasql.syntax.tree import Call, Const

# DuckDB has these under the same name, with the same arguments and meaning.
SAME = """
    abs atan cbrt degrees gcd lcm pi isnan isinf isfinite coalesce nullif least greatest concat length array_to_string
    lower upper trim ltrim rtrim reverse strip_accents md5 sha256 starts_with ends_with strpos levenshtein
    jaro_winkler_similarity left right substring substr replace split_part regexp_matches regexp_full_match
    regexp_extract regexp_extract_all regexp_replace year quarter month week day dayofweek dayofyear isodow hour minute
    second dayname monthname last_day epoch make_date date_trunc date_diff strftime
"""
HEXADECIMAL = "0[xX][0-9a-fA-F]+"
# The float nearest to 7.09 / 2 is just below 3.545, so it would round down to 3.54. Multiplying by a hair more than 1
# puts it past the half. That is left out for a number so large that the hair would reach the digits that are kept.
NUDGE = "CASE WHEN abs({0}) < pow(10, 14 - greatest({1}, 0)) THEN 1.0000000000000004e0 ELSE 1 END"


def unscaled(exact: str, places: int) -> str:
    """A number of so many places as a whole float, which is exact up to 15 digits."""
    return f"round({exact}::DOUBLE * 1e{places})" if places else f"{exact}::DOUBLE"


def _count_within_limit(length: str) -> str:
    """The second argument, or null if the text that it makes would be too long."""
    return f"(CASE WHEN {length} <= {LONGEST_MADE} THEN greatest({{1}}, 0) END)"


def _arithmetic(call: Call, signature: Signature) -> str:
    """DuckDB makes a timestamp of a date that is moved by some months or days."""
    return f"({{0}} {call.function} {{1}})" + ("::DATE" if signature.result.kind == "date" else "")


def _division(call: Call, signature: Signature) -> str:
    """As floats 4.35 and 0.05 are both inexact, and give 86.99999999999999. The whole numbers 435 and 5 give 87."""
    dividend, divisor = "{0}", "nullif({1}, 0)" if signature.fault else "{1}"
    if call.function == "/" and (decimals := [type for type in signature.parameters if type.kind == "decimal"]):
        dividend, divisor = (unscaled(side, max(type.scale for type in decimals)) for side in (dividend, divisor))
    operator = {"/": "/", "div": "//", "mod": "%"}[call.function]
    return f"({dividend} {operator} {divisor}{' + 0' if signature.result.kind == 'float' else ''})"


def _to_places(call: Call, signature: Signature) -> str:
    places = call.args[1]
    assert isinstance(places, Const)
    return f"{call.function}({{0}}, {places.value})::{type_name(signature.result)}"


def _cast(_call: Call, signature: Signature) -> str:
    source, target = signature.parameters[0], signature.result
    if type_name(source) == type_name(target) and source.kind != "null":
        return "{0}"
    # DuckDB's own cast of the float 1.1 to 20 places ends in 16384.
    through = "::VARCHAR" if source.kind == "float" and target.kind == "decimal" else ""
    cast = f"{{0}}{through}::{type_name(target)}"
    return f"CASE WHEN {cast} = {{0}} THEN {cast} END" if may_lose_digits(source, target) else cast


def _as_integer(call: Call, position: int) -> str:
    """The argument in 32 bits, which a small constant has without a cast."""
    argument = call.args[position]
    if isinstance(argument, Const) and isinstance(argument.value, int) and 0 <= argument.value < 2**31:
        return str(argument.value)
    return f"{{{position}}}::INTEGER"


def _to_decimal(call: Call, signature: Signature) -> str:
    if signature.parameters[0].kind != "text":
        return _cast(call, signature)
    pattern = rf"'^\s*[+-]?\d*(\.\d{{{{0,{signature.result.scale}}}}}0*)?\s*$'"
    digits = f"regexp_extract({{0}}, {pattern})"
    if not signature.result.scale:
        hexadecimal = rf"TRY_CAST(regexp_extract({{0}}, '^\s*({HEXADECIMAL})\s*$', 1) AS UBIGINT)::VARCHAR"
        digits = f"coalesce({hexadecimal}, {digits})"
    return f"{digits}::{type_name(signature.result)}"


def _attempt(call: Call, signature: Signature) -> str:
    return f"TRY({template_of(replace(call, function=call.function.removeprefix('try_')), signature, DUCKDB)})"


def _bitwise(call: Call, signature: Signature) -> str:
    form = {"bitwise_and": "({} & {})", "bitwise_or": "({} | {})", "bitwise_xor": "xor({}, {})"}[call.function]
    if signature.result.kind == "int":
        return form.format("{0}", "{1}")
    return f"{form.format('{0}::HUGEINT', '{1}::HUGEINT')}::{type_name(signature.result)}"


def _connective(call: Call, _signature: Signature) -> str:
    return "(" + f" {call.function.upper()} ".join(f"{{{n}}}" for n in range(len(call.args))) + ")"


def _by_nullability(plain: str, nullable: str) -> Template:
    return lambda call, _: nullable if call.args[0].type.nullable else plain


_OWN: dict[str, Template] = {
    SAME: "@({all})",
    "= != < <= > >= like ilike": "({0} @ {1})",
    "and or": _connective,
    # A condition that is unknown for a null does not hold, so its negation does.
    "not": _by_nullability("(NOT {0})", "({0} IS NOT TRUE)"),
    "is_null": "({0} IS NULL)",
    "if": "CASE WHEN {0} THEN {1} ELSE {2} END",
    "in": _by_nullability("list_contains({1}, {0})", "CASE WHEN {0} IS NOT NULL THEN list_contains({1}, {0}) END"),
    "[]": "[{all}]",
    "..: int, int": "generate_series({0}, {1})",
    "..: date, date": "(SELECT day::DATE FROM generate_series({0}, {1}, INTERVAL 1 DAY) AS days(day))",
    # Numbers. Adding 0 turns a negative zero into a plain one.
    "+ - *": _arithmetic,
    "+ -: date, int": lambda call, _: f"({{0}} {call.function} {_as_integer(call, 1)})",
    "*: float, float": "({0} * {1} + 0)",
    "/ div mod": _division,
    "div: decimal, decimal": "({0}::HUGEINT // nullif({1}, 0)::HUGEINT)::DECIMAL(38, 0)",
    "bitwise_and bitwise_or bitwise_xor": _bitwise,
    "to_hex": "(if({0} < 0, '-', '') || lower(to_hex(abs({0}::HUGEINT))))",
    "negate": "(-{0})",
    "negate: float": "(0 - {0})",
    "sign": "sign({0})::BIGINT",
    "round floor ceil trunc: int": "{0}",
    "round floor ceil trunc radians: float": "(@({0}) + 0)",
    "round floor ceil trunc: decimal": "@({0})",
    "round: int, int": "round({0}, {1}::INTEGER)",
    "round: float, int": f"(round({{0}} * {NUDGE}, {{1}}::INTEGER) + 0)",
    "round trunc: decimal, int": _to_places,
    # DuckDB answers NaN or infinity where we want a fault.
    "sin cos tan asin acos atan2 sqrt exp ln log2 log10 pow power": (
        "list_filter([@({all}) + 0], lambda result: isfinite(result))[1]"
    ),
    # Texts.
    "repeat": f"repeat({{0}}, {_count_within_limit('length({0})::DOUBLE * {1}')})",
    "lpad rpad": f"@({{0}}, {_count_within_limit('{1}')}::INTEGER, {{2}})",
    "string_split": "CASE WHEN {1} IS NOT NULL THEN string_split({0}, {1}) END",
    "regexp_extract: text, text, int": "regexp_extract({0}, {1}, {2}::INTEGER)",
    # Dates and times.
    "$today": "make_timestamp(epoch_us(now()))::DATE",
    "days weeks months years": lambda call, _: f"to_{call.function}({_as_integer(call, 0)})",
    "hours minutes seconds": "to_@({0})",
    "date_trunc: text, date": "date_trunc({0}, {1})::DATE",
    "date_part": "floor(date_part({0}, {1}))::BIGINT",
    "strptime": timestamp_by_format(),
    # Conversions. DuckDB's own casts round '1.6' to 2, read '+-1' as -1, and drop the offset of a time.
    "cast int bool date": _cast,
    "decimal hugeint": _to_decimal,
    " ".join(ATTEMPTS): _attempt,
    "text": "{0}::VARCHAR",
    "float timestamp": "{0}",
    "int: int": "{0}",
    "int: text": rf"regexp_extract({{0}}, '^\s*([+-]?\d+|{HEXADECIMAL})\s*$', 1)::BIGINT",
    "float: text": "(replace({0}, '+-', '?')::DOUBLE + 0)",
    "date: text": r"regexp_extract({0}, '^\s*\d{{4}}-\d\d?-\d\d?\s*$')::DATE",
    "timestamp: text": timestamp_of_text(),
    "timestamp #closed: bound": "CASE WHEN isfinite({0}) THEN {0} END",
    # Intervals.
    "#inside": "({1} <= {0} AND {0} < {2})",
    "#during": "({0} < {1})",
    "#limit": "CASE WHEN ({0} > {1}) IS NOT TRUE THEN true END",
    "#closed_list": "list_transform({0}, lambda bound: CASE WHEN isfinite(bound) THEN bound END)",
    "#start": "{0}.valid_from",
    "#end": "{0}.valid_to",
    "#value": "{0}.value",
    # The optimiser's own.
    "#lesser #earliest": "least({all})",
    "#greater #latest": "greatest({all})",
    "#in_part": "(hash({0}) % {2}::UBIGINT = {1})",
    "#narrow #widen": _cast,
    "#word": "({0} >> 6)",
    "#bit": "(1::UBIGINT << ({0} & 63)::UBIGINT)",
    "#byte": "(({0} >> ({1} * 8)::UBIGINT) & 255)::INTEGER",
    "#both": "({0} & {1})",
    "#without": "({0} & (~{1}))",
    "#any_bit": "({0} != 0)",
    "#has_bit": "(({0} >> {1}) & 1 = 1)",
    "#member": "({0} * 64 + {1} * 8 + {2})",
}
DUCKDB = {
    **table(_OWN),
    **table(LISTS),
    **table(RECORDS),
    **table(JSON),
    **table(VERSIONS),
    **table(FUNCTORS, "souffle."),
}
