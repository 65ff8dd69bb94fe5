"""What can go wrong with a store itself."""

from __future__ import annotations

from datetime import datetime

from lemmasql.errors import DataError, Diagnostic, StoreError


class DerivedFact(DataError):
    """A `fact` to retract holds by a rule: always, or at `moment`. It is `shown` with its interval."""

    def __init__(self, shown: str, fact: str, moment: datetime | None) -> None:
        remedy = "retract what it rests on, or change the rule"
        super().__init__(Diagnostic("derived-fact", f"{shown} is derived, so it cannot be retracted", help=remedy))
        self.fact, self.moment = fact, moment


def refusal(code: str, message: str, remedy: str = "", *notes: str) -> StoreError:
    return StoreError(Diagnostic(code, message, help=remedy, notes=notes))
