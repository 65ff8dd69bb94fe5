"""Errors as HTTP replies."""

from __future__ import annotations

import logging
from typing import Any

from starlette.responses import Response

from lemmasql.errors import MOST_SHOWN, NOWHERE, ConstraintError, Diagnostic, Error
from lemmasql.memory.errors import ConflictError, RequestError
from lemmasql.server.errors import Refusal, code_of
from lemmasql.server.http.models import Failure, Fault, Problem

# Each status has its `code`, its meaning, and the diagnostics that lead to it.
STATUSES: dict[int, tuple[str, str, tuple[str, ...]]] = {
    400: ("bad_request", "The request, its rules or its facts are at fault, or pass a limit.", ()),
    401: ("unauthorized", "There is no valid token.", ("unauthorized",)),
    403: ("forbidden", "The token does not reach this.", ("forbidden",)),
    404: ("not_found", "There is no such route or rule set.", ("no-route", "unknown-rules")),
    405: ("method_not_allowed", "The route takes another method.", ("method",)),
    408: ("request_timeout", "The body did not arrive in time.", ("slow-body",)),
    409: ("conflict", "It breaks a constraint, or reuses an idempotency key or a name.", ("file-exists",)),
    413: ("payload_too_large", "The body is too large.", ("large-body",)),
    429: ("rate_limited", "The actor has made too many requests.", ("rate-limit",)),
    500: ("internal_error", "The server or its disk is at fault.", ("internal", "damaged", "file", "unwritable-store")),
    503: ("service_busy", "Nothing was done; try again.", ("busy", "locked", "unavailable", "disk-full", "no-store")),
    504: ("service_timeout", "The work was cancelled, and rolled back.", ("timeout",)),
}
BY_DIAGNOSTIC = {code: status for status, (_, _, codes) in STATUSES.items() for code in codes}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"model": Failure, "description": f"`{code}`: {meaning}"} for status, (code, meaning, _) in STATUSES.items()
}

log = logging.getLogger(__name__)


def fit_to_show(raised: Exception, request_id: str, sees_all: bool) -> Error:
    """Logs and hides an unexpected error. It does the same if a tenant's error may quote another tenant's rows."""
    remedy = f"the server's log has the cause, under {request_id}"
    if not isinstance(raised, Error) or code_of(raised) == "internal":
        log.error("request %s failed", request_id, exc_info=raised)
        return Refusal("internal", "the server failed", remedy)
    is_shown = sees_all or isinstance(raised, Refusal | RequestError)
    if not is_shown or status_of(raised) == 500:
        log.warning("request %s was refused\n%s", request_id, raised)
    hidden = Diagnostic(raised.diagnostics[0].code, "the store refused the request", help=remedy)
    return raised if is_shown else type(raised)(hidden)


def status_of(error: Error) -> int:
    if isinstance(error, ConflictError | ConstraintError):
        return 409
    return BY_DIAGNOSTIC.get(error.diagnostics[0].code, 400)


def reply_to(error: Error, retry_after: int = 1) -> Response:
    status, problems = status_of(error), list(map(_problem, error.diagnostics[:MOST_SHOWN]))
    failure = Failure(error=Fault(code=STATUSES[status][0], message=str(error), problems=problems))
    headers = {"www-authenticate": "Bearer"} if status == 401 else {}
    headers |= {"retry-after": str(retry_after)} if status in (429, 503, 504) else {}
    return Response(failure.model_dump_json(), status, headers, "application/json")


def _problem(found: Diagnostic) -> Problem:
    line, column = (None, None) if found.span is NOWHERE else (found.span.line, found.span.column)
    return Problem(code=found.code, message=found.message, help=found.help, line=line, column=column)
