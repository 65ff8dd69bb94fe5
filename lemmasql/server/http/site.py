"""What the routes work with: the server's parts, and one request's own."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import jiter
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute

from lemmasql.server.errors import Refusal
from lemmasql.server.http.access import ANONYMOUS, Actor, Tokens
from lemmasql.server.http.audit import Audit
from lemmasql.server.http.failures import DOCUMENTED
from lemmasql.server.http.metrics import Metrics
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
    audit_keep_days: float | None
    audit_keep_events: int | None


class Site(NamedTuple):
    service: Service
    settings: Settings
    audit: Audit
    metrics: Metrics


@dataclass
class Call:
    """`detail` goes into the audit trail."""

    site: Site
    id: str
    route: str
    actor: Actor = ANONYMOUS
    detail: dict[str, Any] = field(default_factory=dict)

    @property
    def service(self) -> Service:
        return self.site.service


async def _call(request: Request) -> Call:
    call: Call = request.scope["call"]
    return call


Current = Annotated[Call, Depends(_call)]


class _ExactRequest(Request):
    async def json(self) -> Any:
        """A number keeps all its digits, and a key given twice is an error rather than half lost."""
        try:
            body = (await self.body()).removeprefix(b"\xef\xbb\xbf")
            return jiter.from_json(body, allow_inf_nan=False, catch_duplicate_keys=True, float_mode="decimal")
        except (ValueError, ArithmeticError) as error:
            raise HTTPException(400, f"the body is not JSON: {error}") from None


class _ExactRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def exactly(request: Request) -> Response:
            return await handle(_ExactRequest(request.scope, request.receive))

        return exactly


def guarded_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], responses=DOCUMENTED, route_class=_ExactRoute)


def at_most(name: str, given: int, most: int) -> int:
    if given > most:
        raise Refusal("limit", f"`{name}` is {given:,}, and this server allows {most:,}", "ask for less")
    return given
