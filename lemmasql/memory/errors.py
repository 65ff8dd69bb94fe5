"""What a caller of the memory can get wrong."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from lemmasql.errors import Diagnostic, Error

if TYPE_CHECKING:
    from pydantic import ValidationError

MOST_LISTED = 5
CAUSES = {  # by pydantic's name for the fault, where its own words speak of Python
    "missing": "is missing",
    "extra_forbidden": "is not a field",
    "too_short": "must not be empty",
    "string_type": "must be a text",
    "string_unicode": "is not valid Unicode",
    **dict.fromkeys(("model_type", "model_attributes_type", "dict_type"), "must be an object"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
}


class RequestError(Error):
    """A request, an import or a suite is malformed, or passes a limit."""


class ConflictError(RequestError):
    """An idempotency key was used before, for another text."""


class ProviderError(Error):
    """A provider command failed, or a model cannot be loaded."""


class ProviderDownError(ProviderError):
    """A provider can distil no event for now, so the batch stops and its events stay pending."""


def unknown_memory(id: str) -> RequestError:
    remedy = "give an id of this scope, as `remember` returns and answers cite"
    return RequestError(Diagnostic("unknown-memory", f"there is no memory `{id[:60]}`", help=remedy))


def bad_request(message: str, remedy: str = "") -> RequestError:
    return RequestError(Diagnostic("bad-request", message, help=remedy))


def described(error: ValidationError) -> str:
    """Each field at fault, with its cause, on one line."""
    causes = (
        (".".join(map(str, fault["loc"])), _cause(fault["type"], fault["msg"]))
        for fault in error.errors()[:MOST_LISTED]
    )
    return "; ".join(f"`{place}`: {cause}" if place else cause for place, cause in causes)


def _cause(kind: str, message: str) -> str:
    return CAUSES.get(kind) or re.sub(r"^\w+ should", "must", message.removeprefix("Value error, "))
