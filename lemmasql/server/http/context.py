"""What a route is given: the parts of the server, and the state of its own request."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, Request

from lemmasql.server.errors import Refusal
from lemmasql.server.http.access import ANONYMOUS, Actor, Tokens
from lemmasql.server.http.audit import Audit
from lemmasql.server.http.error_replies import DOCUMENTED
from lemmasql.server.http.metrics import Metrics
from lemmasql.server.http.requests import StrictRoute
from lemmasql.server.service import Service


class Settings(NamedTuple):
    """All but `tokens` are the flags of `serve`."""

    tokens: Tokens
    backup_dir: Path
    max_body_bytes: int
    max_project_limit: int
    max_query_tokens: int
    max_audit_limit: int
    max_requests_per_minute: int
    upkeep_timeout_ms: int
    audit_keep_days: int | None
    audit_keep_events: int | None


class Site(NamedTuple):
    service: Service
    settings: Settings
    audit: Audit
    metrics: Metrics


@dataclass
class Call:
    """One request. What a route puts in `detail` goes into the audit trail.

    A route that sets `stream` has that sent as its body, for as long as the caller listens.
    """

    site: Site
    id: str
    route: str
    actor: Actor = ANONYMOUS
    detail: dict[str, Any] = field(default_factory=dict)
    stream: AsyncIterator[bytes] | None = None

    @property
    def service(self) -> Service:
        return self.site.service


async def _call(request: Request) -> Call:
    call: Call = request.scope["call"]
    return call


Current = Annotated[Call, Depends(_call)]


def guarded_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], responses=DOCUMENTED, route_class=StrictRoute)


def at_most(name: str, given: int, most: int) -> int:
    if given > most:
        raise Refusal("limit", f"`{name}` is {given:,}, and this server allows {most:,}", "ask for less")
    return given
