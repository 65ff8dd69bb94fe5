"""JSON Lines, and JSON arrays of objects, which DuckDB reads itself. json_nested.py reads what is inside them."""

from __future__ import annotations

import json
import re
from codecs import BOM_UTF8
from collections import deque
from functools import partial
from itertools import islice

import duckdb

from lemmasql.errors import DataError
from lemmasql.sources.conversion.exact_json import exact_texts
from lemmasql.sources.names import NAME_KEY, keys_of, leads_to, name_key
from lemmasql.sources.options import check_options
from lemmasql.sources.readers.files import File, as_utf8, copied
from lemmasql.sources.readers.json_documents import Documents, not_json
from lemmasql.sources.scan import Field, Request, Scan, raise_unless_from_data
from lemmasql.sql import text as sql


def scan_json(request: Request, file: File, thorough: bool = False) -> Scan:
    check_options(request, {"format", "encoding", "dates", "mixed", "null", "optional", "path"})
    file = as_utf8(request, file, thorough)
    if file.head.startswith(BOM_UTF8):
        file = copied(request, file)
        with file.path.open("r+b") as copy:
            copy.write(b" " * len(BOM_UTF8))
    if not file.head.strip() and request.label.lower().removesuffix(".gz").endswith(".json"):
        raise request.fault("unreadable-data", f"{request.label} is empty", "even with no rows, it needs `[]`")
    is_array = file.head.removeprefix(BOM_UTF8).lstrip().startswith(b"[")
    path = request.options.get("path", "$[*]" if is_array else "$")
    if "path" in request.options or any(column.locator for column in request.columns or ()):
        return _scan_nested(request, file, path)

    def objects_in(literal: str) -> str:
        return f"read_json_objects({file.arguments_at(literal)}, format='{'array' if is_array else 'unstructured'}')"

    objects = objects_in(file.literal)

    def place(row: int) -> str:
        with file.binary() as stream:
            lines = (number for number, line in enumerate(stream, 1) if line.strip())
            return f"line {next(islice(lines, row - 1, None), row)}" if _has_lines(file) else f"object {row}"

    try:
        survey = "json_structure(json), min(ordinality), max(len(json_keys(json)))"
        query = f"SELECT {survey} FROM {objects} WITH ORDINALITY GROUP BY 1 ORDER BY 2"
        shapes = request.workspace.connection.execute(query).fetchall()
    except duckdb.Error as error:
        raise_unless_from_data(error)
        if thorough:
            raise _malformed(request, file) from None
        return scan_json(request, file, thorough=True)
    kinds: dict[str, set[str]] = {}
    nests: set[str] = set()  # the keys that hold objects
    has_repeats = False
    for text, first, most_keys in shapes:
        shape = {} if text == '"JSON"' else json.loads(text)  # DuckDB gives no structure for an empty object
        if not isinstance(shape, dict):
            help = 'write each row as {"column": value, ...}'
            raise request.fault("bad-row", f"{request.label}, {place(first)} is not a JSON object", help)
        has_repeats |= most_keys > len(shape)
        for key, kind in shape.items():
            kinds.setdefault(key, set()).add(kind if isinstance(kind, str) else "VARCHAR")
            if isinstance(kind, dict) or (isinstance(kind, list) and "{" in str(kind)):
                nests.add(key)
    absent = sorted(keys_of(request.columns) - set(map(name_key, kinds)))
    if any(leads_to(key, absent) for key in nests):
        return _scan_nested(request, file, path)
    if has_repeats:  # DuckDB would read the first value of such a key. Our own parser refuses values that differ.
        deque(Documents(request, file), maxlen=0)
    fields = [
        Field(key, f"cells[{index}]", conventions=dict(request.options), quoted=found <= {"VARCHAR", "NULL"})
        for index, (key, found) in enumerate(kinds.items(), 1)
    ]
    pointers = ", ".join(sql.string("/0/" + key.replace("~", "~0").replace("/", "~1")) for key in kinds)

    def exact(objects: str) -> str:
        cells = exact_texts("json", f"[{pointers}]")
        return sql.nested(f"{sql.select(['json', f'{cells} AS cells'])}\nFROM {objects}") if kinds else objects

    quick = f"(SELECT json, ('[' || json || ']') ->> [{pointers}] AS cells FROM {objects})" if kinds else objects
    has_fractions = any(re.search('"(DOUBLE|JSON)"', shape) for shape, *_ in shapes)
    scan = Scan(request, exact(objects) if has_fractions else quick, fields, place, sparse=True, prefers_point=True)
    if file.original:
        scan.portable, scan.takes_pattern = lambda locate: exact(objects_in(locate(file.path))), True
    is_new = f"NOT list_contains([{', '.join(map(sql.string, kinds))}], key)"
    if wanted := ", ".join(map(sql.string, sorted(keys_of(request.columns)))):
        is_new += f" AND {NAME_KEY} IN [{wanted}]"
    if absent:  # one of these may yet turn up inside an object
        leads = " OR ".join(f"starts_with({sql.string(name)}, {NAME_KEY})" for name in absent)
        is_new += f" OR ({leads}) AND len(json_keys(json, '/' || replace(replace(key, '~', '~0'), '/', '~1'))) > 0"
    scan.advice = partial(_advice, request, file)
    scan.changed["has a row that is not a JSON object"] = "NOT starts_with(json, '{')"
    scan.changed["has a new key"] = f"len(list_filter(json_keys(json), lambda key: {is_new})) > 0"
    if not has_repeats:
        scan.changed["has a row that repeats a key"] = "len(json_keys(json)) > list_unique(json_keys(json))"
    return scan


def _scan_nested(request: Request, file: File, path: str) -> Scan:
    from lemmasql.sources.readers.json_nested import scan_nested

    return scan_nested(request, file, path)


def _advice(request: Request, file: File) -> str:
    from lemmasql.sources.readers.json_paths import paths_in

    paths = paths_in(Documents(request, file))
    return paths and f'if the rows are further in, add `with (path: "...")`: {paths}'


def _has_lines(file: File) -> bool:
    first = file.head.removeprefix(BOM_UTF8).lstrip().partition(b"\n")[0].rstrip()
    return first.startswith(b"{") and first.endswith(b"}")


def _malformed(request: Request, file: File) -> DataError:
    with file.text() as stream:
        for number, text in enumerate(stream if _has_lines(file) else [stream.read()], 1):
            try:
                json.loads(text.rstrip() or "{}")
            except json.JSONDecodeError as fault:
                return not_json(request, fault, number)
            except (RecursionError, ValueError):
                break
    message = f"cannot read {request.label}: an object in it has over 16 MB, or an escape for half a character"
    return request.fault("unreadable-data", message, 'read a large document in rows, `with (path: "$.parts[*]")`')
