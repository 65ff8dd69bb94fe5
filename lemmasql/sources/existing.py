"""Reads a table that will be there when compiled SQL runs. Its types are not known before, so each value is checked."""

from __future__ import annotations

import re
import zlib
from functools import partial

from lemmasql.errors import DataError, Diagnostic
from lemmasql.sources.names import NAME_PART, name_key
from lemmasql.sources.temporal import END_TYPE, USUAL, portable_intervals
from lemmasql.sql import text as sql
from lemmasql.sql.catalog import column_names
from lemmasql.sql.macros import Macro
from lemmasql.sql.select import union
from lemmasql.sql.site import Input, Site, TableName
from lemmasql.syntax import types
from lemmasql.syntax.intervals import VALID
from lemmasql.syntax.tree import Column, Declaration, Source
from lemmasql.syntax.types import Type, is_structured

UNSEEN_DECIMAL = types.decimal(18, 6)  # `decimal` takes its digits from the data, where there is data to see.
INTEGERS = ("BIGINT", "INTEGER")
DAY, CLOCK = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d:\d\d(\.\d{1,6}0*)?"
# For each kind: the SQL types that convert to it exactly, and how the text of any other value must look.
EXACT = {
    "int": (INTEGERS, r"[+-]?\d+(\.0*)?"),
    "float": (("DOUBLE", "FLOAT"), r"[+-]?(\d{1,15}|\d{0,15}\.\d+)([eE][+-]?\d\d?)?"),
    "bool": (("BOOLEAN",), r"(?i)true|false|t|f|yes|no|0|1"),
    "date": (("DATE",), rf"{DAY}( 00:00:00)?"),
    "timestamp": (("TIMESTAMP", "DATE"), rf"{DAY}({CLOCK})?|-?infinity"),
}


def reads_existing(declaration: Declaration, has_facts_folder: bool) -> bool:
    if not declaration.sources:
        return declaration.is_input and not has_facts_folder
    return any(map(_is_existing, declaration.sources))


def _is_existing(source: Source) -> bool:
    return source.kind == "table" and not source.database


def existing_input(declaration: Declaration) -> Input:
    name = declaration.name
    if declaration.columns is None:
        problem, remedy = "so its columns are not known", f"declare them: `input {name}(id: int, ...)`"
    elif not all(map(_is_existing, declaration.sources)):
        problem, remedy = "and other sources too", "make two inputs, and join them with a rule for each"
    elif any(source.options for source in declaration.sources):
        problem, remedy = "so it takes no `with`", "convert the values in a view, and read that"
    else:
        own = tuple(map(_with_digits, declaration.columns))
        tables = tuple(_table_name(source.location) for source in declaration.sources) or ((name,),)
        return Input((*own, *VALID) if declaration.validity else own, partial(_query, declaration, own, tables), tables)
    message = f"`{name}` reads a table where the SQL runs, {problem}"
    raise DataError(Diagnostic("missing-source", message, declaration.span, remedy))


def _with_digits(column: Column) -> Column:
    is_open = column.type.required == types.DECIMAL
    return column._replace(type=UNSEEN_DECIMAL.or_null(column.type.nullable)) if is_open else column


def _table_name(location: str) -> TableName:
    return tuple(quoted.replace('""', '"') or plain for quoted, plain in re.findall(NAME_PART, location)) or (location,)


def _query(declaration: Declaration, own: tuple[Column, ...], tables: tuple[TableName, ...], site: Site) -> str:
    """Without `during`, the ends are in `valid_from` and `valid_to` if the table has those."""
    during = declaration.validity and declaration.validity.during
    ends = (during or USUAL) if declaration.validity else ()
    declared = {name_key(column.name) for column in own}
    added = [Column(end, END_TYPE) for end in dict.fromkeys(ends) if end and name_key(end) not in declared]
    columns = (*own, *added)
    rows = union([_select(table, columns, [] if during else added, site) for table in tables])
    if any(column.numbered for column in own):
        pairs = zip(columns, column_names(columns), strict=True)
        items = (f"row_number() OVER () AS {name}" if column.numbered else name for column, name in pairs)
        rows = f"{sql.select(items)}\nFROM {sql.nested(rows)}"
    return portable_intervals(declaration, columns, rows) if declaration.validity else rows


