"""The functions on lists, records and variants. `syntax.values` says how a variant is stored."""

from __future__ import annotations

from lemmasql.analysis.list_functions import ELEMENT
from lemmasql.analysis.record_functions import IS_CASE, name_in
from lemmasql.analysis.signatures import Signature
from lemmasql.spark.sql.conversions import to_text
from lemmasql.spark.sql.values import cast, field, in_order, in_template, let, map_parts, string, struct, try_cast
from lemmasql.spark.sql.values import type_name as spark_type
from lemmasql.sql.functions.lists import strictly
from lemmasql.sql.functions.templates import Template
from lemmasql.syntax.structures import CASE, INDEX, RECORD, WITH_REST
from lemmasql.syntax.tree import Call
from lemmasql.syntax.types import HUGEINT, NULL, TAG, TEXT, Box, Type, VariantType, map_scalars


def _element_type(signature: Signature) -> Type:
    return signature.parameters[0].element or NULL


def _strict(sql: str) -> Template:
    return lambda call, _: strictly(call, sql)


def _sorted(values: str, descending: bool = False, then: str = "{}") -> Template:
    """`then` is what becomes of the sorted list."""
    return lambda call, own: strictly(call, then.replace("{}", in_order(values, _element_type(own), descending)))


def _with_rest(call: Call, _signature: Signature) -> str:
    *first, rest = (f"{{{n}}}" for n in range(len(call.args)))
    return strictly(call, f"concat(array({', '.join(first)}), {rest})")


def _slice() -> str:
    def place(position: str, shift: int) -> str:
        counted = f"if({position} < 0, size({{0}}) + {position} + {shift + 1}, {position} + {shift})"
        return f"least(greatest({counted}, 0L), size({{0}}))::INT"

    return f"slice(slice({{0}}, 1, {place('{2}', 0)}), {place('{1}', -1)} + 1, size({{0}}))"


def total_of(values: str, type: Type) -> str:
    """The sum of a list without nulls, from its first element to its last. It is null if it overflows."""
    wide = HUGEINT if type.kind == "int" else type
    added = cast(f"try_add(_sum, {cast('_each', wide)})", wide)
    return try_cast(f"aggregate({values}, {cast('0', wide)}, (_sum, _each) -> {added})", type)


def _joined(_call: Call, signature: Signature) -> str:
    """A list of nothing but nulls gives null."""
    texts = f"transform({{0}}, _each -> {to_text('_each', _element_type(signature))})"
    return f"CASE WHEN size({{0}}) = 0 OR size(array_compact({{0}})) > 0 THEN array_join({texts}, {{1}}) END"


def _json(value: str, type: Type) -> str:
    """A value as a box spells it."""
    if type.element:
        spelt = f"concat('[', array_join(transform({value}, _part -> {_json('_part', type.element)}), ','), ']')"
    elif type.fields:
        members = (f"""{string(f'"{name}":')} || {_json(field("_whole", name), own)}""" for name, own in type.fields)
        spelt = f"concat(chr(123), concat_ws(',', {', '.join(members)}), chr(125))"
        spelt = let("_whole", value, f"CASE WHEN _whole IS NOT NULL THEN {spelt} END")
    elif isinstance(type, Box) or type.kind in ("int", "bool"):
        spelt = f"{value}::STRING"
    else:
        spelt = let("_json", f"to_json(array({to_text(value, type)}))", "substring(_json, 2, length(_json) - 2)")
    return f"coalesce({spelt}, 'null')"


def _boxed(value: str, opened: Type, stored: Type) -> str:
    if isinstance(stored, Box):
        return f"nullif({_json(value, opened)}, 'null')"
    return value if opened.required == stored.required else map_parts(value, opened, stored, _boxed)


def _unboxed(value: str, stored: Type, opened: Type) -> str:
    if isinstance(stored, Box):
        # As a variant value, the JSON of an inner box would be spelt anew. As a text, it is kept as it stands.
        return cast(f"from_json({value}, {in_template(spark_type(map_scalars(opened, lambda _: TEXT)))})", opened)
    return value if opened.required == stored.required else map_parts(value, stored, opened, _unboxed)


def _case(call: Call, signature: Signature) -> str:
    variant = signature.result
    assert isinstance(variant, VariantType)
    name = name_in(call.args[1])
    fields = {own: cast("NULL", type) for own, type in variant.fields} | {TAG: string(name)}
    for n, (own, type) in enumerate(variant.cases[name], 2):
        fields[own] = _boxed(f"{{{n}}}", variant.opened(type), type)
    return struct(fields)


def _field(call: Call, signature: Signature) -> str:
    whole, name = signature.parameters[0], name_in(call.args[1])
    if whole.kind == "null":
        return cast("NULL", signature.result)
    if isinstance(whole, VariantType):
        return _unboxed(field("{0}", name), dict(whole.fields)[name], signature.result)
    return field("{0}", name)


_HAS = "coalesce(array_contains({0}, {1}), false)"
_THEN_NULLS = "concat({}, filter({0}, _each -> _each IS NULL))"
STRUCTURES: dict[str, Template] = {
    "[]": lambda _, signature: cast("array({all})", signature.result),
    WITH_REST: _with_rest,
    "in": "CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL THEN coalesce(array_contains({1}, {0}), false) END",
    "..": lambda _, signature: f"if({{0}} <= {{1}}, sequence({{0}}, {{1}}), {cast('array()', signature.result)})",
    "length len": "size({0})::BIGINT",
    "list_count": "size(array_compact({0}))::BIGINT",
    "list_unique": "size(array_distinct(array_compact({0})))::BIGINT",
    "list_first": "get({0}, 0)",
    "list_last": "try_element_at({0}, -1)",
    "list_min": _sorted("array_compact({0})", then="get({}, 0)"),
    "list_max": _sorted("array_compact({0})", descending=True, then="get({}, 0)"),
    "list_append": _strict("concat({0}, array({1}))"),
    "list_prepend": _strict("concat(array({0}), {1})"),
    "list_concat": "concat({0}, {1})",
    "list_contains contains": _strict(_HAS),
    "list_has_any": _strict("coalesce(arrays_overlap({0}, {1}), false)"),
    "list_has_all": _strict("(size(array_except(array_compact({1}), {0})) = 0)"),
    "list_reverse": "reverse({0})",
    "array_pop_front": "slice({0}, 2, size({0}))",
    "array_pop_back": "slice({0}, 1, greatest(size({0}) - 1, 0))",
    "flatten": "flatten(array_compact({0}))",
    "list_position": "nullif(array_position({0}, {1}), 0)",
    "list_sort": _sorted("array_compact({0})", then=_THEN_NULLS),
    "list_reverse_sort": _sorted("array_compact({0})", descending=True, then=_THEN_NULLS),
    "list_distinct": _sorted("array_distinct(array_compact({0}))"),
    "list_intersect": _sorted("array_compact(array_intersect({0}, {1}))"),
    f"list_extract {INDEX} {ELEMENT}": "try_element_at({0}, try_cast(nullif({1}, 0) AS INT))",
    "list_slice": _strict(_slice()),
    "list_sum": lambda _, signature: total_of("array_compact({0})", signature.result),
    "array_to_string": _joined,
    RECORD: lambda call, _: struct({name_in(call.args[n]): f"{{{n + 1}}}" for n in range(0, len(call.args), 2)}),
    CASE: _case,
    IS_CASE: f"({{0}}.{TAG} = {{2}})",
    **{f"{INDEX} {ELEMENT}: {kind}, text": _field for kind in ("record", "variant", "null")},
}
