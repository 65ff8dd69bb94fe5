"""Conversions between types. Spark's own casts round and guess, so each is guarded as DuckDB's are."""

from __future__ import annotations

from lemmasql.analysis.conversions import may_lose_digits
from lemmasql.analysis.signatures import Signature
from lemmasql.spark.sql.times import in_our_era, micros
from lemmasql.spark.sql.values import (
    FIRST,
    LAST,
    Inexact,
    beyond,
    cast,
    in_template,
    let,
    map_parts,
    try_cast,
    type_name,
)
from lemmasql.sql.functions.templates import Template
from lemmasql.syntax.tree import Call
from lemmasql.syntax.types import DATE, FLOAT, INT, TIMESTAMP, Type, is_structured

SPACE = r"[\t\n\f\r ]*"
DIGITS = r"\d+(?:_\d+)*"
FLOAT_TEXT = rf"(?i)[+-]?(?:(?:{DIGITS}(?:\.(?:{DIGITS})?)?|\.{DIGITS})(?:e[+-]?{DIGITS})?|inf|infinity|nan)"
DAY = r"\d{4}-\d\d?-\d\d?"
CLOCK = r"[T ](\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d{1,6})?)(?:(?<=\.\d{6})0*)?)?"
ZONE = r"Z| UTC| ?([+-])([01]\d|2[0-3])(?::?([0-5]\d)(?:(?<=:\d\d):([0-5]\d))?)?|( [A-Z][a-z]+/[\w/-]+)"
SURE_DIGITS = 15  # Java prints the fewest digits that give a float back only if there are no more than these.


def _matched(pattern: str, group: int = 1, space: str = SPACE) -> str:
    """The argument without the spaces around it, or null if it does not match."""
    whole = rf"\A{space}({pattern}){space}\z"
    return f"nullif(regexp_extract({{0}}, {in_template(whole)}, {group}), '')"


def to_text(value: str, type: Type) -> str:
    if type.kind in ("float", "period", "months", "interval"):
        remedy = "make it a decimal first, as in `decimal(round(X, 2), 2)`" if type.kind == "float" else ""
        raise Inexact(f"the text of {'a float' if type.kind == 'float' else 'a length of time'}", remedy)
    plain = f"{value}::STRING"
    if type.kind == "decimal" and type.scale == type.precision:
        return f"replace({plain}, '0.', '.')"
    if type.kind == "bound":
        ends = f"WHEN {FIRST} THEN '-infinity' WHEN {LAST} THEN 'infinity'"
        return f"CASE {value} {ends} ELSE {in_our_era(value, plain)} END"
    return in_our_era(value, plain) if type.kind in ("date", "timestamp") else plain


def _float_to_decimal(value: str, target: Type) -> str:
    """The digits that the float prints. Where those are more than Java is sure to get right, the job stops."""
    printed = f"format_string('%.{SURE_DIGITS - 1}e', {value})"
    exact = let("_d", try_cast(printed, target), f"CASE WHEN _d::DOUBLE = {value} THEN _d END")
    fits = f"{try_cast(value, target)}::DOUBLE = {value}"
    refusal = beyond(f"a decimal made from a float of more than {SURE_DIGITS} digits")
    return f"CASE WHEN {try_cast(printed, FLOAT)} = {value} THEN {exact} WHEN {fits} THEN {refusal} END"


def converted(value: str, source: Type, target: Type) -> str:
    """Null where digits would be lost."""
    if source.kind == "null":
        return cast("NULL", target)
    if is_structured(source) and may_lose_digits(source, target):
        raise Inexact("narrowing the numbers in a list or record", "give both the same type")
    if is_structured(source) and source.required != target.required:
        return map_parts(value, source, target, converted)
    if type_name(source) == type_name(target):
        return value
    if source.kind == "float" and target.kind == "decimal":
        return _float_to_decimal(value, target)
    if not may_lose_digits(source, target):
        return cast(value, target)
    is_kept = f"{try_cast(try_cast(value, target), source)} = {value}"
    below = f" AND {value} < {2**63}D" if source.kind == "float" else ""
    return f"CASE WHEN {is_kept}{below} THEN {try_cast(value, target)} END"


def _cast(_call: Call, signature: Signature) -> str:
    return converted("{0}", signature.parameters[0], signature.result)


_HEXADECIMAL = f"conv({_matched('0[xX]0*([0-9a-fA-F]{1,16})', 2)}, 16, 10)"


def _to_decimal(call: Call, signature: Signature) -> str:
    source, target = signature.parameters[0], signature.result
    if source.kind not in ("text", "null") and not may_lose_digits(source, target):
        return try_cast("{0}", target)  # It may still have too many digits before the point.
    if source.kind != "text":
        return _cast(call, signature)
    digits = _matched(rf"[+-]?\d*(?:\.\d{{0,{target.scale}}}0*)?")
    return try_cast(digits if target.scale else f"coalesce({_HEXADECIMAL}, {digits})", target)


def _timestamp_of_text() -> str:
    def part(group: int) -> str:
        return _matched(f"({DAY})(?:{CLOCK}(?:{ZONE})?)?", group)

    def seconds(hours: int) -> str:
        units = ((hours, 3600), (hours + 1, 60), (hours + 2, 1))
        return " + ".join(f"coalesce({part(group)}::DECIMAL(8, 6), 0) * {unit}" for group, unit in units)

    offset = f"if({part(6)} = '-', -1, 1) * ({seconds(7)})"
    instant = f"{micros(try_cast(part(2), DATE))} + ((_clock - {offset}) * 1000000)::BIGINT"
    time = let(
        "_clock", seconds(3), f"CASE WHEN _clock <= 86400 THEN {cast(f'timestamp_micros({instant})', TIMESTAMP)} END"
    )
    return f"if({part(10)} IS NOT NULL, {beyond('a time with the name of a zone')}, {time})"


def _concatenation(_call: Call, signature: Signature) -> str:
    texts = (to_text(f"{{{position}}}", type) for position, type in enumerate(signature.parameters))
    return f"concat_ws('', {', '.join(texts)})"


_WHOLE = _matched(r"[+-]?\d+")
_FLOAT = _matched(FLOAT_TEXT, space=r"\s*")
CONVERSIONS: dict[str, Template] = {
    "cast int date #narrow #widen": _cast,
    "decimal hugeint": _to_decimal,
    "text": lambda _, signature: to_text("{0}", signature.parameters[0]),
    "concat": _concatenation,
    "float timestamp": "{0}",
    "int: text": try_cast(f"coalesce({_HEXADECIMAL}, {_WHOLE})", INT),
    "float: text": f"(regexp_replace({_FLOAT}, '(?i)_|[+-](?=nan)', '')::DOUBLE + 0D)",
    "bool: text": f"try_cast({_matched('(?i)true|false|yes|no|[tfyn10]', space='')} AS BOOLEAN)",
    "date: text": try_cast(_matched(DAY), DATE),
    "timestamp: text": _timestamp_of_text(),
}
