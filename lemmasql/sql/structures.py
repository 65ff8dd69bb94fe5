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
