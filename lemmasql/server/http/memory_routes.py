"""Remembering and recalling."""

from __future__ import annotations

import time
from functools import partial
from typing import TypeVar

from lemmasql.memory import models
from lemmasql.server.http.context import Call, Current, at_most, guarded_router

M = TypeVar("M", bound=models.Model)

router = guarded_router("/v1", "memory")


def _enter(call: Call, scope: models.Scope) -> None:
    call.detail |= scope.model_dump(include=set(models.Scope.model_fields), exclude_none=True)
    call.actor.require_tenant(scope.tenant_id)


@router.post("/remember")
async def remember(request: models.RememberRequest, call: Current) -> models.RememberResponse:
    """Appends an event, and distils it unless told not to. Requests that arrive together share a commit."""
    _enter(call, request)
    reply = await call.service.remember(request)
    call.detail["event_id"] = reply.event_id
    call.site.metrics.projected(reply.project)
    return reply


@router.post("/forget")
async def forget(request: models.ForgetRequest, call: Current) -> models.Forgetting:
    """Withdraws an event or a memory, and what was concluded from it. `erase` also rewrites the store's file."""
    _enter(call, request)
    call.detail |= {"id": request.id, "erase": request.erase}
    work = partial(call.service.memory.forget, **request.model_dump())
    if request.erase:
        return await call.service.workers.write(work, "upkeep", call.site.settings.upkeep_timeout_ms / 1000)
    return await call.service.workers.write(work)


@router.post("/restore")
async def restore(request: models.RestoreRequest, call: Current) -> models.Forgetting:
    """Brings back what was forgotten."""
    _enter(call, request)
    call.detail["id"] = request.id
    return await call.service.workers.write(partial(call.service.memory.restore, **request.model_dump()))


@router.post("/manage")
async def manage(call: Current, request: models.ManageRequest | None = None) -> models.ProjectReport:
    """Distils pending events into memories."""
    asked = _within(request or models.ManageRequest(), limit=call.site.settings.max_project_limit)
    report = await call.service.manage(asked)
    call.site.metrics.projected(report)
    return report


@router.post("/query")
async def query(request: models.QueryRequest, call: Current) -> models.Answer:
    """A small, cited answer from one scope."""
    _enter(call, request.scope)
    most, started = call.site.settings.max_query_tokens, time.monotonic()
    steps = call.service.limits.steps
    asked = _within(request, max_tokens=most, max_reconstruction_tokens=most, max_reconstruction_steps=steps)
    if call.actor.tenants is not None and request.scope.label == models.DEFAULT_SCOPE:
        asked.search_facts = False  # the store's own relations are closed to a token that is bound to tenants
    answer = await call.service.workers.read(lambda: call.service.memory.query(asked))
    call.site.metrics.answered(answer, time.monotonic() - started)
    return answer


@router.get("/stats")
async def stats(call: Current) -> models.Stats:
    """Counts over the token's tenants, or over all."""
    tenants = None if call.actor.tenants is None else sorted(call.actor.tenants)
    found = await call.service.workers.read(lambda: call.service.memory.stats(tenants=tenants))
    found.audit_events = 0 if tenants else await call.site.audit.count()
    return found


def _within(request: M, **limits: int) -> M:
    """A default gives way to the server's limit. A value that was asked for is refused past it."""
    for name, most in limits.items():
        value = getattr(request, name)
        setattr(request, name, at_most(name, value, most) if name in request.model_fields_set else min(value, most))
    return request
