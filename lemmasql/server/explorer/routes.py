"""The calls that the pages make. They change with the pages, so they are not in the OpenAPI document."""

from __future__ import annotations

import asyncio
import json
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Request, Response

from lemmasql import Database
from lemmasql.server.errors import Refusal
from lemmasql.server.explorer import catalog, explanations, layout, requests, rows, trials
from lemmasql.server.explorer.pages import HEADERS
from lemmasql.server.explorer.subject import Subject

Asked = TypeVar("Asked")
PREFIX = "/v1/explore"
PULSE = f"{PREFIX}/pulse"

router = APIRouter(prefix=PREFIX, include_in_schema=False)
_LAYOUTS = ThreadPoolExecutor(2, "layout")  # Each runs a process, so there are few.


async def _subject(request: Request) -> Subject:
    subject: Subject = request.app.state.explored
    return subject


Explored = Annotated[Subject, Depends(_subject)]


def _reply(body: bytes | dict[str, Any], media_type: str = "application/json") -> Response:
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Response(content, headers=HEADERS | {"cache-control": "no-store"}, media_type=media_type)


async def _read(subject: Subject, answer: Callable[[Database, Asked], dict[str, Any]], request: Asked) -> Response:
    return await subject.read(lambda db: _reply(answer(db, request)))


@router.get("/pulse")
async def explore_pulse(subject: Explored) -> Response:
    return _reply(await subject.pulse())


@router.post("/history")
async def explore_history(request: requests.History, subject: Explored) -> Response:
    return await _read(subject, catalog.history, request)


@router.post("/relations")
async def explore_relations(request: requests.When, subject: Explored) -> Response:
    return await _read(subject, catalog.relations, request)


@router.post("/sizes")
async def explore_sizes(request: requests.When, subject: Explored) -> Response:
    return await _read(subject, catalog.sizes, request)


@router.post("/rules")
async def explore_rules(request: requests.Relation, subject: Explored) -> Response:
    return await _read(subject, catalog.rules, request)


@router.post("/sql")
async def explore_sql(request: requests.Relation, subject: Explored) -> Response:
    return await _read(subject, catalog.sql, request)


@router.post("/changes")
async def explore_changes(request: requests.Changes, subject: Explored) -> Response:
    return await _read(subject, catalog.changes, request)


@router.post("/rows")
async def explore_rows(request: requests.Rows, subject: Explored) -> Response:
    return await _read(subject, rows.rows, request)


@router.post("/download")
async def explore_download(request: requests.Rows, subject: Explored) -> Response:
    return _reply(await subject.read(lambda db: rows.as_csv(db, request, subject.most_rows)), "text/csv")


@router.post("/miss")
async def explore_miss(request: requests.Rows, subject: Explored) -> Response:
    return await _read(subject, explanations.first_miss, request)


@router.post("/why")
async def explore_why(request: requests.Why, subject: Explored) -> Response:
    if hypothesis := request.hypothesis:
        return _reply(await subject.try_out(lambda db: trials.explain_if(db, request, hypothesis)))
    return await _read(subject, explanations.explain, request)


@router.post("/what-if")
async def explore_what_if(request: requests.Hypothesis, subject: Explored) -> Response:
    return _reply(await subject.try_out(lambda db: trials.what_if(db, request)))


@router.post("/layout")
async def explore_layout(request: requests.Layout) -> Response:
    if any(end >= len(request.boxes) for arrow in request.arrows for end in arrow):
        raise Refusal("bad-request", "an arrow ends at no box", "count the boxes from 0")
    dot = layout.as_dot(request.boxes, request.arrows, request.direction)
    try:
        return _reply(await asyncio.get_running_loop().run_in_executor(_LAYOUTS, layout.laid_out, dot))
    except subprocess.SubprocessError:
        raise Refusal("limit", "Graphviz could not draw this picture in time", "look at a smaller part") from None
