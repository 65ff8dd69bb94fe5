"""The SQL that reads a column of a source as its declared type, with a test for the values that do not fit."""

from __future__ import annotations

from typing import Any, NamedTuple

from lemmasql.analysis.conversions import may_lose_digits
from lemmasql.errors import DataError, Diagnostic, Span
from lemmasql.sources.conversion import spellings
from lemmasql.sources.conversion.readings import EXACT_FLOATS, NUMERIC, SPACES, TEMPORAL
from lemmasql.spark.sql.conversions import CONVERSIONS, converted
from lemmasql.spark.sql.values import cast, field, string, struct, try_cast, type_name, unless_null
from lemmasql.syntax import types
from lemmasql.syntax.tree import Column
from lemmasql.syntax.types import RecordType, Type

TYPES = {
    **dict.fromkeys(("byte", "short", "integer", "long"), types.INT),
    **dict.fromkeys(("float", "double"), types.FLOAT),
    **dict.fromkeys(("string", "varchar", "char"), types.TEXT),
    **dict.fromkeys(("timestamp", "timestamp_ntz"), types.TIMESTAMP),
    "boolean": types.BOOL,
    "date": types.DATE,
    "void": types.NULL,
}
PLAINLY = "on Spark, text files spell values plainly, as in 1234.5, 2026-01-31 10:14:59 or true, and none is rounded"
OFFSET = r"Z| UTC|[+-](0\d|1[0-5])(:?[0-5]\d)?"
SOUFFLE_NUMBERS = ("int32", "int64")


class Field(NamedTuple):
    """A column of a source. Its `spark_type` is None if it holds text that may spell a value of any type.

    `null` is the text that marks a missing value. Unless the decimal mark `is_settled`, 1.234 may be 1234.
    A field of a fact file `is_plain`: it is never trimmed, and never null.
    """

    name: str
    value: str
    spark_type: Any
    null: str | None = None
    is_settled: bool = True
    is_plain: bool = False


class Reading(NamedTuple):
    value: str
    misfits: str = ""
    remedy: str = "numbers are never rounded: declare a type that holds it"


def _our_type(spark_type: Any) -> Type | None:
    match spark_type.typeName():
        case "decimal":
            return types.decimal(spark_type.precision, spark_type.scale)
        case "array":
            element = _our_type(spark_type.elementType)
            return element and types.list_of(element)
        case "struct":
            fields = {own.name: _our_type(own.dataType) for own in spark_type.fields}
            known = tuple((name, own.or_null()) for name, own in sorted(fields.items()) if own)
            return RecordType(known) if known and len(known) == len(fields) else None
    return TYPES.get(spark_type.typeName())


def _type_of(source: Field, label: str, span: Span) -> Type:
    if type := _our_type(source.spark_type):
        return type
    message = f"{label}, column `{source.name}`: the rules have no type for {source.spark_type.simpleString()}"
    raise DataError(Diagnostic("bad-value", message, span, "convert the column, or declare only the others"))


def inferred_type(source: Field, label: str, span: Span) -> Type:
    """With no declaration, DuckDB works out a type from a folder's name, and reads a struct as text."""
    if source.spark_type is None or "struct<" in source.spark_type.simpleString():
        message = f"{label}, column `{source.name}`: Spark cannot infer its type as DuckDB would"
        raise DataError(Diagnostic("not-on-spark", message, span, "declare the columns of the input"))
    return _type_of(source, label, span)


def _trimmed(source: Field) -> str:
    trimmed = f"nullif(trim(BOTH {string(SPACES)} FROM {source.value}), '')"
    return trimmed if source.null is None else f"nullif({trimmed}, {string(source.null.strip(SPACES))})"


def digits_of(source: Field) -> str:
    """Two aggregates: the most digits before the point, and the most after it."""
    if source.spark_type is not None and (own := _our_type(source.spark_type)) and own.kind == "decimal":
        return f"max({source.spark_type.precision - own.scale}), max({own.scale})"
    number = _trimmed(source) if source.spark_type is None else f"{source.value}::STRING"
    exponent = f"coalesce(try_cast(regexp_extract({number}, 'E(.+)', 1) AS INT), 0)"
    whole, fraction = (f"length(regexp_extract({number}, '{part}([0-9]*)', 1))" for part in ("^[+-]?0*", "[.]"))
    return f"max({whole} + {exponent}), max({fraction} - {exponent})"


def reading(source: Field, column: Column, label: str, span: Span) -> Reading:
    if source.spark_type is None:
        return _from_text(source, column.type)
    given = _type_of(source, label, span)
    if not _may_fit(given, column.type):
        message = (
            f"{label}, column `{column.name}` holds {source.spark_type.simpleString()}, not `{column.type.required}`"
        )
        raise DataError(Diagnostic("bad-value", message, span, "convert the column first, or declare what it holds"))
    return _from_value(source.value, given, column.type)


