"""Structured values as JSON in which every scalar is a text, which loses no digit of any type."""

from __future__ import annotations

import json

from lemmasql.sql import text
from lemmasql.syntax.types import TEXT, Type, map_scalars


def _of_texts(type: Type) -> str:
    return text.type_name(map_scalars(type, lambda _: TEXT))


def to_json(value: str, type: Type) -> str:
    return f"to_json({value}::{_of_texts(type)})::VARCHAR"


def from_json(document: str, type: Type) -> str:
    """The structure, whose scalars have yet to be cast from text."""
    return f"from_json({document}, {text.string(json.dumps(_of_texts(type)))})"


def size_of(value: str, type: Type) -> str:
    """How many parts the value has. A text counts as one more for every 16 bytes, which is the room of a part."""
    if type.element and (own := size_of("part", type.element)) != "1":
        return f"coalesce(list_sum(list_transform({value}, lambda part: {own})), 1)"
    if type.element:
        return f"coalesce(len({value}), 1)"
    if type.fields:
        return " + ".join(size_of(f"struct_extract({value}, {text.string(name)})", own) for name, own in type.fields)
    return f"coalesce(1 + strlen({value}) // 16, 1)" if type.kind in ("text", "box") else "1"
