"""What happens around every request: its id, its token, its limits, and the record of it.

A body is read only once its sender is known, and a reply is sent only once its audit row is on the disk.
"""

from __future__ import annotations

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Mapping

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lemmasql.server.errors import Refusal
from lemmasql.server.explorer.routes import PULSE
from lemmasql.server.http.access import RateLimit, refuse_other_sites
from lemmasql.server.http.context import Call, Site
from lemmasql.server.http.error_replies import fit_to_show, reply_to
from lemmasql.server.http.models import Outcome

REQUEST_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
# A token that is bound to tenants reaches only these routes.
FOR_TENANTS = {"/v1/remember", "/v1/forget", "/v1/restore", "/v1/query", "/v1/stats"}
# A scrape must get through when nothing else does, and the explorer asks every second whether the store has changed.
UNMETERED = {"/v1/metrics", "/v1/metrics/prometheus", PULSE}
OUTCOMES: dict[int, Outcome] = {200: "success", 401: "denied", 403: "denied", 429: "rate_limited"}
UNKNOWN = "unknown"


def is_guarded(path: str) -> bool:
    return path.startswith("/v1/")


class Middleware:
    """`actions` gives each method and path the name under which the audit trail records it."""

    def __init__(self, app: ASGIApp, site: Site, actions: Mapping[tuple[str, str], str]) -> None:
        self.app, self.site, self.actions = app, site, actions
        self.routes = {path for _, path in actions}
        self.rate = RateLimit(site.settings.max_requests_per_minute)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request, started = Request(scope, receive), time.monotonic()
        given, path = request.headers.get("x-request-id", ""), scope["path"]
        id = given if REQUEST_ID.fullmatch(given) else os.urandom(12).hex()
        call = scope["call"] = Call(self.site, id, path if path in self.routes else UNKNOWN)
        head, *body = await self._reply(call, request)
        await self._record(call, request, head["status"], time.monotonic() - started)
        await send({**head, "headers": [*head["headers"], (b"x-request-id", id.encode())]})
        if call.stream:
            await _send_while_heard(call.stream, receive, send)
            return
        for part in body:
            await send(part)

    async def _reply(self, call: Call, request: Request) -> list[Message]:
        messages: list[Message] = []
        body = b""

        async def keep(message: Message) -> None:
            messages.append(message)

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        try:
            if is_guarded(request.scope["path"]):
                await self._admit(call, request)
                body = await read_body(request, self.site.settings.max_body_bytes, self.site.service.workers.timeout)
            await self.app(request.scope, replay, keep)
        except Exception as raised:
            error = fit_to_show(raised, call.id, sees_all=call.actor.tenants is None)
            code = call.detail["error"] = error.diagnostics[0].code
            messages.clear()
            reply = reply_to(error, self.rate.seconds_left(call.actor) if code == "rate-limit" else 1)
            await reply(request.scope, replay, keep)
        return messages

    async def _admit(self, call: Call, request: Request) -> None:
        if tokens := self.site.settings.tokens:
            call.actor = tokens.actor(request.headers.get("authorization", ""))
        else:
            refuse_other_sites(request, "call it as localhost, or start it with a token")
        if call.route not in UNMETERED:
            self.rate.spend(call.actor)
            await self.site.audit.catch_up()
        if call.route not in FOR_TENANTS:
            call.actor.require_everything()

    async def _record(self, call: Call, request: Request, status: int, seconds: float) -> None:
        outcome = OUTCOMES.get(status, "failure")
        self.site.metrics.served(call.route, outcome, status, seconds)
        if is_guarded(request.scope["path"]) and not (call.route in UNMETERED and status == 200):
            action = self.actions.get((request.method, call.route), UNKNOWN)
            detail = {"request_id": call.id, "client": request.client and request.client.host, **call.detail}
            await self.site.audit.record(call.actor.name, action, outcome, call.route, status, detail)


async def _send_while_heard(stream: AsyncIterator[bytes], receive: Receive, send: Send) -> None:
    """`send` waits for a caller who reads slowly, so nothing piles up here."""

    async def speak() -> None:
        async for part in stream:
            await send({"type": "http.response.body", "body": part, "more_body": True})
        await send({"type": "http.response.body"})

    async with asyncio.TaskGroup() as tasks:
        speaking = tasks.create_task(speak())
        while (await receive())["type"] != "http.disconnect":  # that also comes once the reply is whole
            pass
        speaking.cancel()


async def read_body(request: Request, most: int, timeout: float) -> bytes:
    body = bytearray()
    large = Refusal("large-body", f"the body has more than {most:,} bytes", "send it in several requests")
    if int(request.headers.get("content-length", 0)) > most:
        raise large
    try:
        async with asyncio.timeout(timeout):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise large
    except (TimeoutError, ClientDisconnect):
        raise Refusal("slow-body", "the body did not arrive whole", "send it again") from None
    return bytes(body)
