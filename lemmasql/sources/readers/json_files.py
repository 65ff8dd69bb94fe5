"""JSON Lines, and JSON arrays of objects."""

from __future__ import annotations

import json
import re
from itertools import islice

import duckdb

from lemmasql.errors import DataError
from lemmasql.sources.options import check_options, conventions
from lemmasql.sources.readers.files import File, as_utf8, copied
from lemmasql.sources.scan import Field, Request, Scan, raise_unless_from_data
from lemmasql.sql import text as sql

BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def scan_json(request: Request, file: File, thorough: bool = False) -> Scan:
    check_options(request, {"format", "encoding", "dates", "mixed", "null"})
    file = as_utf8(request, file, thorough)
    if file.head.startswith(BYTE_ORDER_MARK):
        file = copied(request, file)
        with file.path.open("r+b") as copy:
            copy.write(b" " * len(BYTE_ORDER_MARK))
    if not file.head.strip() and request.label.lower().removesuffix(".gz").endswith(".json"):
        raise request.fault("unreadable-data", f"{request.label} is empty", "even with no rows, it needs `[]`")
    is_array = file.head.removeprefix(BYTE_ORDER_MARK).lstrip().startswith(b"[")
    objects = f"read_json_objects({file.arguments}, format='{'array' if is_array else 'unstructured'}')"

    def place(row: int) -> str:
        with file.binary() as stream:
            lines = (number for number, line in enumerate(stream, 1) if line.strip())
            return f"line {next(islice(lines, row - 1, None), row)}" if _has_lines(file) else f"object {row}"

    try:
        shapes = request.workspace.connection.execute(
            f"SELECT json_structure(json) AS shape, min(ordinality) AS first FROM {objects} WITH ORDINALITY "
            "GROUP BY shape ORDER BY first"
        ).fetchall()
    except duckdb.Error as error:
        raise_unless_from_data(error)
        if thorough:
            raise _malformed(request, file) from None
        return scan_json(request, file, thorough=True)
    kinds: dict[str, set[str]] = {}
    for text, first in shapes:
        if not isinstance(shape := json.loads(text) if text.startswith("{") else {} if text == '"JSON"' else 0, dict):
            help = 'write each row as {"column": value, ...}'
            raise request.fault("bad-row", f"{request.label}, {place(first)} is not a JSON object", help)
        for key, kind in shape.items():
            kinds.setdefault(key, set()).add(kind if isinstance(kind, str) else "VARCHAR")
    fields = [_field(request, key, index, found) for index, (key, found) in enumerate(kinds.items(), 1)]
    pointers = ", ".join(sql.string("/" + key.replace("~", "~0").replace("/", "~1")) for key in kinds)
    relation = f"(SELECT json, json ->> [{pointers}] AS cells FROM {objects})" if kinds else objects
    portable = relation if file.original else None
    return Scan(request.label, relation, fields, place, portable, request.span, sparse=True, prefers_point=True)


def _field(request: Request, key: str, index: int, kinds: set[str]) -> Field:
    value = f"cells[{index}]"
    if "DOUBLE" in kinds:  # DuckDB has rounded it to a double, so its digits are taken from the text
        written = re.sub(r"[^\w ]", lambda mark: rf"\x{{{ord(mark[0]):x}}}", json.dumps(key, ensure_ascii=False))
        digits = f"regexp_extract(json, {sql.string(rf'[{{,][[:space:]]*{written}[^-0-9,]*([-0-9][-+.eE0-9]*)')}, 1)"
        value = f"CASE WHEN TRY_CAST({digits} AS DOUBLE) = TRY_CAST({value} AS DOUBLE) THEN {digits} ELSE {value} END"
    return Field(key, value, conventions=conventions(request.options), quoted=kinds <= {"VARCHAR", "NULL"})


def _has_lines(file: File) -> bool:
    first = file.head.removeprefix(BYTE_ORDER_MARK).lstrip().partition(b"\n")[0].rstrip()
    return first.startswith(b"{") and first.endswith(b"}")


def _malformed(request: Request, file: File) -> DataError:
    with file.text() as stream:
        for number, text in enumerate(stream if _has_lines(file) else [stream.read()], 1):
            try:
                json.loads(text.rstrip() or "{}")
            except json.JSONDecodeError as fault:
                place = f"line {number + fault.lineno - 1}, character {fault.colno}"
                help = "JSON has double quotes, no comments, and no comma before a closing bracket"
                return request.fault("bad-row", f"{request.label}, {place} is not JSON: {fault.msg.lower()}", help)
            except (RecursionError, ValueError):
                break
    message = f"cannot read {request.label}: an object in it has over 16 MB, or an escape for half a character"
    return request.fault("unreadable-data", message)
