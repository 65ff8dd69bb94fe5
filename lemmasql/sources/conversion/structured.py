"""Reads a list or record: from a column that holds such values already, or from the JSON in a text cell.

The elements are treated as a column of their own, whose value is the variable of a lambda. So each is read and tested
just as a cell of its type would be, and a list fits if all its elements do. The same goes for fields.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from lemmasql.sources.conversion import readings
from lemmasql.sources.conversion.exact_json import exact_texts
from lemmasql.sources.conversion.readings import NUMERIC, TEMPORAL, Cell, Reading
from lemmasql.sources.conversion.sql_types import type_of
from lemmasql.sources.names import NAME_KEY, name_key
from lemmasql.sources.scan import Field
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.types import Type

LIST_TYPE = re.compile(r"(.*)\[\d*\]")


class MisfitError(Exception):
    """No reading fits the sample `text`. If it `is_ambiguous`, two readings of its dates do."""

    def __init__(self, text: str, is_ambiguous: bool = False) -> None:
        self.text, self.is_ambiguous = text, is_ambiguous


def as_json(field: Field) -> Field:
    """A column of structs is read as its JSON, which has every digit."""
    if field.sql_type == "VARCHAR" or field.type == types.NULL:
        return field
    return replace(field, value=f"to_json({field.value})::VARCHAR", type=types.TEXT, sql_type="VARCHAR", written=True)


def holds_fields(type: Type) -> bool:
    return bool(type.fields) or bool(type.element and holds_fields(type.element))


def sampled_as_json(field: Field) -> Field:
    """DuckDB's own text for a list cannot be parsed safely, so a list is sampled as JSON, with texts for elements."""
    if not (levels := re.search(r"(\[\d*\])+$", field.sql_type)):
        return field
    texts = "VARCHAR" + re.sub(r"\d", "", levels[0])
    return replace(field, text=f"to_json({field.value}::{texts})::VARCHAR")


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str, strict=False)
    except (ValueError, RecursionError):
        return None


def _as_text(item: object) -> str:
    return item if isinstance(item, str) else json.dumps(item)


def _elements_in(text: str) -> list[str] | None:
    """The elements that are not null, or None if the text is not an array."""
    items = _parsed(text)
    return [_as_text(item) for item in items if item is not None] if isinstance(items, list) else None


def _inner_field(field: Field, samples: list[str]) -> Field:
    # JSON has one way to write a number, whatever the rest of the file does.
    conventions = {name: value for name, value in field.conventions.items() if name != "null"} | {"decimal": "."}
    variable = f"{field.value}_inner" if re.fullmatch(r"element\w*", field.value) else "element"
    return Field(
        field.name, variable, samples=list(dict.fromkeys(samples)), conventions=conventions, quoted=field.quoted
    )


def element_cell(cell: Cell) -> Cell:
    field = cell.field
    element = _inner_field(field, [element for text in cell.texts for element in _elements_in(text) or ()])
    if typed := LIST_TYPE.fullmatch(field.sql_type):
        element = sampled_as_json(replace(element, type=type_of(typed[1]), sql_type=typed[1], written=False))
    return Cell(cell.scan, element)


def infer_list(cells: Sequence[Cell]) -> Type:
    """An array in JSON is a list of its elements' type."""
    element = readings.infer([element_cell(cell) for cell in cells])
    if element == types.DECIMAL:
        element = readings.decimal_for(*readings.digits_in([element_cell(cell) for cell in cells]))
    return types.list_of(element)


def read_list(cell: Cell, type: Type, inferring: bool, is_unseen: bool = False) -> Reading:
    """A type that `is_unseen` was inferred from no elements, so the first one fails the test, and then decides it."""
    field, element = cell.field, element_cell(cell)
    is_typed = bool(LIST_TYPE.fullmatch(field.sql_type))
    if field.type == types.NULL:
        return Reading(f"NULL::{sql.type_name(type)}")
    if not is_typed and (cell.scan.strict or field.type.kind != "text"):
        return Reading(f"NULL::{sql.type_name(type)}", cell.raw, f"{field.value} IS NULL")
    for text in cell.texts:
        if _elements_in(text) is None:
            raise MisfitError(text)
    variable = element.field.value
    try:
        inner = _read_element(element, type.element or type, inferring)
    except MisfitError as error:
        whole = next(text for text in cell.texts if error.text in map(_trimmed, _elements_in(text) or ()))
        raise MisfitError(whole, error.is_ambiguous) from None
    text = cell.raw if is_typed else cell.text
    items = field.value if is_typed else exact_texts(text, "'$[0][*]'")
    value = items if inner.value == variable else f"list_transform({items}, lambda {variable}: {inner.value})"
    if LIST_TYPE.fullmatch(field.sql_type) and not field.sql_type.endswith("[]"):  # an array of a fixed size
        value = f"{value}::{sql.type_name(type)}"
    test = "true"
    if inner.test or is_unseen:
        fits = "false" if is_unseen else f"{inner.text or variable} IS NOT NULL AND ({inner.test}) IS TRUE"
        test = f"len(list_filter({items}, lambda {variable}: {variable} IS NOT NULL AND NOT ({fits}))) = 0"
    if is_typed:
        return Reading(value, "" if test == "true" else text, "" if test == "true" else test)
    is_array = f"regexp_matches({text}, '^\\s*\\[') AND json_valid({text})"
    return Reading(value, text, f"CASE WHEN {text} IS NULL THEN true WHEN {is_array} THEN {test} ELSE false END")


