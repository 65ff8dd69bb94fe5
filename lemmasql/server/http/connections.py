"""Closes connections that never finish a request's header. Anyone can open those, since the token is in the header."""

from __future__ import annotations

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEADER_SECONDS = 5
LARGEST_HEADER = 64 * 1024  # bytes


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn has a timer only for a connection that stays silent after a reply, and any byte cancels that."""

    timer: asyncio.TimerHandle | None = None
    header_bytes: int | None = None  # of the header that is arriving, if one is

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.timer:
            self.timer.cancel()

    def data_received(self, data: bytes) -> None:
        if self.header_bytes is not None:
            self.header_bytes += len(data)
        super().data_received(data)
        if (self.header_bytes or 0) > LARGEST_HEADER and not self.transport.is_closing():
            self.send_400_response("The header is too large.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.header_bytes = 0
        self._restart_timer()

    def on_headers_complete(self) -> None:
        self.header_bytes = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._restart_timer()

    def shutdown(self) -> None:
        """A stream has no end to wait for. Its caller resumes from the last event that it got."""
        super().shutdown()
        if self.cycle and getattr(self.cycle.scope.get("call"), "stream", None):
            self.transport.abort()

    def _restart_timer(self) -> None:
        if self.timer:
            self.timer.cancel()
        self.timer = self.loop.call_later(HEADER_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()
