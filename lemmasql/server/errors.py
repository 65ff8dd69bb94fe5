"""Why a server turns a call down."""

from __future__ import annotations

from lemmasql.errors import Diagnostic, Error


class Refusal(Error):
    """The call is well formed, but the server will not make it, or not now."""

    def __init__(self, code: str, message: str, remedy: str = "") -> None:
        super().__init__(Diagnostic(code, message, help=remedy))


def code_of(error: BaseException) -> str | None:
    return error.diagnostics[0].code if isinstance(error, Error) else None
