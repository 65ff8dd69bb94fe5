"""Reads an input from DataFrames, tables and files, and checks every value on the executors.

As everywhere, a value is never rounded, nulled or skipped. The rows are stored as they were read, and one query over
them finds whatever does not fit, with the figures that the optimiser wants.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lemmasql.analysis.conversions import common_type
from lemmasql.analysis.logic import Logic
from lemmasql.errors import DataError, Diagnostic, did_you_mean, raise_any
from lemmasql.sources.conversion.faults import allow_null, is_not
from lemmasql.sources.conversion.readings import decimal_for
from lemmasql.sources.names import column_name, name_key
from lemmasql.sources.paths import source_in
from lemmasql.sources.scan import listed
from lemmasql.sources.temporal import END_TYPE, REVERSED, USUAL
from lemmasql.spark.checkpoints import digest
from lemmasql.spark.readings import Field, Reading, digits_of, reading, type_of
from lemmasql.spark.refusals import format_of, refused_sources
from lemmasql.spark.scans import Scan, scan_frame, scan_source
from lemmasql.spark.session import Session, Stored
from lemmasql.spark.sql.values import FIRST, LAST
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.select import union
from lemmasql.syntax.intervals import VALID
from lemmasql.syntax.tree import Column, Declaration
from lemmasql.syntax.types import DECIMAL, Type

if TYPE_CHECKING:
    pass


class Input(NamedTuple):
    """`table` has the rows with their repeats. `bounds` has the least and greatest value of each whole number."""

    table: Stored
    columns: tuple[Column, ...]
    bounds: Mapping[int, tuple[int, int]]
    digest: str


class Reader:
    def __init__(self, session: Session, given: Mapping[str, Any], facts: Path | None, with_digests: bool) -> None:
        self.session, self.facts, self.with_digests = session, facts, with_digests
        # A frame means what it does under the caller's settings, so its view is made before we change any.
        self._given = {name: scan_frame(session, frame, f"the data for `{name}`") for name, frame in given.items()}

    def fills(self, declaration: Declaration) -> bool:
        return bool(declaration.name in self._given or declaration.sources or self.facts or declaration.needs_data)

    def read(self, declaration: Declaration) -> Input:
        self.session.plan_for(2**31, self.session.cores, is_adaptive=True)
        scans = self._scans(declaration)
        own, ends = _wanted_columns(declaration, scans)
        wanted = [*own, *filter(None, ends)]
        fields = [
            [_field(scan, column, n, len(wanted), declaration) for n, column in enumerate(wanted)] for scan in scans
        ]
        parts = [self.session.store(scan.query(used)) for scan, used in zip(scans, fields, strict=True)]
        fields = [[field._replace(value=f"field{n}") for n, field in enumerate(used)] for used in fields]
        wanted = [
            column._replace(type=self._sized(column.type, parts, [used[n] for used in fields]))
            for n, column in enumerate(wanted)
        ]
        selects = []
        for scan, part, used in zip(scans, parts, fields, strict=True):
            readings = [
                reading(field, column, scan.label, declaration.span) for field, column in zip(used, wanted, strict=True)
            ]
            self._check(scan, part, wanted, used, readings, declaration)
            selects.append(f"{text.select(_items(readings, len(own), ends, declaration))} FROM {part.view}")
        columns = (*wanted[: len(own)], *(VALID if declaration.validity else ()))
        rows = f"SELECT * FROM {text.nested(union(selects))} AS rows({', '.join(column_names(columns))})"
        found = self._measured(self.session.store(rows), columns, declaration)
        for part in parts:
            self.session.free(part)
        return found

    def _scans(self, declaration: Declaration) -> list[Scan]:
        if declaration.name in self._given:
            return [self._given[declaration.name]]
        if not declaration.sources and self.facts:
            declaration = declaration._replace(sources=(source_in(self.facts, declaration),))
            raise_any(list(refused_sources([declaration])))
        if not declaration.sources:
            message = f"input `{declaration.name}` has no source to take its types from"
            raise DataError(Diagnostic("missing-source", message, declaration.span, "pass a DataFrame, or add `from`"))
        scans = []
        for source in declaration.sources:
            folder = (self.facts or Path()) if source.kind == "facts" else source.folder
            place = source.location if source.kind == "table" else location_of(source.location, folder)
            scans.append(scan_source(self.session, source, format_of(source), place, declaration))
        return scans

    def _sized(self, type: Type, parts: Sequence[Stored], fields: Sequence[Field]) -> Type:
        """A `decimal` takes its digits from the data."""
        if type.required != DECIMAL:
            return type
        sizes = [
            self.session.row(f"SELECT {digits_of(own)} FROM {part.view}")
            for part, own in zip(parts, fields, strict=True)
        ]
        whole, scale = (max(size[n] or 0 for size in sizes) for n in (0, 1))
        return decimal_for(whole, scale).or_null(type.nullable)

    def _check(
        self,
        scan: Scan,
        part: Stored,
        columns: Sequence[Column],
        fields: Sequence[Field],
        readings: Sequence[Reading],
        declaration: Declaration,
    ) -> None:
        """Each check is the least offending value, or null if there is none."""
        checks: list[tuple[str, str, Any, str]] = list(scan.checks)
        for column, field, own in zip(columns, fields, readings, strict=True):
            place = f"column `{column.name}`"
            if own.misfits:
                misfit = f"min(CASE WHEN {own.misfits} THEN {field.value}::STRING END)"
                checks.append(
                    (
                        misfit,
                        "bad-value",
                        lambda value, at=place, type=column.type: f"{at}: {is_not(value, type)}",
                        own.remedy,
                    )
                )
            if not column.type.nullable:
                empty = f"min(CASE WHEN {own.value} IS NULL THEN '' END)"
                checks.append((empty, "missing-value", lambda _, at=place: f"{at} is empty", allow_null(column)))
        found = self.session.row(f"{text.select([*(check[0] for check in checks), 'count(*)'])} FROM {part.view}")
        for value, (_, code, problem, remedy) in zip(found, checks, strict=False):
            if value is not None:
                raise DataError(Diagnostic(code, f"{scan.label}, {problem(value)}", declaration.span, remedy))

    def _measured(self, table: Stored, columns: tuple[Column, ...], declaration: Declaration) -> Input:
        names = column_names(columns)
        whole = [n for n, column in enumerate(columns) if column.type.kind == "int"]
        items = {"rows": "count(*)"} | {f"{end}{n}": f"{end}({names[n]})" for n in whole for end in ("min", "max")}
        if declaration.columns is None:
            items |= {f"filled{n}": f"count({name})" for n, name in enumerate(names)}
        if declaration.validity:
            items["reversed"] = (
                f"min(CASE WHEN {' > '.join(names[-2:])} THEN concat_ws(' to ', {', '.join(names[-2:])}) END)"
            )
        if self.with_digests:
            hashes = (f"sum(xxhash64({seed}, to_json(struct(*)))::DECIMAL(38, 0))" for seed in (1, 2))
            items |= dict(zip(("first", "second"), hashes, strict=True))
        found = dict(zip(items, self.session.row(f"{text.select(items.values())} FROM {table.view}"), strict=True))
        if found.get("reversed"):
            message, note = f"`{declaration.name}` {REVERSED}", f"it runs from {found['reversed']}"
            raise DataError(Diagnostic("interval", message, declaration.span, "correct the row", (note,)))
        table.rows = found["rows"]
        columns = tuple(
            column._replace(type=column.type.required) if found.get(f"filled{n}") == table.rows else column
            for n, column in enumerate(columns)
        )
        bounds = {n: (found[f"min{n}"], found[f"max{n}"]) for n in whole if found[f"min{n}"] is not None}
        return Input(table, columns, bounds, digest(found))


def location_of(location: str, folder: Path = Path()) -> str:
    """An address stays as it is. A path must lead to the same files on every machine of the cluster."""
    if "://" in location:
        return location
    return f"file://{(folder / os.path.expanduser(location)).absolute()}"


def _wanted_columns(declaration: Declaration, scans: Sequence[Scan]) -> tuple[list[Column], list[Column | None]]:
    """The input's own columns, and those that hold the ends of its intervals."""
    headings = {name_key(field.name) for scan in scans for field in scan.fields}
    during = declaration.validity and declaration.validity.during
    names = during or [name if name_key(name) in headings else "" for name in USUAL if declaration.validity]
    ends = [Column(name, END_TYPE) if name else None for name in names]
    if declaration.columns is not None:
        return list(declaration.columns), ends
    found: dict[str, Type] = {}
    for scan in scans:
        for position, field in enumerate(scan.fields):
            type, name = type_of(field, scan.label, declaration.span), column_name(field.name, position)
            if name_key(name) not in map(name_key, names):
                found[name] = (common_type(found.get(name, type), type) or type).or_null()
    return [Column(name, type) for name, type in found.items()], ends


