"""Records and variants as DuckDB's structs. `syntax.values` says how a variant is stored."""

from __future__ import annotations

from lemmasql.analysis.list_functions import ELEMENT
from lemmasql.analysis.record_functions import IS_CASE, name_in
from lemmasql.analysis.signatures import Signature
from lemmasql.sql import text
from lemmasql.sql.functions.templates import Template
from lemmasql.syntax import types
from lemmasql.syntax.structures import CASE, INDEX, RECORD
from lemmasql.syntax.tree import Call
from lemmasql.syntax.types import TAG, Box, Type, VariantType
from lemmasql.syntax.values import JSON_KINDS


def _record(call: Call, _signature: Signature) -> str:
    return text.struct({name_in(call.args[n]): f"{{{n + 1}}}" for n in range(0, len(call.args), 2)})


def _through_json(value: str, variant: VariantType, field: Type, target: Type) -> str:
    """Puts a value into the boxes of a field, or takes it out. On the way, its scalars are as a box has them."""

    def as_in_a_box(scalar: Type) -> Type:
        return scalar if scalar.kind in JSON_KINDS or isinstance(scalar, Box) else types.TEXT

    if variant.opened(field) == field:
        return value
    between = types.map_boxes(field, lambda box: types.map_scalars(variant.opened(box), as_in_a_box))
    return f"{value}::{text.type_name(between)}::{text.type_name(target)}"


def _case(call: Call, signature: Signature) -> str:
    variant = signature.result
    assert isinstance(variant, VariantType)
    name = name_in(call.args[1])
    parts = {own: f"NULL::{text.type_name(type)}" for own, type in variant.fields} | {TAG: text.string(name)}
    for n, (own, type) in enumerate(variant.cases[name], 2):
        parts[own] = _through_json(f"{{{n}}}", variant, type, type)
    return text.struct(parts)


def field_of(call: Call, signature: Signature) -> str:
    whole, name = signature.parameters[0], name_in(call.args[1])
    if whole.kind == "null":
        return f"NULL::{text.type_name(signature.result)}"
    value = f"struct_extract({{0}}, {text.string(name)})"
    if isinstance(whole, VariantType):
        return _through_json(value, whole, dict(whole.fields)[name], signature.result)
    return value


RECORDS: dict[str, Template] = {
    RECORD: _record,
    CASE: _case,
    IS_CASE: f"(struct_extract({{0}}, '{TAG}') = {{2}})",
    **{f"{INDEX} {ELEMENT}: {kind}, text": field_of for kind in ("record", "variant", "null")},
}
