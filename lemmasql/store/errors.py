"""What can go wrong with a store itself."""

from __future__ import annotations

from lemmasql.errors import Diagnostic, Error


class StoreError(Error):
    """A store cannot be opened or written, or does not allow what was asked."""

    @property
    def code(self) -> str:
        return self.diagnostics[0].code


def refusal(code: str, message: str, remedy: str = "", *notes: str) -> StoreError:
    return StoreError(Diagnostic(code, message, help=remedy, notes=notes))
