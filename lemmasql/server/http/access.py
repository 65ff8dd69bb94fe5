"""Who is calling, what they may reach, and how often."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import math
import time
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from starlette.requests import Request

from lemmasql.errors import DataError, Diagnostic
from lemmasql.memory.errors import described
from lemmasql.server.errors import Refusal

WINDOW = 60  # seconds


class Actor(NamedTuple):
    """The owner of a token. One with `tenants` may use only their memories, and one without may use everything."""

    name: str
    tenants: frozenset[str] | None = None

    def require_tenant(self, tenant: str) -> None:
        if self.tenants is not None and tenant not in self.tenants:
            raise Refusal("forbidden", "this token is not for that tenant", "use one of its own tenants")

    def require_everything(self) -> None:
        if self.tenants is not None:
            raise Refusal("forbidden", "this token is bound to tenants", "use a token with no `tenants`")


ANONYMOUS = Actor("anonymous")


class _Grant(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt `tenants` must not open everything

    token: str
    tenants: Annotated[list[str], Field(min_length=1)] | None = None


def read_tokens(path: Path) -> list[tuple[str, Actor]]:
    """A TOML file with a table for each actor."""
    try:
        grants = TypeAdapter(dict[str, _Grant]).validate_python(tomllib.loads(path.read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        cause = described(error) if isinstance(error, ValidationError) else error
        remedy = 'give each actor a table: [NAME], token = "...", and perhaps tenants = ["..."]'
        raise DataError(Diagnostic("tokens", f"cannot use {path}: {cause}", help=remedy)) from None
    return [
        (grant.token, Actor(name, frozenset(grant.tenants) if grant.tenants else None))
        for name, grant in grants.items()
    ]


class Tokens:
    def __init__(self, grants: Sequence[tuple[str, Actor]]) -> None:
        for token, actor in grants:
            if not token or not all("!" <= character <= "~" for character in token):
                raise Refusal("tokens", f"`{actor.name}` has an unusable token", "use ASCII, with no spaces")
        if len(dict(grants)) < len(grants):
            raise Refusal("tokens", "two actors have the same token", "give each its own")
        if len({ANONYMOUS.name, *(actor.name for _, actor in grants)}) <= len(grants):
            raise Refusal("tokens", "an actor's name is taken", "`admin` and `anonymous` are the server's own")
        self._digests = [(_digest(token), actor) for token, actor in grants]

    def __bool__(self) -> bool:
        return bool(self._digests)

    def actor(self, authorization: str) -> Actor:
        """Digests have one length, and all are compared, so the time taken says nothing of any token."""
        scheme, _, token = authorization.partition(" ")
        given = _digest(token.strip())
        found = [actor for digest, actor in self._digests if hmac.compare_digest(digest, given)]
        if not found or scheme.lower() != "bearer":
            raise Refusal("unauthorized", "there is no valid token", "send `Authorization: Bearer TOKEN`")
        return found[0]


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def refuse_other_sites(request: Request, remedy: str) -> None:
    """Any page in a browser can reach a server on loopback, directly or under the page's own name.

    Only our own pages may, and they can be told from others only if the server is on loopback and is called so.
    """
    host, origin = request.headers.get("host", "localhost"), request.headers.get("origin")
    if _is_loopback(request.scope["server"][0]):
        is_foreign = not _names_loopback(host) or origin not in (None, f"http://{host}")
    else:
        is_foreign = origin is not None
    if is_foreign:
        raise Refusal("forbidden", "this server answers no other site's pages", remedy)


def _names_loopback(authority: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(f"//{authority}").hostname or ""
        return host == "localhost" or _is_loopback(host)
    return False


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


class RateLimit:
    """Counts each actor's requests in windows of a minute. A window starts with its first request."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._windows: dict[Actor, tuple[float, int]] = {}

    def spend(self, actor: Actor) -> None:
        now, (end, count) = time.monotonic(), self._windows.get(actor, (0, 0))
        end, count = self._windows[actor] = (end, count + 1) if now < end else (now + WINDOW, 1)
        if 0 < self.per_minute < count:
            raise Refusal("rate-limit", f"the limit is {self.per_minute:,} requests a minute", "wait for `Retry-After`")

    def seconds_left(self, actor: Actor) -> int:
        return max(1, math.ceil(self._windows[actor][0] - time.monotonic()))
