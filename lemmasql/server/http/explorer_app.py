"""The server of `lemmasql explore`: the explorer alone, on loopback, for whoever has its one token."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable

from fastapi import FastAPI, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lemmasql.server.explorer import pages, routes
from lemmasql.server.explorer.subject import Subject
from lemmasql.server.http.access import Actor, Tokens, refuse_other_sites
from lemmasql.server.http.app import ERROR_HANDLERS, run
from lemmasql.server.http.error_replies import fit_to_show, reply_to
from lemmasql.server.http.middleware import is_guarded, read_body

LARGEST_BODY = 1_048_576  # bytes
LONGEST_GOODBYE = 2  # seconds that a request may go on for after Ctrl-C


def serve(subject: Subject, token: str, listener: socket.socket, announce: Callable[[], None]) -> None:
    run(application(subject, token), listener, announce, LONGEST_GOODBYE)


def application(subject: Subject, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False, exception_handlers=ERROR_HANDLERS)
    app.state.explored = subject
    app.include_router(pages.router)
    app.include_router(routes.router)
    app.add_api_route("/", pages.to_first_page)
    app.add_middleware(Guard, Tokens([(token, Actor("explorer"))]), subject.workers.timeout)
    return app


class Guard:
    """Admits only our own pages, and cancels the work for one that has stopped waiting, as when a slider moves on."""

    def __init__(self, app: ASGIApp, tokens: Tokens, timeout: float) -> None:
        self.app, self.tokens, self.timeout = app, tokens, timeout

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request, body = Request(scope, receive), b""

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        try:
            refuse_other_sites(request, "open the address that `lemmasql explore` printed")
            if is_guarded(scope["path"]):
                self.tokens.actor(request.headers.get("authorization", ""))
                body = await read_body(request, LARGEST_BODY, self.timeout)
            work = asyncio.ensure_future(self.app(scope, replay, send))
            leaving = asyncio.ensure_future(_disconnection(receive))
            done, pending = await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
            for task in pending:
                task.cancel()
            if work in done:
                work.result()
        except Exception as raised:
            await reply_to(fit_to_show(raised, scope["path"], sees_all=True))(scope, replay, send)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
