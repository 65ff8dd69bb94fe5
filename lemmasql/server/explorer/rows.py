"""Answers with the rows of a relation or a goal: a page of them, or all as a file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from typing import Any

from lemmasql import Column, Database, Fact, Page, goal_parts
from lemmasql.display import Row, Value
from lemmasql.server.errors import Refusal
from lemmasql.server.explorer import requests
from lemmasql.server.explorer.facts import cell_text, instant_within

TYPED_FILTER = re.compile(r"(<=|>=|!=|<|>|=|)\s*(.*)", re.DOTALL)
NUMBER = re.compile(r"u?int\d*|float\d*|decimal")


def rows(db: Database, request: requests.Rows) -> dict[str, Any]:
    """Each row comes with the facts that it stands for: its own, or for an answer one for each atom of the goal."""
    page = _page(db, request, request.offset, request.limit)
    names = [column.name for column in page.columns if not column.valid]
    is_relation = request.source in db.describe(known_at=request.known_at)
    parts = [] if is_relation else goal_parts(request.source)

    def listed(row: Row) -> dict[str, Any]:
        values, interval = row[: len(names)], row[len(names) :]
        facts = [part.fact(dict(zip(names, values, strict=True))) for part in parts]
        whole: Any = interval or None
        return {
            "cells": list(map(cell_text, row)),
            "facts": [str(Fact(request.source, values))] if is_relation else facts,
            "dated": str(Fact(request.source, values, valid=whole)) if is_relation else None,
            "when": instant_within(*interval) if interval else None,
        }

    columns = [
        {"name": column.name, "type": str(column.type), "number": _is_number(column), "valid": column.valid}
        for column in page.columns
    ]
    return {"columns": columns, "rows": list(map(listed, page.rows())), "total": page.total}


def as_csv(db: Database, request: requests.Rows, most: int) -> bytes:
    page = _page(db, request, 0, most)
    if page.total > most:
        message = f"these are {page.total:,} rows, and a download has at most {most:,}"
        raise Refusal("limit", message, "filter them, or write them with `lemmasql query --format csv`")
    page.result.render("csv", file := BytesIO())
    return file.getvalue()


def _page(db: Database, request: requests.Rows, offset: int, limit: int) -> Page:
    when = request.model_dump(include={"as_of", "known_at"})
    where = list(_filters(request.filters, _columns(db, request) if request.filters else ()))
    return db.page(request.source, where=where, order=request.order, offset=offset, limit=limit, **when)


def _columns(db: Database, request: requests.Rows) -> Sequence[Column]:
    if relation := db.describe(known_at=request.known_at).get(request.source):
        return relation.columns
    return db.page(request.source, limit=0, as_of=request.as_of, known_at=request.known_at).columns


def _filters(typed: Mapping[str, str], columns: Sequence[Column]) -> Iterator[tuple[str, str, Value]]:
    """With no operator, a number must be equal, and any other value must contain the text.

    >>> list(_filters({"city": "ber", "km": ">= 5", "via": "= null", "half typed": "<"}, ()))
    [('city', 'contains', 'ber'), ('km', '>=', '5'), ('via', '=', None)]
    """
    numbers = {column.name for column in columns if _is_number(column)}
    for name, text in typed.items():
        if (found := TYPED_FILTER.fullmatch(text.strip())) and found[2]:
            operator = found[1] or ("=" if name in numbers else "contains")
            is_null = found[2] == "null" and operator in ("=", "!=")
            yield name, operator, None if is_null else found[2]


def _is_number(column: Column) -> bool:
    return bool(NUMBER.fullmatch(column.type.kind))
