"""Facts, rules, goals and explanations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

import pyarrow
from fastapi import Depends, Header, Query, Request, Response

from lemmasql.memory.models import Name
from lemmasql.server import models
from lemmasql.server.engine import Page
from lemmasql.server.http import change_stream
from lemmasql.server.http.context import Call, Current, guarded_router
from lemmasql.server.models import Committed, Explanation

ARROW = "application/vnd.apache.arrow.stream"
TABLE: dict[int | str, dict[str, Any]] = {
    200: {"model": models.Table, "content": {ARROW: {}}, "description": f"Arrow with `Accept: {ARROW}`."}
}

router = guarded_router("/v1/engine", "engine")


def _as_json(page: Page) -> Response:
    return Response(page.table().model_dump_json(exclude_defaults=True), media_type="application/json")


def _as_arrow(page: Page) -> Response:
    table, sink = page.result.arrow().slice(0, page.size), pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    headers = {"x-truncated": str(page.is_truncated).lower()}
    return Response(sink.getvalue().to_pybytes(), headers=headers, media_type=ARROW)


async def _encoder(request: Request) -> Callable[[Page], Response]:
    return _as_arrow if ARROW in request.headers.get("accept", "") else _as_json


Encode = Annotated[Callable[[Page], Response], Depends(_encoder)]


def _noted(call: Call, done: Committed) -> Committed:
    call.detail["commit"] = done.commit
    return done


@router.post("/facts")
async def edit_facts(edit: models.Edit, call: Current) -> Committed:
    """Adds and retracts facts. Requests that arrive together share a commit."""
    return _noted(call, await call.service.edit(edit))


@router.get("/rules")
async def list_rules(call: Current) -> models.Catalog:
    """The rule sets and the relations."""
    return await call.service.workers.read(call.service.engine.catalog)


@router.put("/rules")
async def set_rules(rules: models.RuleSet, call: Current) -> Committed:
    """Adds or replaces a rule set. It can name no file and no SQL."""
    call.detail["rule_set"] = rules.name
    return _noted(call, await call.service.workers.write(lambda: call.service.engine.set_rules(rules)))


@router.delete("/rules")
async def remove_rules(name: Annotated[Name, Query()], call: Current) -> Committed:
    """Removes a rule set, and all that only it derived."""
    call.detail["rule_set"] = name
    return _noted(call, await call.service.workers.write(lambda: call.service.engine.remove_rules(name)))


@router.post("/query", responses=TABLE)
async def query_goal(request: models.Query, call: Current, encode: Encode) -> Response:
    """The answers to a goal, with a column for each variable."""
    return await call.service.workers.read(lambda: encode(call.service.engine.query(request)))


@router.post("/what-if", responses=TABLE)
async def what_if(request: models.WhatIf, call: Current, encode: Encode) -> Response:
    """Tries a change out. The store stays as it is."""
    return await call.service.workers.write(lambda: encode(call.service.engine.what_if(request)))


@router.post("/changes", responses=TABLE)
async def changes(request: models.Changes, call: Current, encode: Encode) -> Response:
    """The facts gained and lost after a commit."""
    return await call.service.workers.read(lambda: encode(call.service.engine.changes(request)))


@router.get("/changes/stream", response_class=Response, responses=change_stream.DOCUMENTED)
async def follow_changes(
    call: Current,
    since: Annotated[str | None, Query(description="A commit's number, or a time. From now on, by default.")] = None,
    relation: Annotated[Name | None, Query(description="Only the commits that change it, in its own columns.")] = None,
    limit: Annotated[models.Count | None, Query(description="Cut each commit short at this many rows.")] = None,
    last_event_id: Annotated[str | None, Header(description="In place of `since`.")] = None,
) -> Response:
    """Each commit's changes as it is made, as server-sent events whose ids are the commits' numbers."""
    return await change_stream.start(call, last_event_id or since, relation, limit)


@router.post("/why")
async def why(request: models.Why, call: Current) -> Explanation:
    """A proof of a fact, down to its sources."""
    return await call.service.workers.read(lambda: call.service.engine.why(request))


@router.post("/why-not")
async def why_not(request: models.WhyNot, call: Current) -> Explanation:
    """What each rule lacks to derive a fact."""
    return await call.service.workers.read(lambda: call.service.engine.why_not(request))
