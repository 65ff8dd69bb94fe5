"""Reads requests strictly: nothing that a caller sends is rounded, or dropped in silence."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Coroutine
from decimal import Decimal
from typing import Any

import jiter
from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute

from lemmasql.memory.errors import bad_request

MOST_DIGITS = 400  # more than any float needs
TOO_LONG = f"a number in the body has more than {MOST_DIGITS} digits"


class StrictRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, known = super().get_route_handler(), [field.alias for field in self.dependant.query_params]

        async def strictly(request: Request) -> Response:
            given = [name for name, _ in request.query_params.multi_items()]
            if len(set(given).intersection(known)) < len(given):
                remedy = f"this route takes {', '.join(f'`{name}`' for name in known) or 'none'}"
                raise bad_request("a parameter in the URL is unknown, or repeated", remedy)
            if await request.body() and not _is_json(request.headers.get("content-type", "")):
                raise bad_request("the body is not marked as JSON", "send `Content-Type: application/json`")
            return await handle(_ExactRequest(request.scope, request.receive))

        return strictly


def _is_json(content_type: str) -> bool:
    return content_type.partition(";")[0].strip().lower() == "application/json"


class _ExactRequest(Request):
    async def json(self) -> Any:
        """A number keeps all its digits, and a key given twice is an error rather than half lost."""
        body = (await self.body()).removeprefix(codecs.BOM_UTF8)
        try:
            found = jiter.from_json(body, allow_inf_nan=False, catch_duplicate_keys=True, float_mode="decimal")
        except ValueError as error:
            is_number = "InvalidOperation" in str(error)  # too long even for `Decimal`
            raise HTTPException(400, TOO_LONG if is_number else f"the body is not JSON: {error}") from None
        if _has_long_number(found):
            raise HTTPException(400, TOO_LONG)
        return found


def _has_long_number(value: object) -> bool:
    """Spelling 1e999999999 out would take all the server's memory."""
    match value:
        case Decimal():
            return max(abs(value.adjusted()), len(value.as_tuple().digits)) > MOST_DIGITS
        case dict():
            return any(map(_has_long_number, value.values()))
        case list():
            return any(map(_has_long_number, value))
    return False
