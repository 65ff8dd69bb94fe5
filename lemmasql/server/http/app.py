"""Builds the HTTP application from its routes and its middleware, and serves it."""

from __future__ import annotations

import asyncio
import logging
import signal
import socket
import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import Any, cast

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from lemmasql.errors import Error
from lemmasql.memory.errors import bad_request, described
from lemmasql.server.errors import Refusal
from lemmasql.server.explorer import pages as explorer_pages
from lemmasql.server.explorer import routes as explorer_routes
from lemmasql.server.explorer.subject import Subject
from lemmasql.server.http import engine_routes, memory_routes, upkeep_routes
from lemmasql.server.http.audit import Audit, now_ms, trail_of
from lemmasql.server.http.connections import BoundedProtocol
from lemmasql.server.http.context import Settings, Site
from lemmasql.server.http.error_replies import reply_to
from lemmasql.server.http.metrics import Metrics
from lemmasql.server.http.middleware import Middleware, is_guarded
from lemmasql.server.service import Service

ROUTERS = (
    upkeep_routes.probes,
    memory_routes.router,
    engine_routes.router,
    upkeep_routes.router,
    explorer_routes.router,
    explorer_pages.router,
)
PRUNE_EVERY = 60  # seconds
DAY_MS = 86_400_000

log = logging.getLogger(__name__)
# FastAPI silences this as it makes a route, but our models are built later, when first used.
warnings.filterwarnings("ignore", "The 'alias' attribute")


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Refusal("bind", f"cannot listen on {host}:{port}: {error.strerror}", "choose another --bind") from None


def serve(service: Service, settings: Settings, listener: socket.socket, announce: Callable[[], None]) -> None:
    with closing(Audit(trail_of(service.path.resolve()), service.path)) as audit:
        longest = 2 * service.limits.distilling + settings.upkeep_timeout_ms / 1000
        run(application(Site(service, settings, audit, Metrics(service.workers))), listener, announce, int(longest) + 1)


def run(app: FastAPI, listener: socket.socket, announce: Callable[[], None], grace: int) -> None:
    """Returns after SIGINT or SIGTERM, once the requests in progress have their replies or `grace` seconds pass."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else a reply's body waits for an acknowledgement
    config = uvicorn.Config(
        app,
        http=BoundedProtocol,
        loop="asyncio",  # or uvicorn would take uvloop wherever another package has brought that in
        log_config=None,
        access_log=False,
        ws="none",
        proxy_headers=False,  # or a caller could choose its own address in the audit trail
        timeout_graceful_shutdown=grace,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # or uvicorn ends the process by it, with the store still open
        signal.signal(number, server.handle_exit)
    announce()
    server.run([listener])


def application(site: Site) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        pruning = asyncio.create_task(_keep_pruning(site))
        yield
        pruning.cancel()

    app = FastAPI(
        title="lemmasql",
        version=version("lemmasql"),
        lifespan=lifespan,
        docs_url=None,  # these pages run scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=ERROR_HANDLERS,
    )
    service = site.service
    app.state.explored = Subject(service.path, service.engine.db, service.workers, service.limits.rows, is_shared=True)
    for router in ROUTERS:
        app.include_router(router)
    routes = [route for router in ROUTERS for route in router.routes if isinstance(route, APIRoute)]
    actions = {(method, route.path): route.name for route in routes for method in route.methods or ()}
    app.add_middleware(Middleware, site, actions)
    describe = app.openapi
    app.openapi = lambda: app.openapi_schema or _corrected(describe())  # type: ignore[method-assign]
    return app


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    # Each location starts with "body", which tells the caller nothing.
    fields = RequestValidationError([field | {"loc": field["loc"][1:] or field["loc"]} for field in error.errors()])
    raise bad_request(described(cast(ValidationError, fields)), "/openapi.json describes each field")


async def _unroutable(_: Request, error: HTTPException) -> Response:
    code = {404: "no-route", 405: "method"}.get(error.status_code, "bad-request")
    reply = reply_to(Refusal(code, error.detail, "/openapi.json describes each route"))
    reply.headers.update(error.headers or {})
    return reply


ERROR_HANDLERS: dict[Any, Any] = {RequestValidationError: _invalid, HTTPException: _unroutable}


def _corrected(document: dict[str, Any]) -> dict[str, Any]:
    """Corrects the OpenAPI document. FastAPI does not know that we need a token, nor that a bad field gets 400."""
    components = document["components"]
    components["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    for name in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(name, None)
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["security"] = [{"bearer": []}] if is_guarded(path) else []
    return document


async def _keep_pruning(site: Site) -> None:
    days, events = site.settings.audit_keep_days, site.settings.audit_keep_events
    while days or events:
        try:
            await site.audit.prune(max(0, now_ms() - days * DAY_MS) if days else None, events)
        except Error as error:
            log.error("%s", error)
        await asyncio.sleep(PRUNE_EVERY)
