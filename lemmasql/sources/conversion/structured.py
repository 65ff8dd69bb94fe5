"""Reads a list: from a column that holds lists already, or from the JSON in a text cell.

The elements are treated as a column of their own, whose value is the variable of a lambda. So each is read and tested
just as a cell of its type would be, and a list fits if all its elements do.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from lemmasql.sources.conversion import readings
from lemmasql.sources.conversion.exact_json import exact_texts
from lemmasql.sources.conversion.readings import NUMERIC, TEMPORAL, Cell, Reading
from lemmasql.sources.conversion.sql_types import type_of
from lemmasql.sources.scan import Field
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.types import Type

LIST_TYPE = re.compile(r"(.*)\[\d*\]")


class MisfitError(Exception):
    """No reading fits the sample `text`. If it `is_ambiguous`, two readings of its dates do."""

    def __init__(self, text: str, is_ambiguous: bool = False) -> None:
        self.text, self.is_ambiguous = text, is_ambiguous


def sampled_as_json(field: Field) -> Field:
    """DuckDB's own text for a list cannot be parsed safely, so a list is sampled as JSON, with texts for elements."""
    if not (levels := re.search(r"(\[\d*\])+$", field.sql_type)):
        return field
    texts = "VARCHAR" + re.sub(r"\d", "", levels[0])
    return replace(field, text=f"to_json({field.value}::{texts})::VARCHAR")


def _elements_in(text: str) -> list[str] | None:
    """The elements that are not null, or None if the text is not an array."""
    try:
        items = json.loads(text, parse_int=str, parse_float=str, parse_constant=str, strict=False)
    except (ValueError, RecursionError):
        return None
    if not isinstance(items, list):
        return None
    return [item if isinstance(item, str) else json.dumps(item) for item in items if item is not None]


def element_cell(cell: Cell) -> Cell:
    field = cell.field
    samples = list(dict.fromkeys(element for text in cell.texts for element in _elements_in(text) or ()))
    # JSON has one way to write a number, whatever the rest of the file does.
    conventions = {name: value for name, value in field.conventions.items() if name != "null"} | {"decimal": "."}
    variable = f"{field.value}_inner" if field.value.startswith("element") else "element"
    element = Field(field.name, variable, samples=samples, conventions=conventions, quoted=field.quoted)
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


def _trimmed(text: str) -> str:
    return text.strip(readings.SPACES)


def _read_element(cell: Cell, type: Type, inferring: bool) -> Reading:
    if type.element:
        return read_list(cell, type, inferring)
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
