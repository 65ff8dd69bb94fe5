"""Choose, from the texts seen so far, each column's type and the SQL that reads it exactly.

A choice is only a guess about the rows not yet seen, so it comes with a test that every row must pass.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from lemmasql.sources.conversion import spellings as spell
from lemmasql.sources.conversion.spellings import Spelling, matches
from lemmasql.sources.scan import Field, Scan
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.types import Type

SPACES = " \t\xa0"
NUMERIC = {"int", "decimal", "float"}
TEMPORAL = {"date", "timestamp"}
LARGEST_INT = 2**63 - 1
EXACT_FLOATS = 2**53  # a float holds every whole number below this
HAS_FIGURE = re.compile(r"\d|^[+-]?(?i:nan|inf)")
TOO_WIDE = ("UBIGINT", "HUGEINT", "UHUGEINT")


class Cell(NamedTuple):
    """A field, with the scan that it belongs to."""

    scan: Scan
    field: Field

    @property
    def texts(self) -> list[str]:
        """The samples, trimmed, without empty ones and markers of a missing value."""
        missing = ("", self.field.conventions.get("null", "").strip(SPACES))
        return [text for sample in self.field.samples if (text := sample.strip(SPACES)) not in missing]

    @property
    def raw(self) -> str:
        """SQL for the text of the field."""
        field = self.field
        return field.text or (field.value if field.sql_type == "VARCHAR" else f"{field.value}::VARCHAR")

    @property
    def text(self) -> str:
        """SQL for the text of the field, trimmed, and null where `texts` leaves it out."""
        is_padded = any(not sample or sample != sample.strip(SPACES) for sample in self.field.samples)
        return self.or_null(f"nullif(trim({self.raw}, {sql.string(SPACES)}), '')" if is_padded else self.raw)

    def or_null(self, text: str) -> str:
        """The marker of a missing value counts whatever spaces surround it."""
        if (marker := self.field.conventions.get("null")) is None:
            return text
        return f"if(trim({text}, {sql.string(SPACES)}) = {sql.string(marker.strip(SPACES))}, NULL, {text})"


class Reading(NamedTuple):
    """SQL for a value, the text that it is read from, and a test that is false where the value would be wrong.

    `quick` takes the SQL for the value, and gives a cheaper test. Where that one holds, `test` need not be run.
    """

    value: str
    text: str = ""
    test: str = ""
    quick: Callable[[str], str] = lambda value: "false"


def option_of(kind: str) -> str:
    return "dates" if kind in TEMPORAL else "decimal"


def spellings_of(cell: Cell, kind: str, inferring: bool) -> Sequence[Spelling]:
    """The spellings that the options, and the source itself, allow."""
    if kind in spell.SOUFFLE_NUMBERS:
        return [spell.SOUFFLE_NUMBERS[kind]]
    if kind == "bool":
        return [spell.TRUE_FALSE] if inferring else spell.BOOLS
    settled = cell.field.conventions.get(option_of(kind), "")
    if kind in TEMPORAL:
        known = spell.times(kind, settled, inferring)
    elif kind in NUMERIC:
        known = spell.numbers(cell.texts)
        has_point = cell.scan.prefers_point and any("." in text and spell.PLAIN.accepts(text) for text in cell.texts)
        settled = "." if cell.field.type.kind in NUMERIC else settled or ("." if has_point else "")
    else:
        return []
    return [spelling for spelling in known if not settled or spelling.convention in ("", settled)]


def candidates(cell: Cell, kind: str, inferring: bool) -> list[Spelling]:
    """The plainest spelling that fits every sample, and any that fits them under another convention."""
    texts = cell.texts
    allowed = spellings_of(cell, kind, inferring)
    if not texts and kind not in spell.SOUFFLE_NUMBERS:
        return [spell.NOTHING]
    fitting = (spelling for spelling in allowed if spelling.accepts_all(texts))
    first = next(fitting, None)
    if not first or not first.convention:
        return [first] if first else []
    return [first, *[rival for rival in fitting if rival.convention not in ("", first.convention)][:1]]


def _numbers(cell: Cell) -> list[Decimal]:
    fitting = candidates(cell, "decimal", inferring=False)
    return [spell.to_number(text, fitting[0]) for text in cell.texts] if fitting else []


def digits_of(numbers: Sequence[Decimal]) -> tuple[int, int]:
    """The most digits before the point, and the most after it."""
    finite = [number for number in numbers if number.is_finite()]
    whole = max((number.adjusted() + 1 for number in finite), default=0)
    scale = max((-int(number.as_tuple().exponent) for number in finite), default=0)
    return max(0, whole), max(0, scale)


def digits_in(cells: Sequence[Cell]) -> tuple[int, int]:
    sizes = [digits_of(_numbers(cell)) for cell in cells]
    sizes += [(cell.field.type.precision - cell.field.type.scale, cell.field.type.scale) for cell in cells]
    return max(whole for whole, _ in sizes), max(scale for _, scale in sizes)


def decimal_for(whole: int, scale: int) -> Type:
    """A decimal with room for so many digits. Past 38 in all, digits after the point give way."""
    scale = max(0, min(scale, types.MOST_DIGITS - whole))
    return types.decimal(whole + scale, scale)


def infer(cells: Sequence[Cell]) -> Type:
    """The narrowest type that holds the column of every source."""
    found = {_infer_one(cell) for cell in cells} - {types.NULL}
    if types.TEXT in found:
        found = {_infer_without_markers(cell) for cell in cells} - {types.NULL} or found
    kinds = {type.kind for type in found}
    if len(found) == 1 and kinds != {"decimal"}:
        return found.pop()
    if kinds and kinds <= NUMERIC:
        is_exact = "float" not in kinds and sum(digits_in(cells)) <= types.MOST_DIGITS
        return types.DECIMAL if is_exact else types.FLOAT
    return types.TIMESTAMP if kinds == TEMPORAL else types.TEXT


def are_blank(cells: Sequence[Cell]) -> bool:
    """Whether no source has a value from which to infer the column's type."""
    return all(_infer_without_markers(cell) == types.NULL for cell in cells)


