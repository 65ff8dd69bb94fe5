"""Nested JSON as a table: a path picks the rows, and nested keys are columns.

The rows are gone through twice. The first pass finds their shape, and with it the keys that lead to each column. The
second writes those values as text to a file, which DuckDB then converts with the same checks as any other source.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from lemmasql.errors import DataError
from lemmasql.sources.conversion.structured import holds_fields
from lemmasql.sources.names import column_name, keys_of, leads_to, name_key
from lemmasql.sources.readers.files import LONGEST_ROW, File, as_utf8
from lemmasql.sources.readers.grids import MOST_COLUMNS
from lemmasql.sources.readers.json_documents import Documents, as_text, too_deep
from lemmasql.sources.readers.json_paths import Row, Rows, key_of, paths_in
from lemmasql.sources.readers.json_shapes import Shape, step_to
from lemmasql.sources.scan import Field, Request, Scan, listed
from lemmasql.syntax.tree import Column

OUTER = "outer_"
VALUE = "value"
as_line = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


class Heading(NamedTuple):
    """Where a column is found: go out by so many `levels`, and then follow the `keys` or take the `locator`."""

    name: str
    levels: int
    keys: tuple[str, ...]
    shape: Shape = Shape()
    locator: str = ""

    def text_in(self, row: Row, file: str) -> str | None:
        if self.levels >= len(row.levels):
            return None
        if self.locator:
            return key_of(row.levels[self.levels]) if self.locator == "key" else f"{file} {row.place(self.levels)}"
        value: Any = row.levels[self.levels].obj
        for key in self.keys:
            if type(value) is not dict:
                return None
            value = value.get(key)
        return as_text(value)


def scan_nested(request: Request, file: File, path: str) -> Scan:
    try:
        try:
            return _scan(request, Rows(request, Documents(request, file), path))
        except UnicodeDecodeError:
            return _scan(request, Rows(request, Documents(request, as_utf8(request, file, thorough=True)), path))
    except RecursionError:
        raise too_deep(request) from None


def levels_out(name: str) -> int:
    return (len(name) - len(re.sub(f"^({OUTER})+", "", name))) // len(OUTER)


def _scan(request: Request, rows: Rows) -> Scan:
    shapes, count = _survey(request, rows)
    if not count:
        headings = [Heading(column.name, 0, ()) for column in request.columns or ()]
    elif request.columns is None:
        headings = _inferred(request, rows, shapes[0])
    else:
        headings = _Finder(request, rows, shapes).headings()
    copy = _written(request, rows if count else (), headings)
    lines = f"read_json_objects({copy.arguments}, format='newline_delimited')"
    table = f"""(SELECT from_json(json, '["VARCHAR"]') AS cells, file_index FROM {lines})"""
    fields = [_field(request, heading, f"cells[{index}]") for index, heading in enumerate(headings, 2)]

    def place(row: int) -> str:
        query = f"SELECT cells[1] FROM {table} LIMIT 1 OFFSET {row - 1}"
        return str(request.workspace.connection.execute(query).fetchall()[0][0])

    scan = Scan(request, table, fields, place, file=copy.literal, sparse=True, prefers_point=True, places="cells[1]")
    if request.options.get("optional") != "true":
        if count:
            rows.warn_of_unmet_names()
        else:
            scan.absence = rows.explain_absence
    return scan


def _field(request: Request, heading: Heading, value: str) -> Field:
    shape = heading.shape
    quoted = not (shape.items if shape.is_list and shape.items else shape).others
    return Field(heading.name, value, conventions=dict(request.options), quoted=quoted, listed=shape.is_list)


def _survey(request: Request, rows: Rows) -> tuple[list[Shape], int]:
    """The shapes of the rows and of the levels around them that columns ask for, and the number of rows."""
    wanted = keys_of(request.columns)
    shapes = [Shape() for _ in range(1 + max((levels_out(c.name) for c in request.columns or ()), default=0))]
    last: list[object] = [None for _ in shapes]
    count = 0
    for row in rows:
        count += 1
        shapes[0].add(row.levels[0].obj)
        for level, match in enumerate(row.levels[1 : len(shapes)], 1):
            if match is not last[level] and isinstance(match.obj, dict):
                last[level], prefix = match, "".join(OUTER for _ in range(level))
                # Only the names of the other members matter, and one of those members holds all the rows.
                shapes[level].add({k: v if leads_to(prefix + k, wanted) else None for k, v in match.obj.items()})
    return shapes, count


def _inferred(request: Request, rows: Rows, shape: Shape) -> list[Heading]:
    _refuse_other_than_rows(request, rows, shape)
    headings = list(leaves(shape)) if shape.objects else [Heading(VALUE, 0, (), shape)]
    if len(headings) > MOST_COLUMNS:
        message = f"{request.label} has {len(headings):,} columns, and the limit is {MOST_COLUMNS:,}"
        raise request.fault("limit", message, "declare the columns that you need")
    return headings


def leaves(shape: Shape, keys: tuple[str, ...] = ()) -> Iterator[Heading]:
    """Records are flattened. A map stays one column, since its keys are data."""
    for key, member in shape.members.items():
        is_record = bool(member.members) and not member.is_map()
        if not is_record or member.scalars or member.arrays:
            yield Heading(".".join((*keys, key)), 0, (*keys, key), member)
        if is_record:
            yield from leaves(member, (*keys, key))


def _refuse_other_than_rows(request: Request, rows: Rows, shape: Shape) -> None:
    """Keys cannot be read from an array of objects, nor from a mix of objects and other values."""
    if shape.holds_objects and not shape.objects:
        message = f"the path `{rows.path}` picks whole arrays of objects in {request.label}"
        raise request.fault("bad-row", message, f"for a row for each object, write `{rows.path}[*]`")
    if shape.objects and shape.count > shape.objects:
        other = next(row for row in rows if not isinstance(row.levels[0].obj, dict | None))
        message = f"{request.label}, {other.place()} is not a JSON object, as other rows are"
        notes = tuple(filter(None, [paths_in(rows.documents)]))
        raise request.fault("bad-row", message, "pick only the objects, with a filter such as `[?@.name]`", notes)


class _Finder:
    """Finds the heading of each declared column. A key that no row has is null, unless it looks like a mistake."""

    def __init__(self, request: Request, rows: Rows, shapes: list[Shape]) -> None:
        self.request, self.rows, self.shapes = request, rows, shapes
        self.columns, self.wanted = request.columns or (), keys_of(request.columns)

    def headings(self) -> list[Heading]:
        own, shape = [c for c in self.columns if not c.locator and not levels_out(c.name)], self.shapes[0]
        takes_arrays = len(own) == 1 and (own[0].name == VALUE or holds_fields(own[0].type))
        if own and not (takes_arrays and not shape.objects):
            _refuse_other_than_rows(self.request, self.rows, shape)
        found = {column: self._heading(column) for column in self.columns}
        if len(own) == 1 and not shape.objects:
            found[own[0]] = Heading(own[0].name, 0, (), shape)
        # Rows that are read for their keys or places may all lack the other columns. Otherwise the path is wrong.
        is_keyed = any(column.locator for column in self.columns) and any(self.rows.spreads[-1:])
        is_lost = shape.count and own and not is_keyed and not any(found[column] for column in own)
        for column in [column for column, heading in found.items() if heading is None]:
            help = self._mistake(column)
            is_doubtful = (help or (is_lost and column in own)) and self.request.options.get("optional") != "true"
            if is_doubtful or not column.type.nullable:
                raise self._missing(column, help)
        return [heading or Heading(column.name, len(self.rows.steps) * 2 + 1, ()) for column, heading in found.items()]

    def _heading(self, column: Column) -> Heading | None:
        levels, key = levels_out(column.name), name_key(column.name)
        if column.locator:
            return Heading(column.name, levels, (), locator=column.locator)
        alike = [heading for heading in self._towards(column) if name_key(heading.name) == key]
        if any(heading.name == column.name and heading.levels == 0 for heading in alike):
            alike = [heading for heading in alike if heading.keys == (heading.name,) or heading.levels]
        if len(alike) > 1:
            both = listed([heading.name for heading in alike])
            message = f"{self.request.label} has several columns that could be `{column.name}`: {both}"
            raise self.request.fault("ambiguous-column", message, "pick the inner object with the path, or rename one")
        return alike[0]._replace(name=column.name) if alike else None

    def _towards(self, column: Column) -> Iterator[Heading]:
        """The keys of the row, and the keys inside those whose names start that of the column."""
        wanted = [name_key(column.name)]

        def inside(shape: Shape, prefix: str, levels: int, keys: tuple[str, ...]) -> Iterator[Heading]:
            for key, member in shape.members.items():
                yield Heading(prefix + key, levels, (*keys, key), member)
                if member.members and leads_to(prefix + key, wanted):
                    yield from inside(member, f"{prefix}{key}.", levels, (*keys, key))

        for levels in dict.fromkeys([0, levels_out(column.name)]):
            yield from inside(self.shapes[levels], column.name[: levels * len(OUTER)], levels, ())

    def _mistake(self, column: Column) -> str:
        """The remedy, if there is a sign that the column was meant to be one that the rows do have."""
        levels, wanted = levels_out(column.name), [name_key(column.name)]
        if levels and not self.shapes[levels].objects:
            return f"the path passes through no object that far out: each `{OUTER}` goes back by one `*` or filter"
        near = [heading for heading in self._towards(column) if heading.levels == levels]
        for heading in near:
            inner = heading.shape.items.members if heading.shape.items else {}
            if not levels and any(leads_to(f"{heading.name}.{key}", wanted) for key in inner):
                path = self.rows.path + "".join(map(step_to, heading.keys)) + "[*]"
                return f"`{heading.name}` is an array: read it as another input, with the path `{path}`"
        own = [] if levels else [leaf for leaf in leaves(self.shapes[0]) if len(leaf.keys) > 1]
        for heading in [*near, *own]:
            name = column_name(heading.name)
            if name_key(name) not in self.wanted and _is_misspelling(column.name, name):
                return f"did you mean `{name}`? If the key is only absent, add `with (optional: true)`"
        return ""

    def _missing(self, column: Column, help: str) -> DataError:
        levels = levels_out(column.name)
        names = [column.name[: levels * len(OUTER)] + column_name(leaf.name) for leaf in leaves(self.shapes[levels])]
        names.sort(key=lambda name: -SequenceMatcher(None, name, column.name).ratio())
        notes = [f"its columns are {listed(names)}" if names else "its rows are not objects, so it has one column"]
        notes += [] if help else [paths_in(self.rows.documents)]
        if not help and levels == 0 and not column.type.nullable:
            help = f"if rows may lack it, declare `{column.name}: {column.type.or_null()}`"
        message = f"{self.request.label} has no column `{column.name}` at `{self.rows.path}`"
        help = help or "correct the path, or declare only columns that it has"
        return self.request.fault("missing-column", message, help, tuple(filter(None, notes)))


def _is_misspelling(name: str, other: str) -> bool:
    """Whether one word differs a little. Whole names would be alike just for being in the same object."""
    words, others = name.split("_"), other.split("_")
    if len(words) != len(others):
        return False
    differing = [pair for pair in zip(words, others, strict=True) if pair[0] != pair[1]]
    return len(differing) == 1 and SequenceMatcher(None, *differing[0]).ratio() >= 0.75


def _written(request: Request, rows: Iterable[Row], headings: list[Heading]) -> File:
    """Writes a line for each row: a JSON array of its place and its cells."""
    path, longest = request.workspace.new_file(), LONGEST_ROW
    with path.open("wb") as copy:
        for row in rows:
            line = as_line([row.place(), *[heading.text_in(row, request.label) for heading in headings]])
            try:
                size = copy.write(line.encode() + b"\n")
            except UnicodeEncodeError:
                message = f"{request.label}, {row.place()} has an escape for half a character"
                raise request.fault("bad-value", message.encode(errors="replace").decode(), "correct it") from None
            if size > longest:
                message = f"{request.label}, {row.place()} has more than {longest >> 20} MB in its columns"
                raise request.fault("long-row", message, "pick smaller rows with the path, or declare fewer columns")
    return File(path, b"")
