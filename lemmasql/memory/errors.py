"""What a caller of the memory can get wrong."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lemmasql.errors import Diagnostic, Error

if TYPE_CHECKING:
    from pydantic import ValidationError

MOST_LISTED = 5


class RequestError(Error):
    """A request, an import or a suite is malformed, or passes a limit."""


class ConflictError(RequestError):
    """An idempotency key was used before, for another text."""


class ProviderError(Error):
    """A provider command failed, or a model cannot be loaded."""


def bad_request(message: str, remedy: str = "") -> RequestError:
    return RequestError(Diagnostic("bad-request", message, help=remedy))


def described(error: ValidationError) -> str:
    """Each field at fault, with its cause, on one line."""
    causes = (
        (".".join(map(str, it["loc"])), it["msg"].removeprefix("Value error, ")) for it in error.errors()[:MOST_LISTED]
    )
    return "; ".join(f"`{place}`: {cause}" if place else cause for place, cause in causes)