def _infer_without_markers(cell: Cell) -> Type:
    """Numbers with an `NA` among them are still numbers, so that the `NA` is reported and they do not sort as text."""
    texts = [text for text in cell.texts if "mixed" in cell.field.conventions or not re.fullmatch(spell.MISSING, text)]
    return _infer_one(Cell(cell.scan, replace(cell.field, samples=texts)))


def _infer_one(cell: Cell) -> Type:
    field, texts = cell.field, cell.texts
    if not field.written and field.sql_type not in TOO_WIDE:
        return field.type
    if not texts:
        return field.type if field.sql_type in TOO_WIDE else types.NULL
    if not field.quoted and candidates(cell, "bool", inferring=True):
        return types.BOOL
    if not all(map(HAS_FIGURE.search, texts)) or not re.search(r"\d", "".join(texts)):
        return types.TEXT
    if not field.quoted and not any(map(re.compile(spell.CODE).fullmatch, texts)) and (numbers := _numbers(cell)):
        if re.search("[a-zA-Z]", "".join(texts)):
            return types.FLOAT
        if any(number.as_tuple().exponent for number in numbers):
            return types.DECIMAL
        if all(-LARGEST_INT - 1 <= number <= LARGEST_INT for number in numbers):
            return types.INT
        return types.DECIMAL if digits_in([cell])[0] <= types.MOST_DIGITS else types.TEXT
    return next((type for type in (types.DATE, types.TIMESTAMP) if candidates(cell, type.kind, True)), types.TEXT)


def read_directly(cell: Cell, type: Type) -> Reading | None:
    """The reading of a value that can be cast or kept as it is, or None if its text must be parsed."""
    field, source, target = cell.field, cell.field.type, sql.type_name(type)
    pair = (source.kind, type.kind)
    if source == types.NULL:
        return Reading(f"NULL::{target}")
    if cell.scan.strict and not (
        source.kind == type.kind or {kind.strip("u32") for kind in pair} <= NUMERIC or set(pair) <= TEMPORAL
    ):
        return Reading(f"NULL::{target}", cell.raw, f"{field.value} IS NULL")
    if type.kind == "text":
        return Reading(cell.or_null(cell.raw))
    if field.sql_type == "TIMESTAMP_NS" and type.kind == "timestamp":
        return Reading(f"{field.value}::{target}", cell.raw, f"epoch_ns({field.value}) % 1000 = 0")
    if field.sql_type == "TIMESTAMP_NS[]" and source == type.required:
        finer = f"list_filter({field.value}, lambda instant: epoch_ns(instant) % 1000 <> 0)"
        return Reading(f"{field.value}::{target}", cell.raw, f"len({finer}) = 0")
    if pair == ("int", "float"):
        value = f"{field.value}::{target}"
        return Reading(value, cell.raw, f"coalesce(TRY({value}::{field.sql_type}) = {field.value}, {value} IS NULL)")
    is_widened = pair == ("decimal", "decimal") and (
        type.scale >= source.scale and type.precision - type.scale >= source.precision - source.scale
    )
    is_same = source == type.required and field.sql_type not in TOO_WIDE
    # DuckDB finds the nearest float only for a short decimal. A longer one goes by way of its text.
    is_short = pair == ("decimal", "float") and source.precision <= 15
    if is_same or is_widened or is_short or pair == ("date", "timestamp"):
        value = field.value if field.sql_type == target else f"{field.value}::{target}"
        return Reading(_without_negative_zero(value, type))
    return None