def _select(table: TableName, columns: tuple[Column, ...], optional: list[Column], site: Site) -> str:
    """A column is named with its table, so that one that is missing is not taken for something else."""
    alias, source = sql.name(table[-1]), site.table(table)
    if optional:
        nulls = sql.select(f"NULL AS {name}" for name in column_names(optional))
        source = f"({nulls} WHERE false UNION ALL BY NAME FROM {source})"
    items = []
    for column, name in zip(columns, column_names(columns), strict=False):
        if not column.numbered:
            place = sql.string(f"{'.'.join(table)}, column {column.name}")
            value = site.macros.value(_exactly(column.type), f"{alias}.{sql.name(column.name)}", place)
            items.append(f"{value} AS {name}")
    select = sql.select(items or [f"true AS {sql.PLACEHOLDER}"])
    return f"{select}\nFROM {source}" + ("" if source.rpartition(".")[2] == alias else f" AS {alias}")


def _exactly(type: Type) -> Macro:
    def body(cell: str, place: str) -> str:
        misfit = sql.string(f" does not fit {type.required}: ")
        empty = "NULL" if type.nullable else f"error({sql.concatenated(place, sql.string(' is empty'))})"
        problem = f"if({cell} IS NULL, {empty}, error({sql.concatenated(place, misfit, f'{cell}::VARCHAR')}))"
        return f"coalesce(\n{sql.indented(_converted(cell, type))},\n{sql.indented(problem)}\n)"

    name = re.sub(r"\W+", "_", str(type.required)).strip("_") + ("_or_null" if type.nullable else "")
    if is_structured(type):  # Another program may have other fields under the same name.
        name = f"{type.kind}_{zlib.crc32(body('cell', 'place').encode()):08x}"
    return Macro(name, ("cell", "place"), body, f"The cell as `{type}`, or an error if that would change its value.")


def _converted(cell: str, type: Type) -> str:
    """The value, or null if it does not fit. DuckDB settles a test of `typeof` before it reads any row."""
    target, written = sql.type_name(type), f"{cell}::VARCHAR"
    if type.kind == "text":
        # A round trip through bytes drops a collation. The text of an aware time would depend on the session's zone.
        return f"CASE WHEN typeof({cell}) NOT LIKE '%TIME ZONE%' THEN decode(encode({written})) END"
    if is_structured(type):
        # An aware time would move to the session's zone and a truth value become a number, and both would cast back.
        changing = "TIME ZONE" if "BOOLEAN" in target else "TIME ZONE|BOOLEAN"
        is_kept = (
            f"NOT regexp_matches(typeof({cell}), '{changing}') AND cast_to_type({cell}::{target}, {cell}) = {cell}"
        )
        # A round trip through JSON drops the collation of the texts inside, which a cast would keep.
        value = f"to_json({cell}::{target})::{target}" if "VARCHAR" in target else f"{cell}::{target}"
        return f"TRY(CASE WHEN {is_kept} THEN {value} END)"
    if type.kind == "decimal":
        exact_types: tuple[str, ...] = (f"DECIMAL({type.precision},{type.scale})", *INTEGERS)
        pattern = rf"[+-]?\d*(\.\d{{0,{type.scale}}}0*)?"
    elif type.kind in EXACT:
        exact_types, pattern = EXACT[type.kind]
    else:
        return f"CASE WHEN TRY_CAST({cell} AS {target})::VARCHAR = {written} THEN TRY_CAST({cell} AS {target}) END"
    arms = [
        f"WHEN typeof({cell}) IN ({', '.join(map(sql.string, exact_types))}) THEN TRY_CAST({cell} AS {target})",
        f"WHEN regexp_full_match({written}, {sql.string(pattern)}) THEN TRY_CAST({written} AS {target})",
    ]
    if type.kind == "timestamp":
        aware = sql.string(rf"{DAY}{CLOCK}(Z|[+-]\d\d(:\d\d)*)")
        utc = f"make_timestamp(epoch_us(TRY_CAST({written} AS TIMESTAMPTZ)))"
        arms.append(f"WHEN regexp_full_match({written}, {aware}) THEN {utc}")
    # Adding 0 turns a negative zero into a plain one.
    return "CASE\n" + sql.indented("\n".join(arms)) + ("\nEND + 0" if type.kind == "float" else "\nEND")
