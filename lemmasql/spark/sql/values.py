"""Types and values as Spark's SQL, and the small forms that its functions are built from."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

from lemmasql.analysis.conversions import type_of
from lemmasql.sql import text
from lemmasql.syntax.intervals import BEGINNING, OpenEnd
from lemmasql.syntax.tree import Call, Const, Value
from lemmasql.syntax.types import UNKNOWN, DecimalType, Type, parts

SQL_TYPES = {
    **dict.fromkeys(("int", "int64", "bits"), "BIGINT"),
    **dict.fromkeys(("text", "box", "null"), "STRING"),
    **dict.fromkeys(("timestamp", "bound"), "TIMESTAMP_NTZ"),
    **dict.fromkeys(("period", "interval"), "INTERVAL DAY TO SECOND"),
    "months": "INTERVAL YEAR TO MONTH",
    "float": "DOUBLE",
    "bool": "BOOLEAN",
    "date": "DATE",
    "int32": "INT",
}
# Spark has no infinite times, so its first day and its last instant stand for the open ends.
FIRST, LAST = "TIMESTAMP_NTZ '-290308-12-22 00:00:00'", "TIMESTAMP_NTZ '+294247-01-10 04:00:54.775807'"
# A long text is broken over lines, which must not cut an escape in two. So these characters are spelt as calls.
SPELT = re.compile(r"[\0-\x1f'\\]")
BEYOND = "beyond Spark: "


class Inexact(Exception):
    """Spark cannot do this exactly as the language says. It is raised while the SQL is written."""

    def __init__(self, what: str, remedy: str = "") -> None:
        super().__init__(what)
        self.what, self.remedy = what, remedy


def constant_text(call: Call, position: int, what: str) -> str:
    """An argument that must be known when the SQL is written. One that is left out is empty."""
    if position >= len(call.args):
        return ""
    if not isinstance(given := call.args[position], Const) or given.value is None:
        raise Inexact(f"`{call.function}` with a {what} that is not a constant", "write it out, or make it a parameter")
    return str(given.value)


def beyond(what: str) -> str:
    """Stops the job, for a rare value on which Spark might give another answer than DuckDB."""
    return f"raise_error({string(BEYOND + what + ';')})"


def type_name(type: Type) -> str:
    if isinstance(type, DecimalType):
        return f"DECIMAL({type.precision}, {type.scale})"
    if type.element:
        return f"ARRAY<{type_name(type.element)}>"
    if type.fields:
        return f"STRUCT<{', '.join(f'{text.name(name)}: {type_name(own)}' for name, own in type.fields)}>"
    if type.kind not in SQL_TYPES:
        raise Inexact("Soufflé's `unsigned` or `float`")
    return SQL_TYPES[type.kind]


def cast(value: str, type: Type) -> str:
    return f"CAST({value} AS {type_name(type)})"


def try_cast(value: str, type: Type) -> str:
    return f"try_cast({value} AS {type_name(type)})"


def string(value: str) -> str:
    spelt = SPELT.sub(lambda found: f"', chr({ord(found[0])}), '", value)
    return f"'{value}'" if spelt == value else f"concat('{spelt}')"


def backquoted(name: str) -> str:
    """A name as Spark reads it whatever the session's settings."""
    return "`" + name.replace("`", "``") + "`"


def in_template(value: str) -> str:
    """The text as it can stand in the template of a function, where braces have a meaning."""
    return string(value).replace("{", "{{").replace("}", "}}")


def literal(value: Value | Any, type: Type) -> str:
    type = type_of(value) if type == UNKNOWN else type
    if value is None:
        return cast("NULL", type)
    if type.element:
        elements = ", ".join(literal(element, type.element) for element in value)  # type: ignore[union-attr]
        return f"array({elements})" if elements else cast("array()", type)
    if type.fields:
        return struct({name: literal(value[name], own) for name, own in type.fields})  # type: ignore[index, call-overload]
    match value:
        case str():
            return string(value)
        case bool():
            return text.literal(value)
        case OpenEnd():
            return FIRST if value == BEGINNING else LAST
        case date():
            return f"{type_name(type)} '{value}'"
    return f"({value}L)" if type.kind == "int" else cast(f"'{text.plain(value)}'", type)


def struct(fields: Mapping[str, str]) -> str:
    return f"named_struct({', '.join(f'{string(name)}, {value}' for name, value in fields.items())})"


def field(record: str, name: str) -> str:
    return f"{record}.{text.name(name)}"


def let(name: str, value: str, body: str) -> str:
    """Mentions a value several times, while its SQL appears once."""
    return f"transform(array({value}), {name} -> {body})[0]"


def unless_null(value: str, result: str) -> str:
    return f"CASE WHEN {value} IS NOT NULL THEN {result} END"


def map_parts(value: str, source: Type, target: Type, change: Callable[[str, Any, Any], str]) -> str:
    """A list or record of the `target` type, with `change` applied to each part and its two types."""
    if source.element:
        return f"transform({value}, _part -> {change('_part', source.element, target.element)})"
    pairs = zip(source.fields, parts(target), strict=True)
    fields = {name: change(field("_whole", name), own, other) for (name, own), other in pairs}
    return let("_whole", value, unless_null("_whole", struct(fields)))


def needs_sort_key(type: Type) -> bool:
    return bool(type.element) or any(own.nullable or needs_sort_key(own) for own in parts(type))


def sort_key(value: str, type: Type) -> str:
    """A null inside a list or record sorts last in the language and first in Spark, so each part gets a flag."""

    def flagged(part: str, own: Type, _: Type) -> str:
        return struct({"is_null": f"{part} IS NULL", "key": sort_key(part, own)})

    return map_parts(value, type, type, flagged) if needs_sort_key(type) else value


def in_order(values: str, type: Type, descending: bool = False) -> str:
    """A list that has no nulls, sorted. `type` is that of its elements."""
    direction = ", false" if descending else ""
    if not needs_sort_key(type):
        return f"sort_array({values}{direction})"
    keyed = f"transform({values}, _each -> {struct({'key': sort_key('_each', type), 'value': '_each'})})"
    return f"sort_array({keyed}{direction}).value"


def size_of(value: str, type: Type) -> str:
    """About how many parts a structured value has, each of which takes 16 bytes."""
    return f"coalesce(1 + octet_length(to_json({value})) div 16, 1)"
