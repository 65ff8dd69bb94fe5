"""Each commit's changes as a server-sent event.

A stream holds no thread and no snapshot while it waits for a commit, or for a caller who reads slowly. It reads the
next commits as any other call would, once the last ones have been sent.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any
from weakref import WeakSet

from fastapi import Response
from pydantic import TypeAdapter, ValidationError

from lemmasql import Subscription
from lemmasql.memory.errors import bad_request
from lemmasql.server import models
from lemmasql.server.engine import Page
from lemmasql.server.errors import Refusal, code_of
from lemmasql.server.http.context import Call, at_most
from lemmasql.server.http.error_replies import fit_to_show, reply_to

EVENTS = "text/event-stream"
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    200: {
        "content": {EVENTS: {}},
        "description": "Events of the type `commit` or, at the end, `error`.",
    }
}
MOST_STREAMS = 256
ROWS_PER_REPLY_ROW = 20  # a commit may have this many times the rows of a reply, since it cannot be asked for in parts
LOOK_EVERY = 0.025  # seconds
RETRY_AFTER = 0.5  # seconds, while the server is busy or another process has the file
HEARTBEAT = 15  # seconds of silence, after which a proxy might close the connection

_streams: WeakSet[Subscription] = WeakSet()
_readers = asyncio.Semaphore(2)  # A commit wakes all streams, and together they would crowd out the writers.


async def start(call: Call, since: str | None, relation: str | None, limit: int | None) -> Response:
    """What is wrong with the request is found here, while it can still get a status of its own."""
    service, moment = call.service, _moment(since)
    size = at_most("limit", limit or 0, most := ROWS_PER_REPLY_ROW * service.limits.rows) or most
    if len(_streams) >= MOST_STREAMS:
        raise Refusal("busy", f"the server is at its limit of {MOST_STREAMS} streams", "close one, or try again later")
    updates = await service.workers.read(
        lambda: service.engine.db.subscribe(relation, moment, limit=size + 1, release=False)
    )
    _streams.add(updates)
    call.detail["since"] = updates.since
    call.stream = _events(call, updates, size, may_cut=bool(limit), tells_start=not isinstance(moment, int))
    reply = Response(media_type=EVENTS, headers={"cache-control": "no-store", "x-accel-buffering": "no"})
    del reply.headers["content-length"]
    return reply


def _moment(given: str | None) -> int | datetime | None:
    if given is None:
        return None
    try:
        is_number = given.isascii() and given.isdigit()
        moment: int | datetime = TypeAdapter(models.Moment).validate_python(int(given[:30]) if is_number else given)
    except ValidationError:
        raise bad_request(
            "`since` must be a commit's number or a time", "write it as 12 or 2026-03-01T12:00Z"
        ) from None
    return moment


async def _events(
    call: Call, updates: Subscription, size: int, may_cut: bool, tells_start: bool
) -> AsyncIterator[bytes]:
    """An id with no data is no event, but tells a caller who gets none where to resume."""
    try:
        yield f"id: {updates.since}\n\n".encode() if tells_start else b":\n\n"
        spoke = time.monotonic()
        while True:
            if event := await _next_event(call, updates, size, may_cut):
                yield event
            elif time.monotonic() >= spoke + HEARTBEAT:
                yield b":\n\n"
            else:
                await asyncio.sleep(LOOK_EVERY)
                continue
            spoke = time.monotonic()
    except Exception as error:
        yield b"event: error\ndata: %b\n\n" % bytes(reply_to(fit_to_show(error, call.id, sees_all=True)).body)
    finally:
        _streams.discard(updates)


async def _next_event(call: Call, updates: Subscription, size: int, may_cut: bool) -> bytes | None:
    """A call that passed its deadline may still take a commit, so only one that never started is tried again."""
    started = False

    def read() -> bytes | None:
        nonlocal started
        started = True
        if not (update := updates.poll()):
            return None
        page = Page(update.changes, size)
        if page.is_truncated and not may_cut:
            remedy = f"give a `limit`, or resume with since={update.commit} and read the relations afresh"
            raise Refusal("limit", f"commit {update.commit} changed more than {size:,} rows", remedy)
        made = update.time.replace(tzinfo=UTC)
        event = models.Update.model_construct(
            commit=update.commit, time=made, summary=update.summary, **dict(page.table())
        )
        return f"id: {update.commit}\nevent: commit\ndata: {event.model_dump_json(exclude={'warnings'})}\n\n".encode()

    if not updates.has_news:
        return None
    try:
        async with _readers:
            return await call.service.workers.read(read, renews=False)
    except Refusal as error:
        if started or code_of(error) != "busy":
            raise
        await asyncio.sleep(RETRY_AFTER)
        return None