def _without_negative_zero(value: str, type: Type) -> str:
    return f"({value} + 0)" if type.kind == "float" else value


def read_spelt(cell: Cell, type: Type, spelling: Spelling, inferring: bool) -> Reading:
    text = cell.raw if type.kind in spell.SOUFFLE_NUMBERS else cell.text
    if spelling is spell.NOTHING:
        return Reading(f"NULL::{sql.type_name(type)}", text, f"{text} IS NULL")
    plain = spelling.rewrite(text)
    value = _without_negative_zero(f"{plain}::{sql.type_name(type)}", type)
    tests = [matches(text, spelling.pattern)]
    if type.kind in ("int", "decimal") and spelling not in (spell.WHOLE, spell.HEXADECIMAL):
        exact = _is_exact(plain, type, has_exponent=spelling is not spell.PLAIN)
        tests = [exact] if spelling is spell.PLAIN else [*tests, exact]
    if type.kind in ("float", "float32", "float64"):
        tests.append(f"(isfinite(TRY({value})) OR {text} ILIKE '%n%')")
    if type.kind == "float":  # a fraction becomes the nearest float, but a whole number must be held exactly
        whole = rf"regexp_extract({plain}, '^[+-]?0*(\d{{16,}})(\.0*)?$', 1)"
        tests.append(f"({text} IS NULL OR {whole} IN ('', printf('%.0f', abs(TRY({value})))))")
    if type.kind in TEMPORAL and plain.startswith("CASE"):
        tests.append(f"({text} IS NULL OR TRY({value}) IS NOT NULL)")
    if inferring and type.kind in NUMERIC:
        tests.append(f"NOT {matches(text, spell.CODE)}")
    return Reading(value, text, " AND ".join(tests), partial(_quick, text, type, spelling))


def _is_exact(number: str, type: Type, has_exponent: bool) -> str:
    digits = matches(number, rf"[+-]?\d*(\.\d{{0,{type.scale}}}0*)?" if type.scale else r"[+-]?\d*(\.0*)?")
    if not has_exponent:
        return digits
    # Excel writes a long identifier as 1.23457E+15, and so loses its last digits.
    has_digits = f" AND abs(TRY_CAST({number} AS DOUBLE)) < 1e11" if type.kind == "int" else ""
    is_kept = f"TRY({number}::{sql.type_name(type)}::VARCHAR::DOUBLE = {number}::DOUBLE){has_digits}"
    is_short = matches(number, r"[+-]?[\d.]{1,18}[eE][+-]?\d\d?")
    return f"({digits} OR {is_short} AND {is_kept})"


def _quick(text: str, type: Type, spelling: Spelling, value: str) -> str:
    """Most values are written as DuckDB writes them, which is much cheaper to test than a pattern."""
    has_whole_year = f"{value} BETWEEN '1000-01-01' AND '9999-12-31'"
    if spelling is spell.ISO_DATE:
        return f"strlen({text}) = 10 AND {has_whole_year}"
    if spelling is spell.ISO_TIMESTAMP:
        return f"{text} LIKE '____-__-_____:__:__' AND {has_whole_year}"
    if spelling is spell.PLAIN and type.scale in (1, 2):
        return f"{text} LIKE '%.{'_' * type.scale}'"
    if spelling.rewrite is not str or type.kind in ("float32", "float64"):
        return "false"
    if type.kind == "float":
        return "false" if spelling is spell.WHOLE else f"abs({value}) < {EXACT_FLOATS}"
    return f"{value}::VARCHAR = {text}"
