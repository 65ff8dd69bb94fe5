"""Reads an input from DataFrames, tables and files, and checks every value on the executors.

As everywhere, a value is never rounded, nulled or skipped. Each row is stored with the first check that it fails, if
any. One query then finds those, and the figures that the optimiser wants.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
from lemmasql.spark.places import pattern_of
from lemmasql.spark.readings import Field, Reading, digits_of, inferred_type, reading
from lemmasql.spark.refusals import format_of, refused_sources
from lemmasql.spark.scans import Check, Scan, scan_given, scan_parquet, scan_table
from lemmasql.spark.session import MOST_ROWS, Session, Stored
from lemmasql.spark.sql.values import FIRST, LAST
from lemmasql.spark.text_files import scan_text
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.select import union
from lemmasql.syntax.intervals import VALID, split_interval
from lemmasql.syntax.tree import Column, Declaration, Source
from lemmasql.syntax.types import DECIMAL, Type

FAILED = '"#failed"'
NUMBER_WIDTH = 6


class Input(NamedTuple):
    """`table` has the rows with their repeats. `bounds` has the least and greatest value of each whole number."""

    table: Stored
    columns: tuple[Column, ...]
    bounds: Mapping[int, tuple[int, int]]
    digest: str


class Reader:
    def __init__(self, session: Session, given: Mapping[str, Any], facts: Path | None, with_digests: bool) -> None:
        self.session, self.facts, self.with_digests = session, facts, with_digests
        self._given = {name: scan_given(session, frame, f"the data for `{name}`") for name, frame in given.items()}

    def fills(self, declaration: Declaration) -> bool:
        return bool(declaration.name in self._given or declaration.sources or self.facts)

    def read(self, declaration: Declaration) -> Input:
        self.session.plan_for(MOST_ROWS, 1, is_adaptive=False)
        scans = self._scans(declaration)
        own, ends = _wanted_columns(declaration, scans)
        wanted = [*own, *filter(None, ends)]
        # For each column, its field in each scan.
        fields = [[_field(scan, wanted, n, declaration) for scan in scans] for n in range(len(wanted))]
        wanted = [self._sized(column, scans, found) for column, found in zip(wanted, fields, strict=True)]
        checks: list[tuple[str, Check]] = []
        selects = []
        for number, scan in enumerate(scans):
            values, first = [], len(checks)
            checks += [(scan.label, check) for check in scan.checks]
            for column, found in zip(wanted, fields, strict=True):
                read = reading(found[number], column, scan.label, declaration.span)
                values.append(read.value)
                checks += [(scan.label, check) for check in _checks(column, found[number], read)]
            items = [*values[: len(own)], *_interval(values[len(own) :], ends)] or ["true"]
            selects.append(f"{text.select([*items, _first_failed(checks, first)])} FROM {scan.rows}")
        columns = (*wanted[: len(own)], *(VALID if declaration.validity else ()))
        rows = f"SELECT * FROM {text.nested(union(selects))} AS rows({', '.join(column_names(columns))}, {FAILED})"
        return self._measured(self.session.store(rows), columns, checks, declaration)

    def _scans(self, declaration: Declaration) -> list[Scan]:
        if declaration.name in self._given:
            return [self._given[declaration.name]]
        if not declaration.sources and self.facts:
            declaration = declaration._replace(sources=(source_in(self.facts, declaration),))
            raise_any(list(refused_sources([declaration])))
        if not declaration.sources and declaration.columns:
            fields = [Field(column.name, "NULL::STRING", None) for column in declaration.columns]
            return [Scan("", "(SELECT 1 WHERE false)", fields)]
        if not declaration.sources:
            message = f"input `{declaration.name}` has neither columns nor a source to take them from"
            raise DataError(Diagnostic("missing-source", message, declaration.span, "pass a DataFrame, or add `from`"))
        return [self._scan(source, declaration) for source in declaration.sources]

    def _scan(self, source: Source, declaration: Declaration) -> Scan:
        if source.kind == "table":
            return scan_table(self.session, source, declaration)
        source = source if source.span.text else source._replace(span=declaration.span)
        folder = (self.facts or Path()) if source.kind == "facts" else source.folder
        pattern = pattern_of(source.location, folder, source.span)
        if format_of(source) == "parquet":
            return scan_parquet(self.session, source, pattern)
        during = (declaration.validity and declaration.validity.during) or ()
        columns = (*(declaration.columns or ()), *(Column(name, END_TYPE) for name in during if name))
        return scan_text(self.session, source, pattern, columns)

    def _sized(self, column: Column, scans: Sequence[Scan], fields: Sequence[Field]) -> Column:
        """A `decimal` takes its digits from the data."""
        if column.type.required != DECIMAL:
            return column
        queries = (f"SELECT {digits_of(field)} FROM {scan.rows}" for scan, field in zip(scans, fields, strict=True))
        whole, scale = (
            max(count or 0 for count in counts) for counts in zip(*map(self.session.row, queries), strict=True)
        )
        return column._replace(type=decimal_for(whole, scale).or_null(column.type.nullable))

    def _measured(
        self, table: Stored, columns: tuple[Column, ...], checks: Sequence[tuple[str, Check]], declaration: Declaration
    ) -> Input:
        names = column_names(columns)
        whole = [n for n, column in enumerate(columns) if column.type.kind == "int"]
        items = {"rows": "count(*)", "failed": f"min({FAILED})"}
        items |= {f"{end}{n}": f"{end}({names[n]})" for n in whole for end in ("min", "max")}
        if declaration.columns is None:
            items |= {f"filled{n}": f"count({name})" for n, name in enumerate(names)}
        if declaration.validity:
            start, end = split_interval(names).ends
            items["reversed"] = f"min(CASE WHEN {start} > {end} THEN concat({start}, ' to ', {end}) END)"
        if self.with_digests:  # Spark's hash skips nulls, and its JSON drops microseconds. Together they miss nothing.
            items |= {f"hash{seed}": f"sum(xxhash64({seed}, *, to_json(struct(*)))::DECIMAL(38, 0))" for seed in (1, 2)}
        found = dict(zip(items, self.session.row(f"{text.select(items.values())} FROM {table.view}"), strict=True))
        if failed := found["failed"]:
            label, check = checks[int(failed[:NUMBER_WIDTH])]
            message = f"{label}, {check.problem(failed[NUMBER_WIDTH:])}"
            raise DataError(Diagnostic(check.code, message, declaration.span, check.remedy))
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


def _checks(column: Column, field: Field, read: Reading) -> Iterator[Check]:
    place = f"column `{column.name}`"
    if read.misfits:
        shown = f"{field.value}::STRING"
        yield Check(read.misfits, shown, "bad-value", lambda cell: f"{place}: {is_not(cell, column.type)}", read.remedy)
    if not column.type.nullable:
        yield Check(f"{read.value} IS NULL", "''", "missing-value", lambda _: f"{place} is empty", allow_null(column))


def _first_failed(checks: Sequence[tuple[str, Check]], first: int) -> str:
    """The number of the first check that a row fails, followed by what that check shows."""
    arms = [
        f"WHEN {check.fails} THEN concat('{number:0{NUMBER_WIDTH}}', left({check.shown}, 200))"
        for number, (_, check) in enumerate(checks[first:], first)
    ]
    return f"CASE {' '.join(arms)} END" if arms else "NULL::STRING"


def _interval(given: Sequence[str], ends: Sequence[Column | None]) -> list[str]:
    """`given` has the value of each end that has a column. The others are open, as is a null."""
    values = iter(given)
    return [f"coalesce({next(values)}, {far})" if end else far for end, far in zip(ends, (FIRST, LAST), strict=False)]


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
        own = [column_name(field.name, position) for position, field in enumerate(scan.fields)]
        for name, field in zip(own, scan.fields, strict=True):
            if own.count(name) > 1:
                raise _ambiguous(
                    scan, name, [f.name for f in scan.fields if name_key(f.name) == name_key(name)], declaration
                )
            if name_key(name) not in map(name_key, names):
                type = inferred_type(field, scan.label, declaration.span)
                found[name] = (common_type(found.get(name, type), type) or type).or_null()
    return [Column(name, type) for name, type in found.items()], ends


def _field(scan: Scan, columns: Sequence[Column], position: int, declaration: Declaration) -> Field:
    """Columns match by name. If a frame has none of the names, or a file no header, they match by position."""
    column = columns[position]
    alike = [field for field in scan.fields if name_key(field.name) == name_key(column.name)]
    found = [field for field in alike if field.name == column.name] or alike
    wanted = {name_key(own.name) for own in declaration.columns or ()}
    is_unnamed = scan.may_match_by_position and wanted.isdisjoint(name_key(field.name) for field in scan.fields)
    if not found and is_unnamed and len(scan.fields) == len(columns):
        return scan.fields[position]
    if len(found) == 1:
        return found[0]
    headings = [field.name for field in found or scan.fields]
    if found:
        raise _ambiguous(scan, column.name, headings, declaration)
    remedy = did_you_mean(column.name, headings, scan.remedy)
    message, note = f"{scan.label} has no column `{column.name}`", f"its columns are {listed(headings)}"
    raise DataError(Diagnostic("missing-column", message, declaration.span, remedy, (note,)))


def _ambiguous(scan: Scan, name: str, headings: list[str], declaration: Declaration) -> DataError:
    message = f"{scan.label} has several columns that could be `{name}`: {listed(headings)}"
    return DataError(Diagnostic("ambiguous-column", message, declaration.span, "rename all but one of them"))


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