def read_structure(cell: Cell, type: Type, inferring: bool, is_unseen: bool = False) -> Reading:
    if cell.scan.strict and holds_fields(type):  # A frame's values are not parsed, but this JSON is our own.
        cell = cell._replace(scan=replace(cell.scan, strict=False))
    return read_list(cell, type, inferring, is_unseen) if type.element else _read_record(cell, type)


def _read_record(cell: Cell, type: Type) -> Reading:
    """Other keys are passed over, as other columns are. A variant is the record that it is stored as."""
    text, objects = cell.text, {text: _parsed(text) for text in cell.texts}
    for sample in (sample for sample, parsed in objects.items() if not isinstance(parsed, dict)):
        raise MisfitError(sample)
    keys = _keys_for([name for name, _ in type.fields], objects.values())
    values, tests, present = {}, [_has_no_other_spelling(text, keys), _has_no_repeat(text, keys)], {}
    for name, own in type.fields:
        key = keys[name]
        samples = {sample: _as_text(found[key]) for sample, found in objects.items() if found.get(key) is not None}
        pointer = sql.string("/0/" + key.replace("~", "~0").replace("/", "~1"))
        part = replace(
            _inner_field(cell.field, list(samples.values())), value=f"{exact_texts(text, f'[{pointer}]')}[1]"
        )
        try:
            reading = _read_element(Cell(cell.scan, part), own, inferring=False)
        except MisfitError as error:
            whole = next(sample for sample, found in samples.items() if _trimmed(found) == error.text)
            raise MisfitError(whole, error.is_ambiguous) from None
        values[name], present[name] = reading.value, f"{reading.text or part.value} IS NOT NULL"
        tests += [f"(NOT {present[name]} OR ({reading.test}) IS TRUE)"] if reading.test else []
        tests += [] if own.nullable else [present[name]]
    if isinstance(type, types.VariantType):
        arms = []
        for case, fields in type.cases.items():
            needed = [present[name] for name, own in fields if not own.nullable]
            absent = [f"NOT {present[name]}" for name in present if name not in (types.TAG, *dict(fields))]
            arms.append(f"WHEN {sql.string(case)} THEN {' AND '.join([*needed, *absent]) or 'true'}")
        tests.append(f"CASE {values[types.TAG]} {' '.join(arms)} ELSE false END")
    is_object = f"regexp_matches({text}, '^\\s*\\{{') AND json_valid({text})"
    test = f"CASE WHEN {text} IS NULL THEN true WHEN {is_object} THEN {' AND '.join(tests) or 'true'} ELSE false END"
    return Reading(f"CASE WHEN {text} IS NOT NULL THEN {sql.struct(values)} END", text, test)


def _keys_for(names: list[str], objects: Iterable[dict[str, Any]]) -> dict[str, str]:
    """The key of each field, which is matched as a header is."""
    seen = dict.fromkeys(key for found in objects for key in found)
    others = {name_key(key): key for key in seen if key not in names}
    return {name: name if name in seen else others.get(name_key(name), name) for name in names}


def _has_no_other_spelling(text: str, keys: dict[str, str]) -> str:
    """A key that the sample lacked, or spelt otherwise, must not be passed over."""
    known, wanted = (", ".join(map(sql.string, each)) for each in (keys.values(), map(name_key, keys)))
    is_other = f"key NOT IN ({known}) AND {NAME_KEY} IN ({wanted})"
    return f"len(list_filter(json_keys({text}), lambda key: {is_other})) = 0"


def _has_no_repeat(text: str, keys: dict[str, str]) -> str:
    """DuckDB would read the first value of a repeated key, and pass over the others."""
    read = f"list_filter(json_keys({text}), lambda key: key IN ({', '.join(map(sql.string, keys.values()))}))"
    return f"len({read}) = list_unique({read})"


def _trimmed(text: str) -> str:
    return text.strip(readings.SPACES)


def _read_element(cell: Cell, type: Type, inferring: bool) -> Reading:
    if types.is_structured(type):
        return read_structure(cell, type, inferring)
    if reading := readings.read_directly(cell, type):
        return reading
    fitting = readings.candidates(cell, type.kind, inferring)
    if type.kind in NUMERIC:
        fitting = [spelling for spelling in fitting if spelling.rewrite is str]
    if len(fitting) > 1 and type.kind in TEMPORAL:
        raise MisfitError(cell.texts[0], is_ambiguous=True)
    if fitting:
        return readings.read_spelt(cell, type, fitting[0], inferring)
    allowed = readings.spellings_of(cell, type.kind, inferring)
    allowed = [spelling for spelling in allowed if type.kind not in NUMERIC or spelling.rewrite is str]
    best = max(allowed, key=lambda spelling: sum(map(spelling.accepts, cell.texts)), default=None)
    raise MisfitError(next(text for text in cell.texts if not (best and best.accepts(text))))