def _field(scan: Scan, column: Column, position: int, width: int, declaration: Declaration) -> Field:
    """Columns match by name. If a frame has none of the names, or a file no header, they match by position."""
    alike = [field for field in scan.fields if name_key(field.name) == name_key(column.name)]
    found = [field for field in alike if field.name == column.name] or alike
    wanted = {name_key(own.name) for own in declaration.columns or ()}
    is_unnamed = scan.may_match_by_position and wanted.isdisjoint(name_key(field.name) for field in scan.fields)
    if not found and is_unnamed and len(scan.fields) == width:
        return scan.fields[position]
    if len(found) == 1:
        return found[0]
    headings = [field.name for field in found or scan.fields]
    if found:
        message = f"{scan.label} has several columns that could be `{column.name}`: {listed(headings)}"
        raise DataError(Diagnostic("ambiguous-column", message, declaration.span, "rename all but one of them"))
    remedy = did_you_mean(column.name, headings, "declare only columns that it has")
    message, note = f"{scan.label} has no column `{column.name}`", f"its columns are {listed(headings)}"
    raise DataError(Diagnostic("missing-column", message, declaration.span, remedy, (note,)))


def _items(
    readings: Sequence[Reading], width: int, ends: Sequence[Column | None], declaration: Declaration
) -> list[str]:
    values, given = [own.value for own in readings[:width]], iter(readings[width:])
    return values + [
        f"coalesce({next(given).value}, {far})" if end else far for end, far in zip(ends, (FIRST, LAST), strict=False)
    ]


class Measured:
    """What the optimiser asks about the base relations. Counting different values would cost a job, so we guess."""

    def __init__(self, logic: Logic, inputs: Mapping[str, Input]) -> None:
        self.relations, self.inputs = logic.relations, inputs

    def rows(self, relation: str) -> int:
        return len(self.relations[relation].facts) + (
            self.inputs[relation].table.rows if relation in self.inputs else 0
        )

    def distinct(self, relation: str, positions: Sequence[int]) -> int:
        return self.rows(relation)

    def fan_out(self, relation: str, positions: Sequence[int]) -> float:
        return 1

    def bounds(self, relation: str, position: int) -> tuple[int, int] | None:
        values = [row[position] for row in self.relations[relation].facts]
        values += self.inputs[relation].bounds.get(position, ()) if relation in self.inputs else ()
        numbers = [value for value in values if isinstance(value, int)]
        return (min(numbers), max(numbers)) if numbers else None