def _may_fit(given: Type, wanted: Type) -> bool:
    if given.element and wanted.element:
        return _may_fit(given.element, wanted.element)
    if given.kind == wanted.kind == "record":
        fields = dict(given.fields)
        return all(name in fields and _may_fit(fields[name], own) for name, own in wanted.fields)
    kinds = {given.kind, "int" if wanted.kind in SOUFFLE_NUMBERS else wanted.kind}
    return given.kind == "null" or len(kinds) == 1 or kinds <= NUMERIC or kinds <= TEMPORAL


def _from_value(value: str, given: Type, wanted: Type) -> Reading:
    """A value changes its type only if it stays the same value."""
    if given.kind == "null":
        return Reading(cast("NULL", wanted))
    if given.element and wanted.element:
        each = _from_value("_each", given.element, wanted.element)
        return Reading(
            f"transform({value}, _each -> {each.value})", each.misfits and f"exists({value}, _each -> {each.misfits})"
        )
    if wanted.fields:
        parts = {name: _from_value(field(value, name), dict(given.fields)[name], own) for name, own in wanted.fields}
        misfits = [part.misfits for part in parts.values() if part.misfits]
        misfits += [f"{parts[name].value} IS NULL" for name, own in wanted.fields if not own.nullable]
        record = unless_null(value, struct({name: part.value for name, part in parts.items()}))
        return Reading(record, f"({value} IS NOT NULL AND ({' OR '.join(misfits)}))" if misfits else "")
    own = f"({cast(value, given)} + 0D)" if given.kind == "float" else cast(value, given)
    if given.kind == "text":  # A text compares exactly, whatever collation its column had.
        return Reading(f"CAST({value} AS STRING COLLATE UTF8_BINARY)")
    if type_name(given) == type_name(wanted):
        return Reading(own)
    if (given.kind, wanted.kind) == ("timestamp", "date"):
        day = cast(own, wanted)
        return Reading(day, f"{day} != {own}", "to keep the time of day, declare a `timestamp`")
    if (given.kind, wanted.kind) == ("int", "float"):
        real = cast(own, wanted)
        return Reading(real, f"({converted(real, wanted, given)} IS DISTINCT FROM {own})")
    is_lossy = may_lose_digits(given, wanted) or wanted.kind in SOUFFLE_NUMBERS
    exact = converted(own, given, types.INT if wanted.kind in SOUFFLE_NUMBERS else wanted) if is_lossy else own
    result = f"({try_cast(exact, wanted)})"
    return Reading(result, f"({value} IS NOT NULL AND {result} IS NULL)")


def _pattern(type: Type) -> str:
    match type.kind:
        case "int" | "decimal":
            return rf"[+-]?(\d+(\.\d{{0,{type.scale}}}0*)?|\.\d{{0,{type.scale}}}0*)"
        case "float":
            return spellings.SCIENTIFIC.pattern
        case "bool":
            return spellings.BOOLS[-1].pattern
        case "date":
            return spellings.ISO_DAY
        case "timestamp":
            return rf"{spellings.ISO_DAY}([T ]([01]\d|2[0-3]){spellings.SECONDS}({OFFSET})?)?"
    return spellings.SOUFFLE_NUMBERS[type.kind].pattern


def _from_text(source: Field, type: Type) -> Reading:
    if type.kind == "text" and source.null is None:
        return Reading(source.value)
    if type.kind == "text":
        marker = string((source.null or "").strip(SPACES))
        return Reading(f"if(trim(BOTH {string(SPACES)} FROM {source.value}) = {marker}, NULL, {source.value})")
    cell = source.value if source.is_plain else _trimmed(source)

    def matches(pattern: str) -> str:
        whole = string(rf"\A(?:{pattern})\z")
        return f"regexp_like({cell}, {whole})"

    if type.kind in ("float", "timestamp"):
        value = str(CONVERSIONS[f"{type.kind}: text"]).format(cell)
    else:
        value = try_cast(try_cast(cell, types.HUGEINT) if type.kind == "int" else cell, type)
    fits, remedy = matches(_pattern(type)), PLAINLY
    if type.kind == "float":  # A fraction becomes the nearest float, but a whole number must be held exactly.
        limit = f"if({matches('[+-]?[0-9]+([.]0*)?')}, {EXACT_FLOATS}D, 'inf'::DOUBLE)"
        fits += f" AND (abs({value}) < {limit} OR {matches(spellings.NOT_FINITE)})"
    if type.kind in NUMERIC and not source.is_settled:
        fits += f" AND NOT {matches('[+-]?[1-9][0-9]{0,2}[.][0-9]{3}')}"
        remedy += '; if the point in 1.234 is a decimal mark, add `with (decimal: ".")`'
    result = f"CASE WHEN {fits} THEN {value} END"
    return Reading(result, f"({cell} IS NOT NULL AND {result} IS NULL)", remedy)
