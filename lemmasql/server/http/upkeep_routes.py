"""Probes, metrics, the audit trail, checks and backups."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from lemmasql.errors import Error
from lemmasql.memory.models import GraphIntegrity
from lemmasql.server.errors import Refusal, code_of
from lemmasql.server.http import models
from lemmasql.server.http.audit import trail_of
from lemmasql.server.http.context import Call, Current, at_most, guarded_router
from lemmasql.server.http.memory_routes import stats
from lemmasql.server.workers import abandonable

T = TypeVar("T")

PROBE_TIMEOUT = 2.0  # seconds
DEFAULT_AUDIT_LIMIT = 100
# The probes need no token, so these messages name no path.
NOT_READY: dict[str | None, tuple[str, str]] = {
    "busy": ("busy", "the server is at its limit, or another process has the store"),
    "timeout": ("timeout", "the store did not answer in time"),
    "damaged": ("unhealthy", "the store is damaged"),
    "stuck": ("unhealthy", "a call has not stopped, long after it was cancelled; restart the server if this lasts"),
    None: ("unavailable", "the store or the audit trail cannot be used"),
}

probes = APIRouter(tags=["upkeep"])
router = guarded_router("/v1", "upkeep")


async def _upkeep(call: Call, work: Callable[[], T]) -> T:
    return await call.service.workers.write(work, "upkeep", call.site.settings.upkeep_timeout_ms / 1000)


@probes.get("/livez")
async def livez() -> models.Liveness:
    """Never touches the store."""
    return models.Liveness()


@probes.get("/readyz", responses={503: {"model": models.Readiness}})
async def readyz(call: Current, response: Response) -> models.Readiness:
    """Reads the store. However often it is asked, an idle server still lets go of the file."""
    if call.service.workers.is_stuck:
        return _not_ready("stuck", response)
    try:
        await call.site.audit.catch_up()
        await call.service.workers.read(call.service.db.rules, PROBE_TIMEOUT, renews=False)
    except Error as error:
        return _not_ready(code_of(error), response)
    return models.Readiness(status="ok", database="ok", message="ready")


def _not_ready(cause: str | None, response: Response) -> models.Readiness:
    response.status_code, response.headers["retry-after"] = 503, "1"
    database, message = NOT_READY.get(cause, NOT_READY[None])
    return models.Readiness.of(status="not_ready", database=database, message=message)


@router.get("/metrics")
async def metrics(call: Current) -> models.Metrics:
    """Counts since the server started."""
    return call.site.metrics.data()


@router.get("/metrics/prometheus", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def prometheus(call: Current) -> Response:
    """The same counts, and latencies, in Prometheus's text format."""
    return PlainTextResponse(call.site.metrics.text(), media_type="text/plain; version=0.0.4")


@router.get("/audit")
async def audit(
    call: Current,
    limit: Annotated[int | None, Query(ge=1, le=10**9)] = None,
    before: Annotated[int | None, Query(ge=1, lt=2**62, description="Only events with a lower id.")] = None,
) -> models.AuditEvents:
    """Requests, latest first."""
    most = call.site.settings.max_audit_limit
    size = at_most("limit", limit, most) if limit else min(DEFAULT_AUDIT_LIMIT, most)
    return models.AuditEvents(events=await call.site.audit.latest(size, before))


@router.get("/health")
async def health(call: Current) -> models.Health:
    """Recomputes every relation from the ledger, so it is no probe."""
    check = abandonable()(lambda: (call.service.db.health(), call.service.memory.integrity()))
    found, graph = await _upkeep(call, check)
    return models.Health(
        application_id="lemmasql",  # no other file can be opened
        expected_application_id="lemmasql",
        schema_version=found.format,
        expected_schema_version=found.format,
        store_id=found.id,
        commits=found.commits,
        bytes=found.bytes,
        integrity_ok=found.ok,
        integrity_messages=list(found.problems),
        foreign_key_violations=sum(count for _, count in graph),
        graph_integrity_ok=graph.ok,
        graph_integrity=graph,
        stats=await stats(call),
    )


@router.post("/maintenance")
async def maintenance(call: Current, request: models.Maintenance | None = None) -> models.MaintenanceReport:
    """Reports on the memory's graph, and does what is asked for."""
    asked, memory = request or models.Maintenance(), call.service.memory
    call.detail |= asked.model_dump(exclude_defaults=True)

    def work() -> tuple[GraphIntegrity, GraphIntegrity, GraphIntegrity]:
        before, removed = memory.integrity(), memory.repair() if asked.repair_orphans else GraphIntegrity()
        after = memory.integrity() if asked.repair_orphans else before
        if asked.vacuum:
            call.service.db.compact()
        return before, removed, after

    before, removed, after = await _upkeep(call, work)
    pruned = await call.site.audit.prune(asked.prune_audit_before_unix_ms, asked.retain_latest_audit_events)
    return models.MaintenanceReport(
        vacuumed=asked.vacuum,
        repaired_orphans=asked.repair_orphans,
        pruned_audit_events=pruned.pruned_by_age + pruned.pruned_by_count,
        graph_integrity_before=before,
        graph_integrity_after=after,
        graph_repair=removed,
        audit_prune=pruned,
    )


@router.post("/backup")
async def backup(call: Current, request: models.Backup | None = None) -> models.BackupReport:
    """Copies the store and the audit trail to the backup folder, while others read and write."""
    name = (request and request.name) or f"{datetime.now(UTC):%Y%m%dT%H%M%S-%f}"
    path = call.site.settings.backup_dir / f"{name}.duckdb"
    call.detail["name"] = name
    if os.path.lexists(trail := trail_of(path)):
        raise Refusal("file-exists", f"{trail} exists already", "a backup never overwrites: choose another name")
    await _upkeep(call, lambda: call.service.db.backup(path))
    try:
        await call.site.audit.backup(trail)
    except Error:  # half a backup would keep the name from the next try
        for half in (path, trail):
            half.unlink(missing_ok=True)
        raise
    return models.BackupReport(path=str(path), audit_path=str(trail), bytes=path.stat().st_size)
