"""The requests and replies that only HTTP has."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field

from lemmasql.memory.models import GraphIntegrity, Millis, Model, Stats

Outcome = Literal["success", "failure", "denied", "rate_limited"]


class Problem(Model):
    """One fault. Its `code` is the one that the command line shows."""

    code: str
    message: str
    help: str
    line: int | None
    column: int | None


class Fault(Model):
    code: str
    message: str
    problems: list[Problem]


class Failure(Model):
    error: Fault


class Liveness(Model):
    status: Literal["ok"] = "ok"


class Readiness(Model):
    status: Literal["ok", "not_ready"]
    database: Literal["ok", "unhealthy", "busy", "timeout", "unavailable"]
    message: str


class Health(Model):
    application_id: str
    expected_application_id: str
    schema_version: int
    expected_schema_version: int
    store_id: str
    commits: int
    bytes: int
    integrity_ok: bool = Field(description="Whether every relation equals its recomputation from the ledger.")
    integrity_messages: list[str]
    foreign_key_violations: int = Field(description="The orphans of `graph_integrity`, in all.")
    graph_integrity_ok: bool
    graph_integrity: GraphIntegrity
    stats: Stats


class Requests(Model):
    route: str
    outcome: Outcome
    count: int


class TierMetrics(Model):
    tier: str
    requests: int
    latency_ms_sum: float
    tokens_into_context: int


class Metrics(Model):
    requests: list[Requests]
    db_busy_requests: int
    db_timeout_requests: int
    db_tasks: int = Field(description="Calls that are running or waiting.")
    store_held: bool
    providers: dict[str, int]
    tiers: list[TierMetrics]


class AuditEvent(Model):
    id: int
    occurred_at_unix_ms: int
    actor: str
    action: str
    outcome: Outcome
    route: str
    status_code: int
    detail: dict[str, Any]


class AuditEvents(Model):
    events: list[AuditEvent]


class AuditPrune(Model):
    pruned_by_age: int
    pruned_by_count: int
    remaining: int


class Maintenance(Model):
    vacuum: bool = Field(default=False, description="Give unused space back. Other calls wait meanwhile.")
    repair_orphans: bool = False
    prune_audit_before_unix_ms: Millis | None = None
    retain_latest_audit_events: Annotated[int, Field(ge=0, lt=2**62)] | None = None


class MaintenanceReport(Model):
    vacuumed: bool
    repaired_orphans: bool
    pruned_audit_events: int
    graph_integrity_before: GraphIntegrity
    graph_integrity_after: GraphIntegrity
    graph_repair: GraphIntegrity = Field(description="The rows that were removed.")
    audit_prune: AuditPrune


class Backup(Model):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")] | None = Field(
        default=None, description="Of the file in the server's backup folder, less `.duckdb`. The time, by default."
    )


class BackupReport(Model):
    path: str
    audit_path: str
    bytes: int
