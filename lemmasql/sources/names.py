"""Match a source's headings to columns, and names to tables."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING
from unicodedata import normalize

from lemmasql.errors import DataError, counted, did_you_mean
from lemmasql.sources.scan import Field, Request, Scan, listed, shown
from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Column

if TYPE_CHECKING:
    from lemmasql.databases.address import Table

NAME_PART = r'"((?:[^"]|"")+)"|([^."]+)'
NAME_KEY = r"regexp_replace(lower(key), '[^\pL\pN]', '', 'g')"  # `name_key` in SQL, for the variable `key`
RESERVED = {"not", "true", "false", "null"}


def column_name(heading: str, position: int = 0) -> str:
    """A name that a rule can write.

    >>> [column_name(heading, 3) for heading in (" Unit Price (€)", "orderID", "2023", "")]
    ['unit_price', 'order_id', 'column_2023', 'column_4']
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", heading))
    name = "_".join(re.findall(r"[^\W_]+", spaced.lower())) or str(position + 1)
    return f"column_{name}" if name[0].isdigit() or name in RESERVED else name


@lru_cache(maxsize=1 << 14)
def name_key(heading: str) -> str:
    return column_name(heading).replace("_", "") if re.search(r"[^\W_]", heading) else heading.strip()


def keys_of(columns: Sequence[Column] | None) -> set[str]:
    """The keys of the headings that the declared columns are read from."""
    return {name_key(column.name) for column in columns or () if not column.numbered}


def leads_to(name: str, wanted: Collection[str]) -> bool:
    """Whether the flattened name of a nested key has one of the wanted keys, or the start of one."""
    start = name_key(f"{name}.x")[:-1]
    return name_key(name) in wanted or any(key.startswith(start) for key in wanted)


def are_positions(columns: Sequence[Column]) -> bool:
    return bool(columns) and all(re.fullmatch(r"column_\d+", column.name) for column in columns)


def sql_names(columns: Sequence[Column]) -> list[str]:
    return [sql.name(name) for name in sql.unique(column.name for column in columns)]


def _tables_named(name: str, tables: Sequence[Table]) -> list[Table]:
    """Finds `table` or `schema.table` as it is spelt, or else whatever its case, or else as headings are matched."""
    wanted = [quoted.replace('""', '"') or plain for quoted, plain in re.findall(NAME_PART, name)]
    for key in (str, str.lower, name_key):
        keys = list(map(key, wanted))
        if found := [
            table
            for table in tables
            if keys == [key(table.schema), key(table.name)] or (table.is_default and keys == [key(table.name)])
        ]:
            return found
    return []


def table_named(request: Request, name: str, tables: Sequence[Table], database: str) -> Table:
    found = _tables_named(name, tables)
    if len(found) == 1:
        return found[0]
    if found:
        both = listed([f"{table.schema}.{table.name}" for table in found])
        raise request.fault("ambiguous-table", f"{shown(name)} could be any of {both}", "spell it as the database does")
    own = [table for table in tables if table.schema not in ("pg_catalog", "information_schema")]
    known = [table.name if table.is_default else f"{table.schema}.{table.name}" for table in own]
    help = f"its tables are {listed(known)}" if known else 'name a database that has it: `in "warehouse.duckdb"`'
    raise request.fault("missing-table", f"{database} has no table {shown(name)}", did_you_mean(name, known, help))


def fields_for(scans: Sequence[Scan], columns: Sequence[Column]) -> list[list[Field]]:
    """For each scan, the field of each column."""
    shapes, wanted = {_keys(scan): scan for scan in scans}, keys_of(columns)
    for scan in scans:
        if scan.sparse and scan.fields and wanted and all(wanted.isdisjoint(keys) for keys in shapes):
            raise _missing(scan, columns[0], scan.advice() or "declare only columns that it has")
    return [
        _by_position(scan, columns) if scan.positional else [_by_name(scan, column, shapes) for column in columns]
        for scan in scans
    ]


def _keys(scan: Scan) -> frozenset[str]:
    return frozenset(name_key(field.name) for field in scan.fields if field.name)


def _by_position(scan: Scan, columns: Sequence[Column]) -> list[Field]:
    """Either every column is declared, or some are, by the names that they would have with no declaration."""
    numbered = {column_name("", index): field for index, field in enumerate(scan.fields)}
    unknown = [column.name for column in columns if column.name not in numbered]
    if columns and not unknown:
        return [numbered[column.name] for column in columns]
    if len(scan.fields) == len(columns):
        return scan.fields
    ending = f"so there is no `{unknown[0]}`" if are_positions(columns) else f"not {len(columns)}"
    message = f"{scan.label} has {counted(len(scan.fields), 'column')}, {ending}"
    help = "with no header, declare every column in order, or only some, named by position from `column_1`"
    raise scan.request.fault("missing-column", message, help)


def _by_name(scan: Scan, column: Column, shapes: Mapping[frozenset[str], Scan]) -> Field:
    alike = [field for field in scan.fields if name_key(field.name) == name_key(column.name)]
    found = alike if scan.sparse else [field for field in alike if field.name == column.name] or alike
    if len(found) > 1:
        message = f"{scan.label} has several columns that could be `{column.name}`: {listed([f.name for f in found])}"
        raise scan.request.fault("ambiguous-column", message, "rename all but one of them")
    return found[0] if found else _absent(scan, column, shapes)


def _absent(scan: Scan, column: Column, shapes: Mapping[frozenset[str], Scan]) -> Field:
    """A column is null in a file that predates it, unless that file has a heading that may be its older name."""
    headings = [field.name for field in scan.fields if field.name]
    having = [keys for keys in shapes if name_key(column.name) in keys]
    is_older = bool(headings) and any(_keys(scan) < keys for keys in having)
    is_omitted = scan.sparse and not did_you_mean(column.name, headings)
    if (column.type.nullable and (is_older or is_omitted)) or (scan.sparse and not headings):
        return Field(column.name, "NULL::VARCHAR")
    if is_older:
        help = f"if some files may lack it, declare `{column.name}: {column.type.or_null()}`"
    elif having:
        help = f"{shapes[having[0]].label} has it: make the headings alike, or declare only the columns that all have"
    elif scan.is_grid:
        help = "if it has no header, add `with (header: false)` to match columns by position"
    else:
        help = "declare only columns that it has"
    raise _missing(scan, column, help)


def _missing(scan: Scan, column: Column, help: str) -> DataError:
    headings = [field.name for field in scan.fields if field.name]
    message, notes = f"{scan.label} has no column `{column.name}`", (f"its columns are {listed(headings)}",)
    help = did_you_mean(column.name, headings, help)
    return scan.request.fault("missing-column", message, help, notes if headings else ())
